//! What an archive says of itself: to a reader in README.md, and to a program in provenance.json.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value, json};

use super::RUN_NAME;
use crate::cli::recording::{Invocation, git_commit};
use crate::engine::Outcome;
use crate::experiment::{Experiment, Overrides};
use crate::text;

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn write(invocation: &Invocation, outcomes: &[Outcome], root: &Path, file: &str) -> Result<()> {
    let experiment = invocation.experiment;
    let command = rerun_command(file, invocation.overrides)?;
    let provenance = json!({
        "experiment": experiment.name,
        "file": file,
        "command": command,
        "version": VERSION,
        "commit": git_commit(&experiment.project),
        "archived": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "jobs": outcomes.iter().filter_map(|outcome| job(experiment, outcome)).collect_vec(),
    });
    fs::write(root.join("provenance.json"), serde_json::to_vec_pretty(&provenance)?)?;
    Ok(fs::write(root.join("README.md"), readme(&experiment.name, file, &command)?)?)
}

fn rerun_command(file: &str, overrides: &Overrides) -> Result<String> {
    let set = overrides.set.iter().flat_map(|one| ["--set", one]);
    let sweep = overrides.sweep.iter().flat_map(|one| ["--sweep", one]);
    Ok(shlex::try_join(["xyexp", "run", file].into_iter().chain(set).chain(sweep))?)
}

fn job(experiment: &Experiment, outcome: &Outcome) -> Option<Value> {
    let record = outcome.record.as_ref()?;
    Some(json!({
        "stage": experiment.stage_of(outcome.job).name,
        "axes": experiment.jobs[outcome.job].axes,
        "key": record.key,
        "recipe": record.recipe,
        "files": record.files,
        "provenance": record.provenance,
    }))
}

fn readme(name: &str, file: &str, command: &str) -> Result<String> {
    // The user's words stand only in indented blocks, where Markdown reads nothing into them.
    let (name, command, file) = (text::printable(name), text::printable(command), text::printable(file));
    let file = shlex::try_quote(&file)?;
    Ok(format!(
        "# An experiment and its results

    {name}

`results/` has the report and the tables, which need no program. With xyexp {VERSION}, this command in this folder finds
every job done and computes nothing. After a change to the file, it computes only what the change touches.

    {command}

A later xyexp may want to compute some jobs anew, and so may a plugin with a `fingerprint` in another environment. The
archived results can still be read then, as the run `{RUN_NAME}`:

    xyexp compare {file} --run {RUN_NAME}
    xyexp export {file} STAGE --run {RUN_NAME} --to FOLDER

`provenance.json` has each job's parameters, the machine, the time taken and the versions of a plugin's libraries. It also
has the blake3 hash of each file, which is that file's name under `cache/objects/`.
"
    ))
}
