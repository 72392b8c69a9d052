//! One run of a plugin's command: its copy of the code, its job's file, its environment and its progress.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde_json::{Value, json};

use super::Plugin;
use super::inputs::LaidOut;
use super::python::{self, Python};
use crate::formats::files::{copy_out, end_of, files_under, path_under};
use crate::stage::{Device, GpuUse, Job, Params};

const VISIBLE_CARDS: &str = "CUDA_VISIBLE_DEVICES";
const POLL: Duration = Duration::from_millis(200);

/// A command without a shell, in which a word that names a file in `folder` means that file.
pub fn command(words: &[Value], folder: &Path, python: &Python) -> Result<Command> {
    let mut words = words.iter().map(|word| {
        let word = word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        Some(folder.join(&word)).filter(|path| path.is_file()).unwrap_or_else(|| word.into())
    });
    let mut command = python.command(words.next().unwrap_or_default().into())?;
    command.args(words).stdin(Stdio::null());
    Ok(command)
}

pub struct Launch<'a> {
    pub plugin: &'a Plugin,
    pub job: &'a Job<'a>,
    pub words: &'a [Value],
    /// The files of the plugin's folder that this command never sees.
    pub without: &'a [PathBuf],
    pub params: &'a Params,
    pub inputs: LaidOut<'a>,
    /// Further keys of the job's file.
    pub extra: Value,
}

