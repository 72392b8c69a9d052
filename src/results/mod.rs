//! The results folder: the report with its figures and tables, the comparison, and each stage's tables and pictures.
//!
//! The folder is made of parts, one for each stage. A run replaces the parts of its own stages and no others, and the
//! inventory tells xyexp's files from everybody else's.

mod comparison;
mod contents;
mod inventory;
mod join;
mod location;
mod owner;
mod publication;
mod replace;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rustix::fs::Access;

use crate::engine::Outcome;
use crate::experiment::Experiment;
use crate::report::PAGE;
use crate::source::Invalid;
use crate::stage::Sort;
use crate::store::{Hash, Store, hash_file};
use inventory::{Inventory, TOP};
use publication::Publication;

pub use comparison::{comparison_of, summarised};
pub use contents::folder_name;
pub use join::{Cells, Piece, join_tables};

const COMPARISON: &str = "comparison.csv";
const ELSEWHERE: &str = "move it away, or choose another folder with --out";

/// Where one run's report and tables go.
pub struct ResultsFolder {
    path: PathBuf,
    /// Whether `--out` named it, which lets several experiment files share it.
    is_named: bool,
    /// Tells the user something that is no error.
    note: fn(&str),
}

impl ResultsFolder {
    /// The folder that `--out` names, or else the experiment's own. It is chosen before any job starts.
    pub fn choose(experiment: &Experiment, out: Option<&Path>, note: fn(&str)) -> Result<Self> {
        let path = match out {
            Some(out) => out.to_owned(),
            None => location::own_folder(experiment),
        };
        if out.is_none()
            && let Some(unusual) = location::note_if_unusual(experiment, &path)
        {
            note(&unusual);
        }
        if let Some(obstacle) = foreseen_obstacle(experiment, &path) {
            bail!(Invalid::new(format!("cannot write the results to {}: {obstacle}", path.display()), ELSEWHERE));
        }
        Ok(Self { path, is_named: out.is_some(), note })
    }

    /// Writes the folder if every job of the run has its result, and returns what to open first.
    pub fn publish(&self, experiment: &Experiment, store: &Store, outcomes: &[Outcome]) -> Result<Option<PathBuf>> {
        if outcomes.iter().any(|outcome| outcome.record.is_none()) {
            return Ok(None);
        }
        let failure = |folder: &Path| format!("cannot write the results to {}", folder.display());
        let mut folder = self.path.clone();
        // Another file of the same name may have taken the folder while the jobs ran, so it is chosen again.
        let mut _choosing = None;
        if !self.is_named {
            _choosing = replace::lock(&owner::all_results(experiment)).with_context(|| failure(&folder))?;
            folder = location::own_folder(experiment);
            if folder != self.path
                && let Some(unusual) = location::note_if_unusual(experiment, &folder)
            {
                (self.note)(&unusual);
            }
        }
        let publication = Publication::new(experiment, outcomes, &folder, !self.is_named);
        for aside in publication.write(store).with_context(|| failure(&folder))? {
            (self.note)(&format!("{} had been edited, and is kept as {}", aside.from.display(), aside.to.display()));
        }
        Ok(Some(if publication.has_report() { folder.join(PAGE) } else { folder }))
    }
}

/// What would keep a run from publishing, as far as that is known before its jobs have named their files.
fn foreseen_obstacle(experiment: &Experiment, folder: &Path) -> Option<String> {
    let absolute = std::path::absolute(folder).ok()?;
    let nearest = absolute.ancestors().find(|path| path.symlink_metadata().is_ok())?;
    if !nearest.is_dir() {
        return Some(format!("{} is not a folder", nearest.display()));
    }
    // Results that are up to date need no writing, so a finished project may be read-only.
    if !folder.join(inventory::FILE).exists() && rustix::fs::access(nearest, Access::WRITE_OK).is_err() {
        return Some(format!("{} is not writable", nearest.display()));
    }
    let mut in_the_way = vec![COMPARISON.to_owned()];
    for (stage, place) in experiment.stages.iter().zip(contents::places(experiment)) {
        let has_tables = stage.jobs.iter().any(|&job| experiment.jobs[job].outlook.provides.contains(&Sort::Table));
        if place == TOP {
            in_the_way.push(PAGE.to_owned());
        } else if has_tables && !folder.join(&place).is_dir() {
            in_the_way.push(place);
        }
    }
    // The files first: a run that publishes right now lists each in the inventory before it appears.
    in_the_way.retain(|name| fs::symlink_metadata(folder.join(name)).is_ok());
    let inventory = Inventory::read(folder);
    let foreign = in_the_way.iter().find(|name| !inventory.lists(name))?;
    Some(replace::not_ours(&folder.join(foreign)))
}

/// The hash of a plain file; none for a link, a folder or what cannot be read.
fn hash_of(path: &Path) -> Option<Hash> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    Some(hash_file(path).ok()?.hash)
}
