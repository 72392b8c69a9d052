//! The batch script of one array. Building it is apart from submitting it.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::destination::Destination;
use super::options::{Options, SbatchOption};
use super::packing::{Demands, PackedArray};
use super::site::Site;
use super::time_limit::parse_time;
use crate::stage::{Device, DeviceChoice};

/// The hidden command that a batch script runs.
pub const TASK_COMMAND: &str = "slurm-task";

/// The name of every array begins with this.
pub const NAME_PREFIX: &str = "xy-";

/// `module` is a shell function, which a task inherits only from a bash that exports its environment to it.
///
/// A login shell would define it too, but would replace the user's PATH even where nothing is missing.
const DEFINE_MODULE: &str = r#"if ! type module >/dev/null 2>&1; then
    xyexp_path=$PATH
    for xyexp_file in "${MODULESHOME:+$MODULESHOME/init/bash}" /etc/profile ~/.bash_profile ~/.profile; do
        if [ -r "$xyexp_file" ] && ! type module >/dev/null 2>&1; then . "$xyexp_file"; fi
    done
    PATH=$xyexp_path:$PATH
fi
"#;

/// A name for the queue that shows the stage, but holds nothing of its name that a shell or Slurm could read.
pub fn array_name(stage: &str, submission: &str, number: usize) -> String {
    let plain: String =
        stage.chars().filter(|letter| letter.is_ascii_alphanumeric() || *letter == '_').take(24).collect();
    format!("{NAME_PREFIX}{plain}-{submission}-{number}")
}

/// The options of the array `name`: what the executor relies on, over the stage's resources, over the user's defaults.
pub fn options(array: &PackedArray, name: &str, site: &Site, to: &Destination) -> Options {
    let mut options = to.options.clone();
    let cap = site.max_running.map(|most| format!("%{most}")).unwrap_or_default();
    options.set(SbatchOption::new("job-name", name));
    options.set(SbatchOption::new("array", format!("0-{}{cap}", array.tasks.len() - 1)));
    options.set(SbatchOption::new("ntasks", 1));
    options.set(SbatchOption::flag("requeue"));
    options.set(SbatchOption::new("open-mode", "append"));
    let Demands { resources, capabilities, .. } = array.demands;
    let site_gives_cpus = ["cpus-per-task", "cpus-per-gpu"].iter().any(|name| options.value(name).is_some());
    let drives_gpu = resources.device.demands_gpu() && !capabilities.external;
    if let Some(cpus) = resources.cpus.or((drives_gpu && !site_gives_cpus).then_some(1 + Device::GPU_THREADS)) {
        options.set(SbatchOption::new("cpus-per-task", cpus));
    }
    if let Some(bytes) = resources.memory {
        options.set(SbatchOption::new("mem", format!("{}M", bytes.div_ceil(1 << 20))));
    }
    let time = limit_time(&mut options, array.time(), to.longest);
    // A job that cannot go on later is left to use all its time.
    if !capabilities.needs_all_its_time {
        let notice = time.map_or(60, |time| (time.as_secs() / 3).clamp(20, 60));
        options.set(SbatchOption::new("signal", format!("B:USR1@{notice}")));
    }
    options
}

/// Asks for the stage's time, or else the user's, but never for more than `longest`: such a task would never start.
fn limit_time(options: &mut Options, of_stage: Option<Duration>, longest: Duration) -> Option<Duration> {
    let of_user = options.value("time").and_then(parse_time);
    let time = of_stage.or(of_user)?.min(longest);
    if Some(time) != of_user {
        options.set(SbatchOption::new("time", time.as_secs().div_ceil(60).max(1)));
    }
    // `--time-min` lets Slurm grant less than the stage needs, and sbatch refuses one that is above `--time`.
    if of_stage.is_some() || options.value("time-min").and_then(parse_time) > Some(time) {
        options.remove("time-min");
    }
    Some(time)
}

pub fn script(options: &Options, site: &Site, folder: &Path, name: &str, device: DeviceChoice) -> Result<String> {
    let program = std::env::current_exe()?;
    let [program, folder] = [&program, folder].map(|path| path.to_str().context("a path is not Unicode"));
    let command = shlex::try_join([program?, TASK_COMMAND, folder?, name])?;
    let header = options.header();
    let prelude = if may_lack_module(options, &site.setup) { DEFINE_MODULE } else { "" };
    let setup = site.setup.iter().map(|line| format!("{line}\n")).join("");
    Ok(format!("#!/bin/bash\n{header}{prelude}set -e\n{setup}exec {command} --device {device}\n"))
}

/// Whether `setup` may need what only a login defines: it calls `module`, or it gets none of the user's environment.
fn may_lack_module(options: &Options, setup: &[String]) -> bool {
    let is_all = |word: &str| word.eq_ignore_ascii_case("ALL");
    let exports_all = options.value("export").is_none_or(|list| list.split(',').any(is_all));
    let mut words = setup.iter().flat_map(|line| line.split(|letter: char| !letter.is_alphanumeric()));
    !setup.is_empty() && (!exports_all || words.any(|word| ["module", "ml"].contains(&word)))
}

/// The value of `--clusters` that a script is submitted with, from this environment.
pub fn clusters_of(script: &str) -> Option<String> {
    let mut options = Options::from_environment();
    for line in script.lines().filter_map(|line| line.strip_prefix("#SBATCH ")) {
        options.overlay(&SbatchOption::parse(line).unwrap_or_default());
    }
    options.value("clusters").map(str::to_owned)
}