impl Launch<'_> {
    /// Runs the command in the job's folder, which it finds empty.
    pub fn run(self) -> Result<()> {
        let (job, order) = (self.job, self.job.order);
        job.empty_folder();
        if !order.checkpoint.is_dir() {
            let _ = fs::remove_file(&order.checkpoint);
            fs::create_dir(&order.checkpoint)?;
        }
        let log = File::options().append(true).open(&order.log)?;
        let log_start = log.metadata()?.len();
        let python = Python::of_plugin(&self.plugin.name)?;
        let mut command = self.prepare(&python)?;
        let started = command.current_dir(job.folder()).stdout(log.try_clone()?).stderr(log).spawn();
        let status = started.map(|child| self.wait(child));
        // Only a folder that holds something counts as a checkpoint.
        let _ = fs::remove_dir(&order.checkpoint);
        let program = command.get_program().display();
        let status = status.with_context(|| format!("cannot start `{program}`; is it installed, or executable?"))??;
        job.continue_or_stop()?;
        self.inputs.check_untouched()?;
        ensure!(status.success(), "the plugin ended with {status}{}", tail(&order.log, log_start)?);
        // A plugin that has succeeded does not fail for want of this list.
        match python.libraries(&command) {
            Ok(versions) if !versions.is_empty() => job.record_software(versions),
            _ => Ok(()),
        }
    }

    fn progress_file(&self) -> PathBuf {
        self.job.order.scratch.join("progress")
    }

    fn prepare(&self, python: &Python) -> Result<Command> {
        let (plugin, order) = (self.plugin, self.job.order);
        // A copy without litter: Python would trust a stale .pyc whose source has kept its size and time.
        let copy = order.scratch.join("project");
        // Only a plugin that uses other files needs its place among them, and each folder costs a tiny job time.
        let is_alone = plugin.declaration.uses.is_empty();
        let copy_of = |place: &Path| if is_alone { copy.clone() } else { copy.join(place) };
        for (place, code) in plugin.code(self.without) {
            for (name, path) in code.seen(files_under(&code.path)?) {
                copy_out(&path, &path_under(&copy_of(place.as_ref()), &name))?;
            }
        }
        let mut description = json!({
            "params": self.params,
            "inputs": self.inputs.described,
            "cpus": order.cpus,
            "device": if matches!(order.device, Device::Cuda(_)) { "cuda" } else { "cpu" },
            "checkpoint": order.checkpoint,
            "progress": self.progress_file(),
        });
        for (key, value) in self.extra.as_object().into_iter().flatten() {
            description[key] = value.clone();
        }
        let job_file = order.scratch.join("job.json");
        fs::write(&job_file, serde_json::to_vec_pretty(&description)?)?;

        let mut command = command(self.words, &copy_of(&plugin.folder), python)?;
        // Some programs that unpack a zip or fetch a folder drop the permission to execute.
        if Path::new(command.get_program()).starts_with(&copy) {
            fs::set_permissions(command.get_program(), fs::Permissions::from_mode(0o755))?;
        }
        command.env("XYEXP_JOB", job_file).env("PYTHONUNBUFFERED", "1");
        command.envs(self.visible_cards().map(|cards| (VISIBLE_CARDS, cards)));
        let package = order.scratch.join("xyexp.zip");
        python::write_package(&package)?;
        command.env("PYTHONPATH", self.python_path(&copy, package)?);
        Ok(command)
    }

    /// The card that is reserved for it, or none if it would have taken one unasked. Others keep the user's setting.
    fn visible_cards(&self) -> Option<String> {
        match self.job.order.device {
            Device::Cuda(index) => {
                let visible = std::env::var(VISIBLE_CARDS).unwrap_or_default();
                let named = visible.split(',').map(str::trim).nth(index).filter(|card| !card.is_empty());
                Some(named.map_or_else(|| index.to_string(), str::to_owned))
            }
            _ => (self.plugin.capabilities().gpu == GpuUse::Preferred).then(String::new),
        }
    }

    /// Lets Python import `xyexp` from `package`, and what the plugin uses: a shared file, a shared folder as a
    /// package, or a module within it.
    fn python_path(&self, copy: &Path, package: PathBuf) -> Result<OsString> {
        let used = self.plugin.declaration.uses.iter().map(|path| copy.join(path));
        let places = used.flat_map(|path| [path.parent().map(Path::to_owned), path.is_dir().then_some(path)]).flatten();
        let inherited = std::env::var_os("PYTHONPATH").unwrap_or_default();
        let inherited = std::env::split_paths(&inherited).filter(|path| !path.as_os_str().is_empty());
        let all = places.unique().chain([package]).map(|path| self.listable(path));
        std::env::join_paths(all.chain(inherited)).context("PYTHONPATH cannot hold a name with a colon")
    }

    /// A list of paths cannot hold one with a colon. That is given from the folder in which the command starts.
    fn listable(&self, path: PathBuf) -> PathBuf {
        let beside_folder = self.job.folder().parent().and_then(|work| path.strip_prefix(work).ok());
        match beside_folder {
            Some(rest) if path.to_string_lossy().contains(':') => Path::new("..").join(rest),
            _ => path,
        }
    }

    /// Waits for the command, and meanwhile shows its progress.
    fn wait(&self, mut child: Child) -> Result<ExitStatus> {
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || sender.send(child.wait()));
        loop {
            match ended.recv_timeout(POLL) {
                Err(RecvTimeoutError::Timeout) => _ = self.show_progress(),
                status => return Ok(status??),
            }
        }
    }

    /// The last line of the progress file is `DONE/TOTAL`, and then any remark.
    fn show_progress(&self) -> Option<()> {
        let text = last_text(&self.progress_file(), 0).ok()?;
        let line = text.lines().next_back()?.trim();
        let (counts, remark) = line.split_once(' ').unwrap_or((line, ""));
        let (done, total) = counts.split_once('/')?;
        self.job.progress_with(done.parse().ok()?, total.parse().ok()?, remark.trim());
        Some(())
    }
}

/// The last few lines' worth of a file, but nothing before `start`.
fn last_text(path: &Path, start: u64) -> Result<String> {
    Ok(String::from_utf8_lossy(&end_of(path, 4000, start)?).into_owned())
}

/// The last lines of a log, from `start` on.
fn tail(path: &Path, start: u64) -> Result<String> {
    Ok(last_text(path, start)?.lines().tail(20).map(|line| format!("\n  | {line}")).collect())
}
