//! `xyexp init`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{say, schema};
use crate::stage::Registry;

macro_rules! bundle {
    ($($path:literal),* $(,)?) => {
        &[$(($path, include_str!(concat!("../../", $path)))),*]
    };
}

/// The files of a new project, built into the binary.
const BUNDLED: &[(&str, &str)] = bundle![
    "experiments/quick.yaml",
    "experiments/limited.yaml",
    "experiments/baselines.yaml",
    "experiments/ablation.yaml",
    "experiments/transition.yaml",
    "experiments/exact.yaml",
    "experiments/bkt.yaml",
    "experiments/ising.yaml",
    "experiments/paper.yaml",
    "experiments/plugins.yaml",
    "experiments/flow.yaml",
    "plugins/correlation/plugin.yaml",
    "plugins/correlation/correlation.py",
    "plugins/flow/plugin.yaml",
    "plugins/flow/flow.py",
    "plugins/flow/sample.py",
    "plugins/flow/train.py",
    "plugins/spin_waves/plugin.yaml",
    "plugins/spin_waves/spin_waves.py",
];

/// Start a project with the bundled experiments and the example plugins
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp init study && cd study && xyexp run quick.yaml")]
pub struct Init {
    /// The project folder; files that are already there are left as they are
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn is_bundled(name: &str) -> bool {
    BUNDLED.iter().any(|(path, _)| Path::new(path) == Path::new("experiments").join(name).with_extension("yaml"))
}

impl Init {
    pub fn run(self, kinds: &Registry) -> Result<()> {
        let schema = schema::json(kinds);
        let made = [("experiments/schema.json", schema.as_str()), (".gitignore", "/cache/\n/results/\n")];
        for (name, content) in BUNDLED.iter().chain(&made) {
            let path = self.folder.join(name);
            if path.symlink_metadata().is_ok() {
                say(format_args!("kept the existing {}", path.display()));
                continue;
            }
            let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, content));
            written.with_context(|| format!("cannot write {}", path.display()))?;
        }
        say(format_args!("the project is in {}; there, start with `xyexp run quick.yaml`", self.folder.display()));
        Ok(())
    }
}
