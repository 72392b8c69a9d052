//! The batch script of one array. Building it is apart from submitting it.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::packing::Batch;
use super::site::Site;
use super::task;
use crate::experiment::Experiment;
use crate::stage::{DeviceChoice, Nature};
use crate::text;

/// A name for the queue that shows the stage, but holds nothing of its name that a shell or Slurm could read.
pub fn array_name(stage: &str, submission: &str, number: usize) -> String {
    let plain: String =
        stage.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_').take(24).collect();
    format!("xy-{plain}-{submission}-{number}")
}

pub fn script(
    experiment: &Experiment,
    batch: &Batch,
    name: &str,
    folder: &Path,
    program: &Path,
    site: &Site,
) -> Result<String> {
    let resources = batch.resources;
    let cap = site.max_running.map(|most| format!("%{most}")).unwrap_or_default();
    let mut options = Vec::new();
    for (option, value) in [("partition", &site.partition), ("account", &site.account)] {
        options.extend(value.as_ref().map(|value| format!("--{option}={}", text::printable(&text::label(value)))));
    }
    // A later option wins, so a stage's resources come after the site's defaults.
    options.extend(site.options.iter().cloned());
    if resources.device != DeviceChoice::Cpu {
        options.extend(site.gpu_options.clone().unwrap_or_else(|| vec!["--gres=gpu:1".to_owned()]));
    }
    options.extend([format!("--job-name={name}"), format!("--array=0-{}{cap}", batch.tasks.len() - 1)]);
    options.extend(["--ntasks=1", "--requeue", "--open-mode=append"].map(str::to_owned));
    options.extend(resources.cpus.map(|cpus| format!("--cpus-per-task={cpus}")));
    options.extend(resources.memory.map(|bytes| format!("--mem={}M", bytes.div_ceil(1 << 20))));
    let seconds = resources.time.map(|time| time.as_secs().saturating_mul(batch.tasks[0].len() as u64));
    options.extend(seconds.map(|seconds| format!("--time={}", seconds.div_ceil(60).max(1))));
    // A plugin has no checkpoint, so it is left to use all its time.
    if experiment.stages[batch.stage].kind.about().nature != Nature::External {
        options.push(format!("--signal=B:USR1@{}", seconds.map_or(60, |seconds| (seconds / 3).clamp(20, 60))));
    }

    let words = [program, Path::new(task::COMMAND), folder, Path::new(name)]
        .map(|word| word.to_str().context("a path is not Unicode"));
    let command = shlex::try_join(words.into_iter().collect::<Result<Vec<_>>>()?)?;
    let options = options.iter().map(|option| format!("#SBATCH {option}\n")).join("");
    let setup = site.setup.iter().map(|line| format!("{line}\n")).join("");
    Ok(format!("#!/bin/bash\n{options}set -e\n{setup}exec {command} --device {}\n", resources.device))
}

/// What sbatch is told besides: paths, which a script's header cannot quote, and the arrays to wait for.
pub fn arguments(folder: &Path, name: &str, waits_for: &[String]) -> Vec<String> {
    let folder = folder.display().to_string();
    // `afterany` never leaves a task waiting for ever. One whose input failed finds that out, and skips.
    let dependency = (!waits_for.is_empty()).then(|| format!("--dependency=afterany:{}", waits_for.join(":")));
    let log = format!("--output={}/{name}_%a.log", folder.replace('%', "%%"));
    [format!("--chdir={folder}"), log].into_iter().chain(dependency).chain([format!("{folder}/{name}.sh")]).collect()
}
