//! What the tests of the cache share.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Command};

use serde_json::Value;

use crate::project::{Finished, Project, files_in, repository, skip, wait_until};

/// One job that is long enough to be stopped after a checkpoint.
pub const LONG: &str = "stages: {data: {kind: mcmc, size: 32, temperatures: [0.8, 1.1], samples: 6000}}";

pub fn long_project() -> Project {
    Project::new(LONG).with("XYEXP_CHECKPOINT_SECONDS", "0.02")
}

pub fn checkpoint(project: &Project) -> Option<PathBuf> {
    files_in(&project.path("cache/work")).into_iter().find(|path| path.ends_with("checkpoint"))
}

/// Waits until the run has written a checkpoint of its own, and then ends it with `stop`.
pub fn stop_after_a_checkpoint(project: &Project, start: impl FnOnce() -> Child, stop: rustix::process::Signal) {
    let saved = || checkpoint(project).and_then(|path| fs::read(path).ok());
    let (before, run) = (saved(), start());
    wait_until("there is a new checkpoint", || saved().is_some_and(|now| Some(now) != before));
    crate::project::signal(&run, stop);
    assert_ne!(Finished::of(run).code, 0, "the job is too short to be stopped");
}

pub fn has_resumed(project: &Project) -> bool {
    project.xyexp("logs e.yaml data").exits(0).out.contains("resuming from a checkpoint")
}

pub fn work_folders(project: &Project) -> usize {
    fs::read_dir(project.path("cache/work")).unwrap().count()
}

/// A plugin `score` whose summary is its parameter `x`, and whose file `made` is the project's file `source`.
pub fn scoring(experiment: &str) -> Project {
    let project = Project::new(experiment);
    let script = r#"x=$(sed -n 's/.*"x": \([0-9]*\).*/\1/p' "$XYEXP_JOB"); echo "{\"score\": $x}" > summary.json
        cat "$PROJECT/source" && cp "$PROJECT/source" made"#;
    project.plugin("score", "params: {x: 0}\ninputs: {}", script);
    project.write("source", "first");
    project
}

#[track_caller]
pub fn history(project: &Project, arguments: &str) -> Vec<Value> {
    let listed = project.xyexp(&format!("history --json {arguments}")).exits(0).out;
    serde_json::from_str::<Value>(&listed).unwrap()["runs"].as_array().unwrap().clone()
}

/// The library of shim.c.
pub struct Shim {
    folder: tempfile::TempDir,
}

impl Shim {
    pub fn build() -> Option<Self> {
        let shim = Self { folder: tempfile::tempdir().unwrap() };
        let mut compiler = Command::new("cc");
        compiler.args(["-shared", "-fPIC", "-o"]).arg(shim.library()).arg(repository().join("tests/cli/store/shim.c"));
        if cfg!(all(target_os = "linux", target_env = "gnu"))
            && compiler.arg("-ldl").status().is_ok_and(|status| status.success())
        {
            return Some(shim);
        }
        skip("a test of a cluster's file system", "it needs Linux, glibc and cc");
        None
    }

    fn library(&self) -> PathBuf {
        self.folder.path().join("shim.so")
    }

    /// A command for `xyexp` on the named node.
    pub fn on_node(&self, node: &str, project: &Project, line: &str) -> Command {
        let boot_id = self.folder.path().join(node);
        if !boot_id.exists() {
            fs::write(&boot_id, node).unwrap();
        }
        let mut command = project.program(env!("CARGO_BIN_EXE_xyexp"));
        command.args(shlex::split(line).unwrap()).env("LD_PRELOAD", self.library());
        command.env("SHIM_BOOT_ID", boot_id).env("NODE", node);
        command
    }

    pub fn start(&self, node: &str, project: &Project, line: &str) -> Child {
        self.on_node(node, project, line).spawn().unwrap()
    }

    pub fn xyexp(&self, node: &str, project: &Project, line: &str) -> Finished {
        Finished::of(self.start(node, project, line))
    }
}
