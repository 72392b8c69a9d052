//! Where an experiment file lies, in a way that survives moving the project or the cache.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Hash, Store};

/// Where an experiment file lay when it ran.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    project: String,
    /// Its path from the project folder.
    pub file: String,
    /// Whether the cache was in the project folder, so that the two move together.
    pub beside_cache: bool,
}

/// Where such a file is now.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Whereabouts {
    Found {
        project: PathBuf,
        file: PathBuf,
    },
    /// Its project is here, and it is not.
    Missing {
        project: PathBuf,
    },
    /// Its project has moved, or is on a disk or a machine that cannot be seen from here.
    OutOfSight,
}

impl Place {
    pub fn path(&self) -> PathBuf {
        Path::new(&self.project).join(&self.file)
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.file == other.file && (self.project == other.project || (self.beside_cache && other.beside_cache))
    }
}

/// `path` without links. It need not exist any more.
fn real(path: &Path) -> PathBuf {
    let absolute = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    absolute.canonicalize().unwrap_or_else(|_| match (absolute.parent(), absolute.file_name()) {
        (Some(folder), Some(name)) => real(folder).join(name),
        _ => absolute.clone(),
    })
}

impl Store {
    fn enclosing_folder(&self) -> PathBuf {
        let root = real(&self.root);
        root.parent().unwrap_or(&root).to_owned()
    }

    /// Names an experiment file by its path from the store, so that the two can move together.
    pub fn file_id(&self, file: &Path) -> Hash {
        let file = real(file);
        Hash::of(&file.strip_prefix(self.enclosing_folder()).unwrap_or(&file).to_string_lossy())
    }

    /// The place of `file`, which lies in `project` or in a folder of it.
    pub fn place_of(&self, project: &Path, file: &Path) -> Place {
        let (project, file) = (real(project), std::path::absolute(file).unwrap_or_else(|_| file.to_owned()));
        let (folder, name) = (file.parent().unwrap_or(&project), file.file_name().unwrap_or_default());
        let mut relative = PathBuf::new();
        if real(folder) != project {
            relative.push(folder.file_name().unwrap_or(real(folder).file_name().unwrap_or_default()));
        }
        Place {
            beside_cache: project == self.enclosing_folder(),
            project: project.to_string_lossy().into_owned(),
            file: relative.join(name).to_string_lossy().into_owned(),
        }
    }

    pub fn whereabouts(&self, place: &Place) -> Whereabouts {
        // A name that is not Unicode was not recorded exactly.
        if place.file.contains(char::REPLACEMENT_CHARACTER) {
            return Whereabouts::OutOfSight;
        }
        // The old project is asked too, since the cache may have moved out of it.
        let beside = place.beside_cache.then(|| self.enclosing_folder());
        let projects: Vec<_> = beside.into_iter().chain([PathBuf::from(&place.project)]).collect();
        for project in &projects {
            let file = project.join(&place.file);
            match file.symlink_metadata() {
                Ok(_) => return Whereabouts::Found { project: project.clone(), file },
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(_) => return Whereabouts::OutOfSight,
            }
        }
        projects
            .into_iter()
            .find(|project| project.is_dir())
            .map_or(Whereabouts::OutOfSight, |project| Whereabouts::Missing { project })
    }
}
