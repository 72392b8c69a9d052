//! What is particular to one cluster. It lives in `slurm.yaml`, outside every key.

use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;

use super::options::{Options, SbatchOption};
use crate::source::{Fault, Invalid, Source};
use crate::text;

/// `slurm.yaml` as it is written.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SiteFile {
    partition: Option<serde_json::Value>,
    account: Option<serde_json::Value>,
    options: Vec<String>,
    gpu_options: Option<Vec<String>>,
    setup: Vec<String>,
    max_running: Option<NonZeroUsize>,
    max_tasks: Option<NonZeroUsize>,
}

#[derive(Default)]
pub struct Site {
    /// The sbatch options of every task, with the partition and the account.
    options: Vec<SbatchOption>,
    /// Those of a task that needs a GPU, in place of `--gres=gpu:1`.
    gpu_options: Option<Vec<SbatchOption>>,
    /// Shell lines that run first, such as `module load`.
    pub(super) setup: Vec<String>,
    /// The most tasks of one run that run at once.
    pub(super) max_running: Option<NonZeroUsize>,
    /// The most tasks in one array; more jobs than this are packed.
    pub(super) max_tasks: Option<NonZeroUsize>,
}

impl Site {
    /// Reads the file that was named, or else the project's `slurm.yaml` if there is one.
    pub fn read(named: Option<&Path>, project: &Path) -> Result<Self, Invalid> {
        let usual = project.join("slurm.yaml");
        let Some(path) = named.or(usual.exists().then_some(&usual)) else { return Ok(Self::default()) };
        let source = Source::read(path)?;
        let advice = "it may have `partition`, `account`, `max_running`, `max_tasks`, and the lists `options`, `gpu_options` and `setup`";
        let file = source.parse_as::<Option<SiteFile>>(advice)?.unwrap_or_default();
        Self::check(file).map_err(|fault| source.locate(fault))
    }

    fn check(file: SiteFile) -> Result<Self, Fault> {
        let mut options = Vec::new();
        for (name, value) in [("partition", file.partition), ("account", file.account)] {
            options.extend(value.map(|value| SbatchOption::new(name, text::printable(&text::label(&value)))));
        }
        options.extend(parse_options("options", &file.options)?);
        let gpu_options = file.gpu_options.map(|lines| parse_options("gpu_options", &lines)).transpose()?;
        Ok(Self { options, gpu_options, setup: file.setup, max_running: file.max_running, max_tasks: file.max_tasks })
    }

    /// What the user asks for a task, with or without a GPU: this file's options over those of the environment.
    pub(super) fn options(&self, with_gpu: bool) -> Options {
        let mut options = Options::from_environment();
        options.overlay(&self.options);
        if with_gpu {
            options.overlay(self.gpu_options.as_deref().unwrap_or(&[SbatchOption::new("gres", "gpu:1")]));
        }
        options.drop_unusable();
        options
    }
}

fn parse_options(key: &str, lines: &[String]) -> Result<Vec<SbatchOption>, Fault> {
    let mut options = Vec::new();
    for line in lines {
        let Some(parsed) = SbatchOption::parse(line) else {
            return Err(Fault::at(&[key], format!("`{line}` is not an sbatch option"), "write each as --name=value"));
        };
        options.extend(parsed);
    }
    Ok(options)
}
