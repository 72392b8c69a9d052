//! Slurm's commands, each aimed at one cluster.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

/// Job numbers, dependencies and limits hold within one cluster only.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cluster {
    /// The one that this machine belongs to.
    Local,
    Named(String),
}

impl Cluster {
    /// The clusters among which sbatch chooses, given the value of its `--clusters`. There is at least one.
    pub fn choices(asked: Option<&str>) -> Vec<Self> {
        let names = match asked {
            Some("all") => running_clusters().unwrap_or_else(|| "all".to_owned()),
            other => other.unwrap_or_default().to_owned(),
        };
        let named: Vec<_> =
            names.split(',').filter(|name| !name.is_empty()).map(|name| Self::Named(name.to_owned())).collect();
        if named.is_empty() { vec![Self::Local] } else { named }
    }

    /// A command that reaches this cluster, and all of it, whatever the user's shell has set.
    pub fn command(&self, program: &str) -> Command {
        const NARROWING: [&str; 4] = ["SQUEUE_", "SCANCEL_", "SCONTROL_", "SLURM_CLUSTERS"];
        let mut command = Command::new(program);
        for (variable, _) in std::env::vars_os() {
            if NARROWING.iter().any(|start| variable.to_string_lossy().starts_with(start)) {
                command.env_remove(variable);
            }
        }
        if let Self::Named(name) = self {
            command.arg(format!("--clusters={name}"));
        }
        command
    }
}

/// What `all` stands for, with commas. The database also lists clusters that are gone, with the port 0.
fn running_clusters() -> Option<String> {
    let rows = accounting(&["clusters", "format=Cluster,ControlPort"])?;
    let running = rows.lines().filter_map(|row| row.split_once('|')).filter(|(_, port)| *port != "0");
    let names: Vec<_> = running.map(|(name, _)| name).collect();
    (!names.is_empty()).then(|| names.join(","))
}

/// Rows of the accounting database, with `|` between the columns. Many clusters have no such database.
pub fn accounting(query: &[&str]) -> Option<String> {
    output(Command::new("sacctmgr").args(["--noheader", "--parsable2", "show"]).args(query)).ok()
}

/// What a command printed. Its failure is an error that quotes its complaint.
pub fn output(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot start `{program}`; is this a machine with Slurm?"))?;
    ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
