//! `xyexp archive`: a project folder that holds one experiment and all its results, as a zip.
//!
//! The folder is built aside, and then loaded as the project that it will be. So an archive that would compute
//! anything is never written.

mod description;
mod sources;
mod zipping;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use bytesize::ByteSize;

use super::cache::copy_results;
use super::chosen::NOT_COMPUTED;
use super::recording::Invocation;
use super::say;
use super::signals::stop_flag;
use super::target::{self, CACHE, Target};
use crate::engine::{self, Outcome};
use crate::experiment::Experiment;
use crate::results::ResultsFolder;
use crate::source::{Invalid, Source};
use crate::stage::Registry;
use crate::store::Store;

/// The name of the one run in an archive's history. It lets any later xyexp read the results, whatever is stale by then.
const RUN_NAME: &str = "archive";

/// Pack an experiment with its plugins, imports and results into a zip, which reruns anywhere with nothing computed
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp archive limited.yaml --set size=16 --to limited-16.zip")]
pub struct Archive {
    #[command(flatten)]
    target: Target,
    /// The zip file to write
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
    /// Pack a plugin although it has hidden files, such as .env
    #[arg(long)]
    with_hidden_files: bool,
}

impl Archive {
    pub fn run(self, kinds: Registry) -> Result<()> {
        if self.to.exists() && !zipping::is_archive(&self.to) {
            let cause = format!("{} is there already, and is no archive of xyexp", self.to.display());
            bail!(Invalid::new(cause, "give --to the name of a new file, such as study.zip"));
        }
        let ((source, project), overrides) = (self.target.experiment.read()?, self.target.experiment.overrides());
        let experiment = &target::load(&source, project, &overrides, kinds.clone())?;
        let store = &Store::open(&self.target.cache.folder(&experiment.project))?;
        let mut outcomes = engine::current(experiment, store, &experiment.select(&[])?)?;
        if let Some(stale) = first_without_result(experiment, &outcomes) {
            bail!("{stale} {NOT_COMPUTED}");
        }
        let invocation = &Invocation {
            experiment,
            source: &source,
            overrides: &overrides,
            name: Some(RUN_NAME),
            stages: &[],
            forced: &[],
        };

        let stop = &stop_flag()?;
        let cannot_write = || format!("cannot write {}", self.to.display());
        let destination = std::path::absolute(&self.to)?;
        let beside = destination.parent().with_context(cannot_write)?;
        fs::create_dir_all(beside).with_context(cannot_write)?;
        let aside = tempfile::Builder::new().prefix(".xyexp-archive-").tempdir_in(beside).with_context(cannot_write)?;
        let (root, unfinished) = (&aside.path().join("project"), &aside.path().join("zip"));

        let file = &store.place_of(&experiment.project, &experiment.file).file;
        sources::copy(invocation, root, file, self.with_hidden_files)?;
        copy_results(invocation, &mut outcomes, store, &Store::create(&root.join(CACHE))?.without_index(), stop)?;
        rehearse(invocation, root, file, kinds)?;
        description::write(invocation, &outcomes, root, file)?;
        zipping::write(root, unfinished, stop).with_context(cannot_write)?;
        fs::rename(unfinished, &destination).with_context(cannot_write)?;

        let size = ByteSize(fs::metadata(&destination)?.len());
        say(format_args!("archived {} jobs in {} ({size})", outcomes.len(), self.to.display()));
        Ok(())
    }
}

/// Does in `root` what its reader will do: finds every job fresh, and writes the results folder.
fn rehearse(original: &Invocation, root: &Path, file: &str, kinds: Registry) -> Result<()> {
    let store = &Store::open(&root.join(CACHE))?.without_index();
    let experiment = &target::load(&Source::read(&root.join(file))?, root.to_owned(), original.overrides, kinds)?;
    let outcomes = engine::current(experiment, store, &experiment.select(&[])?)?;
    if let Some(stale) = first_without_result(experiment, &outcomes) {
        bail!("{stale} would be stale in the archive: a plugin or an import has changed meanwhile, or a fingerprint");
    }
    ResultsFolder::choose(experiment, None, |_| {})?.publish(experiment, store, &outcomes)?;
    Ok(())
}

fn first_without_result(experiment: &Experiment, outcomes: &[Outcome]) -> Option<String> {
    outcomes.iter().find(|outcome| outcome.record.is_none()).map(|outcome| experiment.job_name(outcome.job))
}
