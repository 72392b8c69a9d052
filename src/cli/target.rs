//! The arguments that name an experiment and its cache, turned into checked values once.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::init;
use crate::experiment::{Experiment, Overrides};
use crate::source::{Invalid, Source};
use crate::stage::Registry;
use crate::store::Store;
use crate::{stages, text};

pub const CACHE: &str = "cache";
pub const EXPERIMENTS: &str = "experiments";

#[derive(clap::Args)]
pub struct CacheChoice {
    /// The cache folder [default: cache/ in the project]
    #[arg(long, value_name = "DIR", env = "XYEXP_CACHE", global = true)]
    cache: Option<PathBuf>,
}

impl CacheChoice {
    pub fn folder(&self, project: &Path) -> PathBuf {
        self.cache.clone().unwrap_or_else(|| project.join(CACHE))
    }
}

#[derive(clap::Args)]
pub struct ExperimentChoice {
    /// The experiment file, looked for as given and then under experiments/
    pub file: PathBuf,
    /// Replace a param or STAGE.PARAMETER, or pin an axis to one value; VALUE is YAML
    #[arg(long, value_name = "NAME=VALUE")]
    set: Vec<String>,
    /// Replace an axis, or make a param one
    #[arg(long, value_name = "NAME=A,B,C")]
    sweep: Vec<String>,
}

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    pub experiment: ExperimentChoice,
    #[command(flatten)]
    pub cache: CacheChoice,
}

impl ExperimentChoice {
    pub fn overrides(&self) -> Overrides {
        Overrides { set: self.set.clone(), sweep: self.sweep.clone() }
    }

    /// The file's text, and its project folder.
    pub fn read(&self) -> Result<(Source, PathBuf)> {
        let path = find(&self.file)?;
        Ok((Source::read(&path)?, project_of_file(&path)?))
    }

    pub fn load(&self, kinds: Registry) -> Result<Experiment> {
        let (source, project) = self.read()?;
        load(&source, project, &self.overrides(), kinds)
    }
}

/// The experiment file that `typed` means.
pub fn find(typed: &Path) -> Result<PathBuf, Invalid> {
    if let Some(path) = candidates(typed).into_iter().find(|path| path.exists() && !path.is_dir()) {
        return Ok(path);
    }
    let name = typed.file_name().unwrap_or_default().to_string_lossy();
    let nearby = [".", EXPERIMENTS].into_iter().flat_map(std::fs::read_dir).flatten().flatten();
    let nearby: Vec<_> = nearby
        .map(|entry| entry.file_name().to_string_lossy().into_owned())
        .filter(|name| name.ends_with(".yaml"))
        .collect();
    let advice = if init::is_bundled(&name) && !nearby.iter().any(|other| other.starts_with(&*name)) {
        format!("{name} comes with xyexp: run `xyexp init study && cd study`, and try again there")
    } else if nearby.is_empty() {
        "`xyexp init DIR` starts a project with the bundled experiments".to_owned()
    } else {
        text::suggest(&name, &nearby)
    };
    Err(Invalid::new(format!("there is no file {}, here or under {EXPERIMENTS}/", typed.display()), advice))
}

/// Where a file is looked for, in order.
pub fn candidates(typed: &Path) -> [PathBuf; 2] {
    [typed.to_owned(), Path::new(EXPERIMENTS).join(typed)]
}

/// The project folder of the file that `typed` means, even if that file is gone.
pub fn project_for(typed: &Path) -> Result<PathBuf> {
    project_of_file(&find(typed).unwrap_or_else(|_| typed.to_owned()))
}

fn project_of_file(file: &Path) -> Result<PathBuf> {
    let folder = file.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let folder = std::path::absolute(folder)?;
    let folder = if folder.ends_with("..") { folder.canonicalize()? } else { folder };
    Ok(project_of(&folder).to_owned())
}

pub fn load(source: &Source, project: PathBuf, overrides: &Overrides, mut kinds: Registry) -> Result<Experiment> {
    stages::add_plugins(&mut kinds, &project);
    // A plugin that cannot be read also lacks its models and parameters, which may be all that is wrong with the file.
    let with_broken_plugins = |invalid: Invalid| {
        let unmentioned = kinds.broken().iter().filter(|(_, cause)| !invalid.to_string().contains(*cause));
        for (name, cause) in unmentioned {
            super::say(format_args!("warning: the plugin `{name}` cannot be used: {cause}"));
        }
        invalid
    };
    Ok(Experiment::load(source, project, overrides, &kinds).map_err(with_broken_plugins)?)
}

impl Target {
    /// The experiment and its cache, for a command that computes nothing.
    pub fn open(&self, kinds: Registry) -> Result<(Experiment, Store)> {
        let experiment = self.experiment.load(kinds)?;
        let store = Store::open(&self.cache.folder(&experiment.project))?;
        Ok((experiment, store))
    }
}

fn project_of(folder: &Path) -> &Path {
    folder.parent().filter(|_| folder.ends_with(EXPERIMENTS)).unwrap_or(folder)
}

/// The project that the command was typed in.
pub fn local_project() -> PathBuf {
    project_of(&std::env::current_dir().unwrap_or_default()).to_owned()
}

pub fn with_local_plugins(mut kinds: Registry) -> Registry {
    stages::add_plugins(&mut kinds, &local_project());
    kinds
}
