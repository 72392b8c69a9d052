//! Stage kinds in any language: a folder under `plugins/` with a `plugin.yaml`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::formats::files::{copy_out, files_under};
use crate::source::{Fault, Invalid, Source};
use crate::stage::parameters::{RESERVED, conform};
use crate::stage::{
    About, Artifact, Capabilities, Job, Kind, Outlook, Params, Port, Problem, Registry, Sort, Surroundings,
};
use crate::text;

const MANIFEST: &str = "plugin.yaml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    #[serde(default)]
    description: String,
    command: Vec<Value>,
    #[serde(default)]
    inputs: Option<IndexMap<String, Sort>>,
    #[serde(default)]
    params: Option<Params>,
    #[serde(default)]
    fingerprint: Vec<Value>,
}

struct Plugin {
    about: About,
    folder: PathBuf,
    manifest: Manifest,
    schema: Value,
    fingerprint: OnceLock<Result<Option<String>, String>>,
}

/// Adds the plugins of `project` to `registry`.
pub fn add_plugins(registry: &mut Registry, project: &Path) {
    let folders = fs::read_dir(project.join("plugins")).into_iter().flatten().flatten().map(|entry| entry.path());
    for folder in folders.filter(|folder| folder.join(MANIFEST).exists()).sorted() {
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match Plugin::load(&name, folder) {
            Ok(_) if registry.get(&name).is_ok() => {
                registry.add_broken(name, "a built-in kind has its name; rename its folder".to_owned())
            }
            Ok(plugin) => registry.add(Arc::new(plugin)),
            Err(invalid) => registry.add_broken(name, invalid.to_string()),
        }
    }
}

impl Plugin {
    fn load(name: &str, folder: PathBuf) -> Result<Self, Invalid> {
        let source = Source::read(&folder.join(MANIFEST))?;
        let fault = |key: &str, cause: String, advice: &str| {
            source.locate(Fault::at(&key.split('.').collect_vec(), cause, advice))
        };
        let manifest: Manifest = source
            .parse_as("it has `command` (a list of words), `description`, `inputs`, `params` and `fingerprint`")?;
        if manifest.command.is_empty() {
            return Err(fault(
                "command",
                "`command` is empty".to_owned(),
                "write a list of words, such as [python3, main.py]",
            ));
        }
        if let Some(key) = manifest.params.iter().flat_map(Params::keys).find(|key| RESERVED.contains(&key.as_str())) {
            return Err(fault(
                &format!("params.{key}"),
                format!("`{key}` is reserved in every stage"),
                "give the parameter another name",
            ));
        }
        let property = |(name, default): (&String, &Value)| {
            let mut property = match default {
                Value::Bool(_) => json!({"type": "boolean"}),
                Value::Number(number) => json!({"type": if number.is_f64() { "number" } else { "integer" }}),
                Value::String(_) => json!({"type": "string"}),
                Value::Array(_) => json!({"type": "array"}),
                Value::Object(_) => json!({"type": "object"}),
                Value::Null => json!({}),
            };
            property["default"] = default.clone();
            (name.clone(), property)
        };
        let schema = json!({"properties": manifest.params.iter().flatten().map(property).collect::<Params>()});
        let about = About {
            name: name.to_owned(),
            version: 1,
            description: manifest.description.trim().to_owned(),
            inputs: manifest.inputs.iter().flatten().map(|(name, &sort)| Port::many(name, sort)).collect(),
            files: "whatever its command leaves".to_owned(),
            capabilities: Capabilities {
                isolated: true,
                gpu: crate::stage::GpuUse::OnRequest,
                external: true,
                needs_all_its_time: true,
                surveys_experiment: false,
            },
            ..About::default()
        };
        Ok(Self { about, folder, manifest, schema, fingerprint: OnceLock::new() })
    }

