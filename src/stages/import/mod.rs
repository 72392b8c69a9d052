//! `import`: configurations from a NumPy or text file, in bounded memory whatever its layout.

mod archive;
mod copy;
mod format;
mod layout;
mod rows;
mod unit;

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::temperatures::Temperatures;
use super::{outlook, yes};
use crate::formats::npy::{self, Element};
use crate::formats::{Manifest, Source};
use crate::stage::{About, Contents, Job, Outlook, Outside, Problem, Stage, Surroundings};
use crate::system::System;
use archive::{Archive, FileTemperatures};
use copy::Copier;
use format::Format;
use layout::{Expected, Layout};
use rows::Extent;
use unit::Unit;

/// Values that are converted at once: they stay in cache, and hold the largest configuration.
const RUN: usize = 1 << 17;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Import {
    /// A .npy, .npz or text file, from the project folder. Its content is in the key, not its name.
    path: PathBuf,
    /// The temperatures, in the order of the file. By default, the array `temperatures` of a .npz file.
    #[serde(default)]
    temperatures: Option<Temperatures>,
    /// What the values are. It has no default, since a wrong guess would go unnoticed.
    unit: Unit,
    /// The spin system, named as for `mcmc`. By default it is `ising` for `unit: spins`, and `xy` for angles and vectors.
    #[serde(default)]
    system: Option<System>,
    /// Which array of a .npz file. By default, its only one besides `temperatures`.
    #[serde(default)]
    array: Option<String>,
    /// The side of the lattice, needed only where the shape can be read in two ways.
    #[serde(default)]
    size: Option<usize>,
    /// False lets the data train a model or serve as a reference even if they are clearly not at their temperatures.
    #[serde(default = "yes")]
    equilibrium: bool,
}

/// The file, in a format that can be read.
enum Opened {
    Array(BufReader<File>),
    Archive(Archive),
    Text(PathBuf),
}

impl Import {
    fn open(&self, project: &Path) -> Result<Opened> {
        let path = Outside::locate(project, &self.path);
        Ok(match Format::of(&path)? {
            Format::Npy => Opened::Array(BufReader::with_capacity(1 << 16, File::open(&path)?)),
            Format::Npz => Opened::Archive(Archive::open(&path)?),
            Format::Text => Opened::Text(path),
            Format::Foreign(foreign) => bail!(Problem::new(
                "path",
                format!("it is {}", foreign.name),
                format!("convert it in Python: {}", foreign.conversion(&self.path)),
            )),
        })
    }

    fn expected(&self, temperatures: &Temperatures) -> Expected {
        Expected { temperatures: temperatures.0.len(), vectors: self.unit == Unit::Vectors, size: self.size }
    }

    /// What the file holds, from its header or its first rows. For a large text file, `samples` is an estimate.
    fn manifest(&self, project: &Path) -> Result<Manifest> {
        let mut opened = self.open(project)?;
        let in_file = if let Opened::Archive(archive) = &mut opened { archive.temperatures()? } else { None };
        let temperatures = self.settle_temperatures(in_file)?;
        let expected = self.expected(&temperatures);
        let layout = match opened {
            Opened::Array(reader) => array_layout(reader, &expected)?,
            Opened::Archive(mut archive) => array_layout(archive.configurations(self.array.as_deref())?, &expected)?,
            Opened::Text(path) => expected.text_layout(Extent::from_start(&path)?)?,
        };
        Ok(Manifest {
            system: self.unit.system(self.system.as_ref())?,
            size: layout.size,
            temperatures: temperatures.0.into(),
            samples: layout.samples,
            source: Source::Import { equilibrium: self.equilibrium },
            ..Manifest::default()
        })
    }

    /// The stage's temperatures, which must agree with the file's; or the file's, if the stage states none.
    fn settle_temperatures(&self, in_file: Option<FileTemperatures>) -> Result<Temperatures> {
        let temperatures = match (&self.temperatures, in_file) {
            (Some(stated), in_file) => {
                if let Some(mismatch) = in_file.and_then(|in_file| in_file.mismatch(stated)) {
                    let advice = "leave `temperatures` out to take the file's, or list them in its order";
                    bail!(Problem::new("temperatures", format!("the temperatures differ: {mismatch}"), advice));
                }
                stated.clone()
            }
            (None, Some(in_file)) => in_file.to_temperatures()?,
            (None, None) => bail!(Problem::new(
                "",
                "`temperatures` is missing, and the file has no array of that name",
                "list them in the order of the file",
            )),
        };
        let mut distinct = temperatures.clone();
        distinct.sort();
        if distinct.0.len() < temperatures.0.len() {
            bail!(Problem::new(
                "temperatures",
                "a temperature stands twice",
                "list each once, in the order of the file"
            ));
        }
        Ok(temperatures)
    }

    fn copy(&self, job: &Job) -> Result<()> {
        let temperatures = self.temperatures.as_ref().context("its temperatures are unknown")?;
        let system = &job.manifest()?.system;
        let copier = Copier {
            job,
            system,
            temperatures: &temperatures.0,
            unit: self.unit,
            expected: self.expected(temperatures),
        };
        match self.open(&job.order.project)? {
            Opened::Array(reader) => copier.array(reader),
            Opened::Archive(mut archive) => copier.array(archive.configurations(self.array.as_deref())?),
            Opened::Text(path) => copier.text(&path),
        }
    }

    fn failure(&self) -> String {
        format!("cannot import {}", self.path.display())
    }
}

/// The layout of the .npy file that `reader` holds, if its values are of a type that can be read.
fn array_layout(mut reader: impl Read, expected: &Expected) -> Result<Layout> {
    let header = npy::header(&mut reader)?;
    Element::of(&header)?;
    expected.array_layout(&npy::shape_of(&header))
}

impl Stage for Import {
    fn about() -> About {
        About {
            name: "import".into(),
            version: 2,
            description: "Configurations from a NumPy or text file: Monte Carlo data, or another model's samples"
                .into(),
            files: "configurations".into(),
            ..About::default()
        }
    }

    fn check(&mut self, surroundings: &Surroundings) -> Result<Outlook, Problem> {
        let manifest = self.manifest(surroundings.project).map_err(|error| {
            let problem = error.downcast().unwrap_or_else(|error| {
                Problem::new("path", format!("{error:#}"), "check `path`, `temperatures` and `unit` against the file")
            });
            Problem { cause: format!("{}: {}", self.failure(), problem.cause), ..problem }
        })?;
        self.system = Some(manifest.system.clone());
        self.size = Some(manifest.size);
        self.temperatures = Some(Temperatures(manifest.temperatures.to_vec()));
        let outside = [("path".to_owned(), Outside::whole(Outside::locate(surroundings.project, &self.path)))].into();
        Ok(Outlook { outside, ..outlook::storing(Some(manifest), 5e-9) })
    }

    fn contents(&self, _: &Outlook) -> Option<Contents> {
        Some(Contents::default())
    }

    fn run(&self, job: &Job) -> Result<()> {
        self.copy(job).with_context(|| self.failure())
    }
}
