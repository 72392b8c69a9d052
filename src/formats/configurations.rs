//! Spin configurations: `angles.npy`, `temperatures.npy` and what may go with them.
//!
//! Both ends work on stretches of samples, so a data set never has to fit in memory.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Seek;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use npyz::{AutoSerialize, Order, WriteOptions, WriterBuilder};

use super::{MANIFEST, npy};
use crate::system::System;

/// Float32 radians, `[temperatures, samples, size, size]`.
pub const ANGLES: &str = "angles.npy";
/// Float64, one for each block of samples.
pub const TEMPERATURES: &str = "temperatures.npy";
/// The log weight of each sample, after reweighting.
pub const LOG_WEIGHT: &str = "log_weight.npy";
/// The normalised log density of each sample, where its model has one.
pub const LOG_DENSITY: &str = "log_density.npy";

/// Angles in a stretch of samples that is worked on at once.
const STRETCH: usize = 1 << 20;

/// The open `angles.npy`, whose values begin at `start`.
struct AngleFile {
    file: File,
    start: u64,
    samples: usize,
    size: usize,
}

impl AngleFile {
    fn offset(&self, temperature: usize, sample: usize) -> u64 {
        self.start + ((temperature * self.samples + sample) * self.size * self.size * size_of::<f32>()) as u64
    }

    fn read(&self, temperature: usize, samples: Range<usize>) -> Result<Vec<f32>> {
        let mut angles = vec![0.0f32; samples.len() * self.size.pow(2)];
        self.file.read_exact_at(bytemuck::cast_slice_mut(&mut angles), self.offset(temperature, samples.start))?;
        Ok(angles)
    }
}

/// Stored configurations, open for reading from any thread.
pub struct Configurations {
    angles: AngleFile,
    files: BTreeMap<String, PathBuf>,
    /// In the order of the file.
    pub temperatures: Vec<f64>,
    /// As the manifest beside them says, or else the XY model.
    pub system: System,
}

fn system_among(files: &BTreeMap<String, PathBuf>) -> Result<System> {
    #[derive(serde::Deserialize)]
    struct Named {
        #[serde(default)]
        system: System,
    }
    let Some(path) = files.get(MANIFEST) else { return Ok(System::default()) };
    let named: Named =
        serde_json::from_slice(&std::fs::read(path)?).with_context(|| format!("cannot read {MANIFEST}"))?;
    Ok(named.system)
}

impl Configurations {
    /// Opens the configurations among `files`, a map from name to path.
    pub fn open(files: &BTreeMap<String, PathBuf>) -> Result<Self> {
        let path = |name: &str| files.get(name).with_context(|| format!("the input has no {name}"));
        let mut file = File::open(path(ANGLES)?)?;
        let header = npy::header(&mut file).with_context(|| format!("cannot read {ANGLES}"))?;
        let shape = npy::shape_of(&header);
        let [count, samples, size, columns] = shape[..] else {
            bail!("{ANGLES} has the shape {shape:?}, not [temperatures, samples, size, size]");
        };
        ensure!(
            size == columns && size >= 3 && count > 0 && samples > 0,
            "{ANGLES} has the shape {shape:?}, but needs samples of a square lattice of 3 x 3 or more"
        );
        ensure!(
            header.dtype() == f32::default_dtype() && header.order() == Order::C,
            "{ANGLES} must be float32 in C order: save numpy.ascontiguousarray(angles, dtype='float32')"
        );
        let start = file.stream_position()?;
        let bytes = shape.iter().try_fold(size_of::<f32>(), |bytes, &length| bytes.checked_mul(length));
        ensure!(bytes == Some((file.metadata()?.len() - start) as usize), "{ANGLES} is not as long as its shape says");
        let temperatures =
            npy::read(path(TEMPERATURES)?, &[count]).with_context(|| format!("cannot read {TEMPERATURES}"))?;
        ensure!(temperatures.iter().all(|t| t.is_finite() && *t > 0.0), "{TEMPERATURES} must hold positive numbers");
        let angles = AngleFile { file, start, samples, size };
        Ok(Self { angles, files: files.clone(), temperatures, system: system_among(files)? })
    }

