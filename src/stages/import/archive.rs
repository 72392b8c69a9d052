//! A .npz file: which of its arrays holds the configurations, and what it says of their temperatures.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use npyz::Order;
use npyz::npz::NpzArchive;
use serde_json::{Value, json};

use super::RUN;
use crate::formats::npy::{self, Element, Values};
use crate::stages::temperatures::{self, Temperatures};
use crate::text;

const TEMPERATURES: &str = "temperatures";

pub struct Archive(NpzArchive<BufReader<File>>);

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(NpzArchive::open(path)?))
    }

    /// The .npy file of the array `chosen`, or else of the only one besides the temperatures.
    pub fn configurations(&mut self, chosen: Option<&str>) -> Result<impl Read + use<'_>> {
        let names = self.0.array_names().map(str::to_owned).sorted().collect_vec();
        let others = names.iter().map(String::as_str).filter(|name| *name != TEMPERATURES).collect_vec();
        match (chosen, &others[..]) {
            (Some(name), _) if !names.iter().any(|known| known == name) => {
                bail!("it has no array `{name}`; {}", text::suggest(name, &names))
            }
            (Some(name), _) | (None, &[name]) => self.member(name),
            (None, _) => bail!("it holds the arrays {}; name one with `array`", names.join(", ")),
        }
    }

    /// What its array `temperatures` says, if it has one.
    pub fn temperatures(&mut self) -> Result<Option<FileTemperatures>> {
        if !self.0.array_names().any(|name| name == TEMPERATURES) {
            return Ok(None);
        }
        FileTemperatures::read(self.member(TEMPERATURES)?).map(Some).context("its array `temperatures`")
    }

    fn member(&mut self, name: &str) -> Result<impl Read + use<'_>> {
        Ok(BufReader::new(self.0.zip_archive().by_name(&format!("{name}.npy"))?))
    }
}

/// The temperatures that a file names for itself.
pub struct FileTemperatures {
    /// One for each block of samples, in the order of the file.
    values: Vec<f64>,
    /// The share of a temperature that rounding may have cost it.
    tolerance: f64,
}

/// Neighbours in the array that are equal.
struct Block {
    temperature: f64,
    length: usize,
}

impl FileTemperatures {
    /// The array names each temperature once, or once for each of its samples.
    fn read(mut reader: impl Read) -> Result<Self> {
        let header = npy::header(&mut reader)?;
        let shape = npy::shape_of(&header);
        ensure!(
            header.order() == Order::C || shape.iter().filter(|&&length| length > 1).count() < 2,
            "it is a table in Fortran order; save it as a plain list"
        );
        let (count, mut values) = (shape.iter().product::<usize>(), Values::new(&header, reader)?);
        let mut blocks = Vec::<Block>::new();
        for first in (0..count).step_by(RUN) {
            for temperature in values.take(RUN.min(count - first))? {
                match blocks.last_mut() {
                    Some(block) if block.temperature == temperature => block.length += 1,
                    _ => blocks.push(Block { temperature, length: 1 }),
                }
            }
            if blocks.len() > temperatures::MOST {
                break;
            }
        }
        ensure!(
            blocks.iter().map(|block| block.length).all_equal()
                && blocks.iter().map(|block| block.temperature.to_bits()).all_unique(),
            "the samples must be sorted by temperature, with equally many at each"
        );
        // Float64 may have been float32 before, and a range computed in float32 is off by several last digits.
        let element = Element::of(&header)?;
        let tolerance = if element.is_float && element.bytes == 2 { 1e-3 } else { 1e-6 };
        Ok(Self { values: blocks.iter().map(|block| as_written(block.temperature)).collect(), tolerance })
    }

    pub fn to_temperatures(&self) -> Result<Temperatures> {
        Temperatures::try_from(json!(self.values)).map_err(|cause| anyhow!("its array `temperatures`: {cause}"))
    }

    /// How the stage's temperatures differ from these, if they do.
    pub fn mismatch(&self, stated: &Temperatures) -> Option<String> {
        let both = || {
            format!(
                "the file has {}, but the stage says {}",
                text::brief(&json!(self.values)),
                text::brief(&json!(stated))
            )
        };
        if self.values.len() != stated.0.len() {
            return Some(both());
        }
        let agree = |own: f64, stated: f64| (own - stated).abs() <= self.tolerance * stated;
        let place = self.values.iter().zip(&stated.0).position(|(&own, &stated)| !agree(own, stated))?;
        let (own, stated) = (Value::from(self.values[place]), stated.0[place]);
        Some(format!("{}: number {} is {own}, not {stated}", both(), place + 1))
    }
}

/// The decimal that a float32 stands for, so that its 0.1 is the 0.1 of other stages and not 0.100000001.
fn as_written(temperature: f64) -> f64 {
    let single = temperature as f32;
    if f64::from(single) == temperature { single.to_string().parse().unwrap_or(temperature) } else { temperature }
}
