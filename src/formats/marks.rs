//! Marks by which samples are known again in another set, so that nothing is scored against itself.
//!
//! Continuous spins never repeat by chance, so one shared sample proves a shared origin. Discrete spins do, so for
//! them only a long run of the same varied samples counts.

use std::collections::BTreeMap;
use std::f32::consts::TAU;
use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use npyz::{NpyFile, WriteOptions, WriterBuilder};

/// The marks of a model's training data. They travel with the model and with its samples.
pub const TRAINING_MARKS: &str = "training-marks.npy";

/// Angles are rounded to this share of a turn, so that a copy in another unit or precision keeps most of its marks.
const LEVELS: i32 = 4096;
/// So few sites tell continuous samples apart, and rounding seldom moves one of them.
const PROBED_SITES: usize = 32;
const MOST_STATES: i32 = crate::systems::MOST_STATES as i32;
const DISCRETE_RUN: usize = 16;

/// What one sample adds to the marks of its set.
#[derive(Clone, Copy)]
pub enum Fingerprint {
    Continuous(u64),
    Discrete(u64),
    /// All spins agree, as in any cold discrete set.
    Uniform,
}

fn hash(words: &[impl bytemuck::Pod]) -> u64 {
    let hash = blake3::hash(bytemuck::cast_slice(words));
    u64::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"))
}

impl Fingerprint {
    pub fn of(angles: &[f32]) -> Self {
        let level = |angle: &f32| ((angle * (LEVELS as f32 / TAU)).round() as i32).rem_euclid(LEVELS);
        let probed = angles.iter().step_by(angles.len().div_ceil(PROBED_SITES)).map(level).collect_vec();
        // With q states, q times any difference of angles is a whole turn, to within q roundings.
        let has_states = |states: i32| {
            probed.iter().all(|level| ((level - probed[0]) * states + states).rem_euclid(LEVELS) <= 2 * states)
        };
        if !(1..=MOST_STATES).any(has_states) {
            return Self::Continuous(hash(&probed));
        }
        let all = angles.iter().map(level).collect_vec();
        if all.iter().all_equal() { Self::Uniform } else { Self::Discrete(hash(&all)) }
    }
}

/// The marks of a set of samples, sorted.
#[derive(Default)]
pub struct Marks(Vec<u64>);

impl Marks {
    /// From the fingerprints of consecutive samples.
    pub fn of(samples: impl IntoIterator<Item = Fingerprint>) -> Self {
        let (mut marks, mut varied) = (Vec::new(), Vec::new());
        for fingerprint in samples {
            match fingerprint {
                Fingerprint::Continuous(mark) => marks.push(mark),
                Fingerprint::Discrete(sample) => varied.push(sample),
                Fingerprint::Uniform => {}
            }
        }
        varied.dedup();
        marks.extend(varied.windows(DISCRETE_RUN).map(hash));
        Self::sorted(marks)
    }

    fn sorted(mut marks: Vec<u64>) -> Self {
        marks.sort_unstable();
        marks.dedup();
        Self(marks)
    }

    pub fn joined(sets: impl IntoIterator<Item = Self>) -> Self {
        Self::sorted(sets.into_iter().flat_map(|set| set.0).collect())
    }

    /// Whether the two sets share their origin, in whole or in part.
    pub fn meets(&self, other: &Self) -> bool {
        self.0.iter().any(|mark| other.0.binary_search(mark).is_ok())
    }

    /// The marks of the training data among `files`, a map from name to path; none if no model is behind them.
    pub fn of_training(files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let Some(path) = files.get(TRAINING_MARKS) else { return Ok(Self::default()) };
        let marks = NpyFile::new(BufReader::new(File::open(path)?)).and_then(NpyFile::into_vec);
        Ok(Self::sorted(marks.with_context(|| format!("cannot read {TRAINING_MARKS}"))?))
    }

    pub fn write_as_training(&self, folder: &Path) -> Result<()> {
        // A plugin may have left a link of this name, which must not be written through.
        let _ = std::fs::remove_file(folder.join(TRAINING_MARKS));
        let file = BufWriter::new(File::create(folder.join(TRAINING_MARKS))?);
        let mut writer = WriteOptions::new().default_dtype().shape(&[self.0.len() as u64]).writer(file).begin_nd()?;
        writer.extend(self.0.iter().copied())?;
        Ok(writer.finish()?)
    }
}
