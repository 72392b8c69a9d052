//! The import job: values go from the file to `angles.npy` a run at a time, whatever their order.

use std::fs::File;
use std::io::{BufWriter, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::Result;
use npyz::Order;

use super::RUN;
use super::layout::{Expected, Layout};
use super::rows::Rows;
use super::unit::{Seen, Unit};
use crate::formats::ConfigurationsWriter;
use crate::formats::npy::{self, Element, Values};
use crate::stage::Job;
use crate::stages::counter::Counter;
use crate::system::System;

/// Values that are transposed at once.
const BLOCK: usize = 1 << 23;

pub struct Copier<'a> {
    pub job: &'a Job<'a>,
    pub system: &'a System,
    pub temperatures: &'a [f64],
    pub unit: Unit,
    pub expected: Expected,
}

impl Copier<'_> {
    /// Imports the .npy file that `reader` holds.
    pub fn array(&self, mut reader: impl Read) -> Result<()> {
        let header = npy::header(&mut reader)?;
        let layout = self.expected.array_layout(&npy::shape_of(&header))?;
        let mut values = Values::new(&header, reader)?;
        let mut next =
            |count| -> Result<Vec<f32>> { Ok(values.take(count)?.into_iter().map(|value| value as f32).collect()) };
        let mut output = Output::create(self, &layout)?;
        match header.order() {
            Order::C => output.write_in_order(|_, count| next(count))?,
            // A configuration is spread over the whole file, and a compressed file can only be read in order.
            Order::Fortran => {
                let (mut spool, total) = (Spool::create(self.job)?, layout.configurations() * layout.values());
                for first in (0..total).step_by(RUN) {
                    spool.append(&next(RUN.min(total - first))?)?;
                }
                output.write_transposed(&mut spool)?;
            }
        }
        self.unit.check(&output.seen, Element::of(&header)?.is_float)
    }

    /// Imports a text file. It is parsed once, into a spool, since its shape is only known at its end.
    pub fn text(&self, path: &Path) -> Result<()> {
        let (mut rows, mut spool) = (Rows::open(path)?, Spool::create(self.job)?);
        while let Some(row) = rows.next_row()? {
            spool.append(row)?;
        }
        let layout = self.expected.text_layout(rows.extent())?;
        let mut output = Output::create(self, &layout)?;
        output.write_in_order(|first, count| spool.read(first, count))?;
        self.unit.check(&output.seen, false)
    }
}

/// The configurations that the job stores.
struct Output<'a> {
    system: &'a System,
    unit: Unit,
    layout: &'a Layout,
    writer: ConfigurationsWriter,
    counter: Counter<'a>,
    seen: Seen,
}

impl<'a> Output<'a> {
    fn create(copier: &'a Copier, layout: &'a Layout) -> Result<Self> {
        tracing::info!("reading {} samples of size {} at each temperature", layout.samples, layout.size);
        Ok(Self {
            system: copier.system,
            unit: copier.unit,
            layout,
            writer: ConfigurationsWriter::create(
                copier.job.folder(),
                copier.temperatures,
                layout.samples,
                layout.size,
            )?,
            counter: Counter::new(copier.job, layout.configurations()),
            seen: Seen::NOTHING,
        })
    }

    /// Stores whole configurations from number `first` on, counted over all temperatures.
    fn write(&mut self, first: usize, values: &[f32]) -> Result<()> {
        self.seen.add(values);
        let angles = self.unit.to_radians(self.system, self.layout, values)?;
        self.writer.write(first / self.layout.samples, first % self.layout.samples, &angles)?;
        self.counter.add(values.len() / self.layout.values())
    }

    /// Stores values in C order. `read` is given the place of the next value and a count.
    fn write_in_order(&mut self, mut read: impl FnMut(usize, usize) -> Result<Vec<f32>>) -> Result<()> {
        let (total, length) = (self.layout.configurations(), self.layout.values());
        let at_once = RUN / length;
        for first in (0..total).step_by(at_once) {
            self.write(first, &read(first * length, at_once.min(total - first) * length)?)?;
        }
        Ok(())
    }

    /// Stores values in Fortran order, where each site has one stripe through all configurations.
    fn write_transposed(&mut self, spool: &mut Spool) -> Result<()> {
        let (total, length) = (self.layout.configurations(), self.layout.values());
        for first in (0..total).step_by(BLOCK / length) {
            let count = (BLOCK / length).min(total - first);
            let mut block = vec![0.0; count * length];
            for place in 0..length {
                let slots = block[c_place(place, &self.layout.inner)..].iter_mut().step_by(length);
                slots.zip(spool.read(place * total + first, count)?).for_each(|(slot, value)| *slot = value);
            }
            for (number, values) in (first..).zip(block.chunks(length)) {
                self.write(c_place(number, &self.layout.outer), values)?;
            }
        }
        Ok(())
    }
}

/// Values put aside on disk, to be read in any order. Every access gives way to Ctrl-C.
struct Spool<'a> {
    job: &'a Job<'a>,
    file: BufWriter<File>,
}

impl<'a> Spool<'a> {
    fn create(job: &'a Job<'a>) -> Result<Self> {
        Ok(Self { job, file: BufWriter::with_capacity(1 << 16, tempfile::tempfile_in(&job.order.scratch)?) })
    }

    fn append(&mut self, values: &[f32]) -> Result<()> {
        self.job.continue_or_stop()?;
        Ok(self.file.write_all(bytemuck::cast_slice(values))?)
    }

    fn read(&mut self, first: usize, count: usize) -> Result<Vec<f32>> {
        self.job.continue_or_stop()?;
        self.file.flush()?;
        let mut values = vec![0.0f32; count];
        self.file.get_ref().read_exact_at(bytemuck::cast_slice_mut(&mut values), (first * size_of::<f32>()) as u64)?;
        Ok(values)
    }
}

/// The place in C order of the element that has this place in Fortran order.
fn c_place(mut fortran_place: usize, shape: &[usize]) -> usize {
    shape.iter().fold(0, |place, &length| {
        let index = fortran_place % length;
        fortran_place /= length;
        place * length + index
    })
}
