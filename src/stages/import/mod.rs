//! `import`: configurations from a NumPy file, in bounded memory whatever its layout.

mod layout;

use std::f64::consts::TAU;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use npyz::Order;
use npyz::npz::NpzArchive;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::outline::Outline;
use super::survey::Counter;
use super::temperatures::Temperatures;
use crate::formats::ConfigurationsWriter;
use crate::formats::npy::{self, Floats};
use crate::stage::{About, Job, Outlook, Problem, Stage, Surroundings};
use crate::text;
use layout::{Components, Layout, c_place};

/// Values that are converted at once: they stay in cache, and hold the largest configuration.
const RUN: usize = 1 << 17;
/// Values that are transposed at once.
const BLOCK: usize = 1 << 23;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Unit {
    Radians,
    Turns,
    Degrees,
    Vectors,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Import {
    /// A .npy or .npz file of float32 or float64, from the project folder. Its content is in the key, not its name.
    path: PathBuf,
    /// The temperatures, in the order of the file.
    temperatures: Temperatures,
    /// What the values are. It has no default, since a wrong guess would go unnoticed.
    unit: Unit,
    /// Which array of a .npz file. By default, its only one besides `temperatures`.
    #[serde(default)]
    array: Option<String>,
    /// The side of the lattice, needed only where the shape can be read in two ways.
    #[serde(default)]
    size: Option<usize>,
}

impl Import {
    /// Opens the array, and hands `read` its layout, its memory order and its values.
    fn with_array<T>(&self, project: &Path, read: impl FnOnce(Layout, Order, Floats) -> Result<T>) -> Result<T> {
        let path = project.join(&self.path);
        let mut archive;
        let mut stream: Box<dyn Read> = if path.extension().is_some_and(|ending| ending.eq_ignore_ascii_case("npz")) {
            archive = NpzArchive::open(&path)?;
            let name = self.array_among(archive.array_names().map(str::to_owned).sorted().collect())?;
            Box::new(BufReader::new(archive.zip_archive().by_name(&format!("{name}.npy"))?))
        } else {
            Box::new(BufReader::with_capacity(1 << 16, File::open(&path)?))
        };
        let header = npy::header(&mut stream)?;
        let layout =
            Layout::infer(&npy::shape_of(&header), self.temperatures.0.len(), self.unit == Unit::Vectors, self.size);
        read(layout.map_err(|cause| anyhow!(cause))?, header.order(), Floats::new(&header, stream)?)
    }

    fn array_among(&self, mut names: Vec<String>) -> Result<String> {
        if let Some(name) = &self.array {
            ensure!(names.contains(name), "it has no array `{name}`; {}", text::suggest(name, &names));
            return Ok(name.clone());
        }
        names.retain(|name| name != "temperatures");
        match &names[..] {
            [only] => Ok(only.clone()),
            _ => bail!("it holds the arrays {}; name one with `array`", names.join(", ")),
        }
    }

    /// Whole configurations in radians.
    fn convert(&self, layout: &Layout, values: &[f32]) -> Result<Vec<f32>> {
        ensure!(values.iter().fold(true, |finite, value| finite & value.is_finite()), "it holds NaN or infinity");
        let sites = layout.size.pow(2);
        let pairs: Vec<f32> = match layout.components {
            Components::Angle => {
                let radians = self.radians_per_unit();
                return Ok(values.iter().map(|&value| (f64::from(value) * radians) as f32).collect());
            }
            Components::Before => values
                .chunks(2 * sites)
                .flat_map(|one| one[..sites].iter().interleave(&one[sites..]))
                .copied()
                .collect(),
            Components::After => values.to_vec(),
        };
        if let Some(length) =
            pairs.as_chunks().0.iter().map(|[x, y]| (x * x + y * y).sqrt()).find(|length| (length - 1.0).abs() > 0.02)
        {
            bail!("it holds a vector of length {length}, but `unit: vectors` means unit vectors");
        }
        Ok(crate::simd::angles(&pairs))
    }

    fn radians_per_unit(&self) -> f64 {
        match self.unit {
            Unit::Radians | Unit::Vectors => 1.0,
            Unit::Turns => TAU,
            Unit::Degrees => TAU / 360.0,
        }
    }

    /// Refuses angles that span over two turns, or exactly the range of a larger unit.
    fn check_range(&self, [low, high]: [f32; 2]) -> Result<()> {
        let largest = f64::from(low.abs().max(high.abs()));
        let likely = match self.unit {
            Unit::Vectors => return Ok(()),
            _ if largest * self.radians_per_unit() > 2.001 * TAU => {
                "a smaller unit; if they only wind far, take them modulo a turn"
            }
            Unit::Radians | Unit::Degrees if low >= 0.0 && high <= 1.0 && high - low > 0.9 => "turns",
            Unit::Degrees if largest <= 1.001 * TAU && high - low > 3.0 => "radians",
            _ => return Ok(()),
        };
        bail!(
            "its values run from {low} to {high}, which is absurd for `unit: {}`; they look like {likely}",
            text::label(&serde_json::to_value(self.unit)?)
        )
    }

    fn copy(&self, job: &Job, layout: &Layout, order: Order, mut floats: Floats) -> Result<()> {
        let writer = ConfigurationsWriter::create(job.folder(), &self.temperatures.0, layout.samples, layout.size)?;
        let total = self.temperatures.0.len() * layout.samples;
        let (counter, mut range) = (Counter::new(job, total), [f32::MAX, f32::MIN]);
        let mut store = |number: usize, values: &[f32]| {
            range = widened(range, values);
            writer.write(number / layout.samples, number % layout.samples, &self.convert(layout, values)?)?;
            counter.add(values.len() / layout.values())
        };
        let mut next = |count| Ok(floats.take(count)?.into_iter().map(|value| value as f32).collect_vec());
        let at_once = RUN / layout.values();
        match order {
            Order::C => (0..total)
                .step_by(at_once)
                .try_for_each(|number| store(number, &next(at_once.min(total - number) * layout.values())?))?,
            Order::Fortran => transpose(next, layout, total, &job.order.scratch, &mut store)?,
        }
        self.check_range(range)
    }
}

/// The range that also holds `values`. Integers in the same order as the floats let the loop be vectorised.
fn widened(range: [f32; 2], values: &[f32]) -> [f32; 2] {
    let flipped = |bits: i32| bits ^ ((bits >> 31) & i32::MAX);
    let rank = |value: f32| flipped(value.to_bits() as i32);
    let ranks =
        values.iter().fold(range.map(rank), |[low, high], &value| [low.min(rank(value)), high.max(rank(value))]);
    ranks.map(|rank| f32::from_bits(flipped(rank) as u32))
}

/// In Fortran order a configuration is spread over the whole file, so that is spooled and read in stripes.
fn transpose(
    mut next: impl FnMut(usize) -> Result<Vec<f32>>,
    layout: &Layout,
    total: usize,
    scratch: &Path,
    store: &mut dyn FnMut(usize, &[f32]) -> Result<()>,
) -> Result<()> {
    let (mut spool, length) = (tempfile::tempfile_in(scratch)?, layout.values());
    for first in (0..total * length).step_by(RUN) {
        spool.write_all(bytemuck::cast_slice(&next(RUN.min(total * length - first))?))?;
    }
    for first in (0..total).step_by(BLOCK / length) {
        let count = (BLOCK / length).min(total - first);
        let (mut stripe, mut block) = (vec![0.0f32; count], vec![0.0; count * length]);
        for place in 0..length {
            spool.read_exact_at(
                bytemuck::cast_slice_mut(&mut stripe),
                ((place * total + first) * size_of::<f32>()) as u64,
            )?;
            block[c_place(place, &layout.inner)..]
                .iter_mut()
                .step_by(length)
                .zip(&stripe)
                .for_each(|(slot, value)| *slot = *value);
        }
        (first..)
            .zip(block.chunks(length))
            .try_for_each(|(number, values)| store(c_place(number, &layout.outer), values))?;
    }
    Ok(())
}

impl Stage for Import {
    fn about() -> About {
        About {
            name: "import".into(),
            version: 1,
            description: "Configurations from a NumPy file: Monte Carlo data, or another model's samples".into(),
            files: "configurations".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let mut distinct = self.temperatures.clone();
        distinct.sort();
        if distinct.0.len() < self.temperatures.0.len() {
            return Err(Problem::new(
                "temperatures",
                "a temperature stands twice",
                "list each once, in the order of the file",
            ));
        }
        let layout = self.with_array(surroundings.project, |layout, _, _| Ok(layout)).map_err(|error| {
            Problem::new(
                "path",
                format!("cannot import {}: {error:#}", self.path.display()),
                "check `path`, `temperatures` and `unit` against the file",
            )
        })?;
        self.size = Some(layout.size);
        let outline = Outline {
            size: layout.size,
            temperatures: self.temperatures.0.clone(),
            samples: layout.samples,
            ..Outline::default()
        };
        let outside = [("path".to_owned(), surroundings.project.join(&self.path))].into();
        Ok(Outlook { outside, ..Outline::outlook(Some(outline), 5e-9) })
    }

    fn run(&self, job: &Job) -> Result<()> {
        let copied =
            self.with_array(&job.order.project, |layout, order, values| self.copy(job, &layout, order, values));
        copied.with_context(|| format!("cannot import {}", self.path.display()))
    }
}
