//! A plugin's inputs, laid out as folders in its scratch space.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::formats::files::copy_out;
use crate::formats::{ANGLES, Configurations, ConfigurationsWriter, TEMPERATURES};
use crate::stage::{Artifact, Input, Job, Params};
use crate::text;

/// A smaller file is cheaper to copy than to risk.
const WORTH_LINKING: u64 = 16 << 20;

pub struct LaidOut<'a> {
    job: &'a Job<'a>,
    /// Whether large files may be links into the store. Copies share their blocks where the file system can do that.
    may_link: bool,
    /// What the job's file says under `inputs`.
    pub described: Params,
    linked: Vec<Link>,
}

struct Link {
    name: String,
    target: PathBuf,
    /// When the target was last changed, before the plugin ran.
    changed: [i64; 2],
}

fn last_change(path: &Path) -> Result<[i64; 2]> {
    let file = fs::metadata(path)?;
    Ok([file.ctime(), file.ctime_nsec()])
}

impl<'a> LaidOut<'a> {
    pub fn new(job: &'a Job<'a>, may_link: bool) -> Self {
        Self { job, may_link, described: Params::new(), linked: Vec::new() }
    }

    /// Hands over all files of an input.
    pub fn add(&mut self, name: &str, input: &Input) -> Result<()> {
        let mut folders = Vec::new();
        for (index, artifact) in input.artifacts.iter().enumerate() {
            let folder = self.folder(name, index)?;
            for (file, path) in &artifact.files {
                self.place(path, &folder, file)?;
            }
            folders.push(json!({"axes": artifact.axes, "path": folder}));
        }
        let described = if input.gathered { Value::from(folders) } else { folders[0]["path"].clone() };
        self.described.insert(name.to_owned(), described);
        Ok(())
    }

    /// Hands over the configurations at the temperatures with these places, and nothing that tells of any other.
    pub fn add_temperatures(&mut self, name: &str, artifact: &Artifact, places: &[usize]) -> Result<()> {
        let (data, folder) = (Configurations::open(&artifact.files)?, self.folder(name, 0)?);
        if places.len() == data.temperatures.len() {
            for file in [ANGLES, TEMPERATURES] {
                self.place(artifact.file(file)?, &folder, file)?;
            }
        } else {
            let temperatures: Vec<f64> = places.iter().map(|&place| data.temperatures[place]).collect();
            let writer = ConfigurationsWriter::create(&folder, &temperatures, data.samples(), data.size())?;
            for (index, &place) in places.iter().enumerate() {
                for stretch in data.stretches() {
                    self.job.continue_or_stop()?;
                    writer.write(index, stretch.start, &data.read(place, stretch)?)?;
                }
            }
        }
        self.described.insert(name.to_owned(), json!(folder));
        Ok(())
    }

    fn folder(&self, name: &str, index: usize) -> Result<PathBuf> {
        let folder = self.job.order.scratch.join(format!("inputs/{}/{index}", text::file_name(name)));
        fs::create_dir_all(&folder)?;
        Ok(folder)
    }

    fn place(&mut self, stored: &Path, folder: &Path, name: &str) -> Result<()> {
        let place = folder.join(name);
        if !self.may_link || fs::metadata(stored)?.len() < WORTH_LINKING {
            return copy_out(stored, &place);
        }
        place.parent().map_or(Ok(()), fs::create_dir_all)?;
        symlink(stored, &place).with_context(|| format!("cannot link {}", place.display()))?;
        self.linked.push(Link { name: name.to_owned(), target: stored.to_owned(), changed: last_change(stored)? });
        Ok(())
    }

    /// Stored files are read-only, but that does not stop every writer. The store notices the damage by itself.
    pub fn check_untouched(&self) -> Result<()> {
        for Link { name, target, changed } in &self.linked {
            ensure!(
                last_change(target).is_ok_and(|now| now == *changed),
                "the plugin changed its input {name}, which the next run computes again; \
                 with `modifies_inputs: true` in its plugin.yaml it gets a copy"
            );
        }
        Ok(())
    }
}
