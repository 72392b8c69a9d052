//! Which folder under `results/` is an experiment file's own, when several files have the same `name`.

use std::path::{Path, PathBuf};

use super::inventory::Inventory;
use super::owner::{Fit, Owner, all_results, entries};
use crate::experiment::Experiment;
use crate::text;

fn usual_folder(experiment: &Experiment) -> PathBuf {
    all_results(experiment).join(text::file_name(&experiment.name))
}

/// `results/NAME`, or if that is another file's, a folder that also has this file's name in its own.
pub fn own_folder(experiment: &Experiment) -> PathBuf {
    let usual = usual_folder(experiment);
    let claimant = Owner::new(experiment, &usual);
    let prefix = format!("{}-", text::file_name(&experiment.name));
    let mut others = entries(&all_results(experiment));
    others.retain(|folder| folder.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix)));

    let mut fitting = Vec::new();
    let usual_fit = Inventory::read(&usual).owner.map_or(Some(Fit::Vacant), |owner| owner.fit(&claimant, experiment));
    fitting.extend(usual_fit.map(|fit| (fit, usual)));
    for folder in others {
        let owner = Inventory::read(&folder).owner.filter(|owner| owner.name == experiment.name);
        fitting.extend(owner.and_then(|owner| owner.fit(&claimant, experiment)).map(|fit| (fit, folder)));
    }
    if let Some((_, best)) = fitting.into_iter().min() {
        return best;
    }
    let stem = experiment.file.file_stem().unwrap_or_default().to_string_lossy();
    let name = prefix + &stem[..stem.floor_char_boundary(30)];
    let (mut folder, mut number) = (all_results(experiment).join(&name), 1);
    while folder.symlink_metadata().is_ok() {
        number += 1;
        folder.set_file_name(format!("{name}-{number}"));
    }
    folder
}

/// What to tell the user, if the experiment's own folder is not the one that its name suggests.
pub fn note_if_unusual(experiment: &Experiment, folder: &Path) -> Option<String> {
    let usual = usual_folder(experiment);
    if folder == usual {
        return None;
    }
    let owner = Inventory::read(&usual).owner.map_or_else(|| "another file".to_owned(), |owner| owner.file.0);
    Some(format!("{} is the folder of {owner}, so this file's results go to {}", usual.display(), folder.display()))
}
