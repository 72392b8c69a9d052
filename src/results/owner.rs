//! How a results folder remembers an experiment file, and knows it again after a move or a renaming.

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::hash_of;
use crate::experiment::Experiment;
use crate::store::Hash;

/// An experiment file as a results folder remembers it. A folder within the project moves with it, and so takes the
/// path from the project folder; any other takes the absolute path.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct FileId(pub String);

impl FileId {
    pub fn new(experiment: &Experiment, folder: &Path) -> Self {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (file, project) = (real(&experiment.file), real(&experiment.project));
        let moves_along = folder.starts_with(all_results(experiment)) || real(folder).starts_with(&project);
        let relative = file.strip_prefix(&project).ok().filter(|_| moves_along);
        Self(relative.unwrap_or(&file).to_string_lossy().into_owned())
    }

    fn path(&self, experiment: &Experiment) -> PathBuf {
        experiment.project.join(&self.0)
    }

    pub fn exists(&self, experiment: &Experiment) -> bool {
        self.path(experiment).exists()
    }
}

/// The experiment file that a folder belongs to.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub file: FileId,
    pub name: String,
    /// The file's hash, by which it is known again after it has been renamed.
    content: Option<Hash>,
}

/// How well a folder fits an experiment file, the best first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Own,
    /// Its owner is gone, and had this file's content.
    Renamed,
    /// It has no owner, or one that is gone without trace: this file, perhaps, renamed and edited.
    Vacant,
}

impl Owner {
    pub fn new(experiment: &Experiment, folder: &Path) -> Self {
        let file = FileId::new(experiment, folder);
        Self { content: hash_of(&file.path(experiment)), file, name: experiment.name.clone() }
    }

    /// How this owner's folder fits `claimant`; not at all while it is another file's.
    pub fn fit(&self, claimant: &Self, experiment: &Experiment) -> Option<Fit> {
        if self.file == claimant.file {
            Some(Fit::Own)
        } else if self.file.exists(experiment) {
            None
        } else if self.content == claimant.content {
            Some(Fit::Renamed)
        } else {
            (!self.lives_under_another_name(experiment)).then_some(Fit::Vacant)
        }
    }

    fn lives_under_another_name(&self, experiment: &Experiment) -> bool {
        let former = self.file.path(experiment);
        let neighbours = entries(former.parent().unwrap_or(&experiment.project));
        neighbours.iter().any(|path| path.extension() == former.extension() && hash_of(path) == self.content)
    }
}

pub fn all_results(experiment: &Experiment) -> PathBuf {
    experiment.project.join("results")
}

/// What a folder holds; nothing if it cannot be read.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect_vec()
}