    /// The side of the lattice.
    pub fn size(&self) -> usize {
        self.angles.size
    }

    /// The number of samples at each temperature.
    pub fn samples(&self) -> usize {
        self.angles.samples
    }

    /// The samples of one temperature, in stretches of modest size that start at multiples of 16.
    pub fn stretches(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (samples, length) = (self.samples(), (STRETCH / self.size().pow(2)).next_multiple_of(16).max(16));
        (0..samples).step_by(length).map(move |first| first..samples.min(first + length))
    }

    /// The angles of some samples at the temperature with this index.
    pub fn read(&self, temperature: usize, samples: Range<usize>) -> Result<Vec<f32>> {
        let angles = self.angles.read(temperature, samples)?;
        ensure!(
            angles.iter().fold(true, |sane, angle| sane & (angle.abs() < 1e5)),
            "{ANGLES} holds NaN or an absurd angle at T = {}",
            self.temperatures[temperature]
        );
        if let Some(stray) = self.system.stray_angle(&angles) {
            bail!(
                "{ANGLES} holds the angle {stray} at T = {}, which is no state of the system {}; store state k of q \
                 as 2πk/q",
                self.temperatures[temperature],
                self.system
            );
        }
        Ok(angles)
    }

    /// A `[temperatures, samples]` file of logarithms beside the angles, if there is one.
    pub fn per_sample(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let Some(path) = self.files.get(name) else { return Ok(None) };
        let values = npy::read(path, &[self.temperatures.len(), self.samples()])
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(values.iter().all(|&value| value < f64::INFINITY), "{name} holds NaN or infinity");
        Ok(Some(values))
    }

    /// Fails for weighted samples, on behalf of a `reader` that would ignore the weights.
    pub fn refuse_weights(&self, reader: &str) -> Result<()> {
        ensure!(
            !self.files.contains_key(LOG_WEIGHT),
            "`{reader}` cannot use weighted samples; make them with `method: metropolis` instead of `reweight`"
        );
        Ok(())
    }
}

/// Configurations being written, in any order and from any thread.
pub struct ConfigurationsWriter(AngleFile);

impl ConfigurationsWriter {
    /// Starts the files in `folder`. Angles that an interrupted job left there stay, and [`Self::read`] shows them.
    pub fn create(folder: &Path, temperatures: &[f64], samples: usize, size: usize) -> Result<Self> {
        npy::write(&folder.join(TEMPERATURES), &[temperatures.len()], temperatures)?;
        let mut file = File::options().read(true).write(true).create(true).truncate(false).open(folder.join(ANGLES))?;
        let shape = [temperatures.len(), samples, size, size].map(|length| length as u64);
        WriteOptions::new_header_only()
            .dtype(f32::default_dtype())
            .shape(&shape)
            .writer(&mut file)
            .write_header_only()?;
        let start = file.stream_position()?;
        let angles = AngleFile { file, start, samples, size };
        angles.file.set_len(angles.offset(temperatures.len(), 0)).with_context(|| format!("cannot write {ANGLES}"))?;
        Ok(Self(angles))
    }

    /// Writes whole configurations from sample number `first` on.
    pub fn write(&self, temperature: usize, first: usize, angles: &[f32]) -> Result<()> {
        let offset = self.0.offset(temperature, first);
        self.0.file.write_all_at(bytemuck::cast_slice(angles), offset).with_context(|| format!("cannot write {ANGLES}"))
    }

    /// What the file now holds for some samples; zeros where nothing was written.
    pub fn read(&self, temperature: usize, samples: Range<usize>) -> Result<Vec<f32>> {
        self.0.read(temperature, samples)
    }

    /// Makes what was written survive a power cut.
    pub fn sync(&self) -> Result<()> {
        Ok(self.0.file.sync_data()?)
    }
}