    fn take_fingerprint(&self) -> Result<Option<String>> {
        if self.manifest.fingerprint.is_empty() {
            return Ok(None);
        }
        let mut command = command(&self.manifest.fingerprint, &self.folder);
        let output = command
            .current_dir(&self.folder)
            .output()
            .with_context(|| format!("cannot start {}", command.get_program().display()))?;
        ensure!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
        Ok(Some(blake3::hash(&output.stdout).to_string()))
    }
}

/// A command without a shell, in which a word that names a file in `folder` means that file.
fn command(words: &[Value], folder: &Path) -> Command {
    let mut words = words.iter().map(|word| {
        let word = word.as_str().map_or_else(|| word.to_string(), str::to_owned);
        Some(folder.join(&word)).filter(|path| path.is_file()).unwrap_or_else(|| word.into())
    });
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words).stdin(Stdio::null());
    command
}

/// The last lines of a log, from `start` on.
fn tail(path: &Path, start: u64) -> Result<String> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(4000).max(start)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).lines().tail(20).map(|line| format!("\n  | {line}")).collect())
}

impl Kind for Plugin {
    fn about(&self) -> &About {
        &self.about
    }

    fn schema(&self) -> &Value {
        &self.schema
    }

    fn check(&self, given: Params, _: &Surroundings) -> Result<(Params, Outlook), Problem> {
        let mut params = self.manifest.params.clone().unwrap_or_default();
        params.extend(given);
        conform(&mut params, &self.schema)?;
        let fingerprint =
            self.fingerprint.get_or_init(|| self.take_fingerprint().map_err(|error| format!("{error:#}"))).clone();
        let failed = |cause| {
            Problem::new(
                "kind",
                format!("the plugin's fingerprint command failed: {cause}"),
                "mend `fingerprint` in its plugin.yaml",
            )
        };
        // What a plugin leaves is only known once it has run; its readers check it then.
        let provides = vec![Sort::Configurations, Sort::Model, Sort::Table];
        let outside =
            [(format!("plugins/{}", self.about.name), crate::stage::Outside::whole(self.folder.clone()))].into();
        Ok((
            params,
            Outlook { provides, outside, fingerprint: fingerprint.map_err(failed)?, work: 0.1, ..Outlook::default() },
        ))
    }

    fn run(&self, job: &Job) -> Result<()> {
        let order = job.order;
        // A copy without litter: Python would trust a stale .pyc whose source has kept its size and time.
        let code = order.scratch.join("plugin");
        files_under(&self.folder)?.iter().try_for_each(|(name, path)| copy_out(path, &code.join(name)))?;
        let mut inputs = Params::new();
        for (name, input) in &order.inputs {
            // Copies, since file modes do not stop every writer.
            let lay_out = |(index, artifact): (usize, &Artifact)| {
                let folder = order.scratch.join(format!("inputs/{}/{index}", text::file_name(name)));
                fs::create_dir_all(&folder)?;
                artifact.files.iter().try_for_each(|(name, path)| copy_out(path, &folder.join(name)))?;
                anyhow::Ok(json!({"axes": artifact.axes, "path": folder}))
            };
            let laid_out: Vec<Value> = input.artifacts.iter().enumerate().map(lay_out).try_collect()?;
            inputs.insert(name.clone(), if input.gathered { laid_out.into() } else { laid_out[0]["path"].clone() });
        }
        let description = order.scratch.join("job.json");
        fs::write(
            &description,
            serde_json::to_vec_pretty(&json!({"params": order.params, "inputs": inputs, "cpus": order.cpus}))?,
        )?;

        let log = File::options().append(true).open(&order.log)?;
        let start = log.metadata()?.len();
        let mut command = command(&self.manifest.command, &code);
        command
            .current_dir(job.folder())
            .env("XYEXP_JOB", description)
            .env("PYTHONUNBUFFERED", "1")
            .stdout(log.try_clone()?)
            .stderr(log);
        let status = command.status().with_context(|| {
            format!("cannot start `{}`; is it installed, or executable?", command.get_program().display())
        })?;
        job.continue_or_stop()?;
        ensure!(status.success(), "the plugin ended with {status}{}", tail(&order.log, start)?);
        Ok(())
    }
}
