//! Stage kinds and models in any language: a folder under `plugins/` with a `plugin.yaml`.

mod declaration;
mod inputs;
mod kind;
mod launch;
mod model;
mod outputs;
mod python;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::stage::parameters::conform;
use crate::stage::{Capabilities, GpuUse, Outlook, Outside, Params, Problem, Registry};
use declaration::Declaration;
use kind::PluginKind;
use model::PluginModel;
use python::Python;

/// The folder of a project that holds its plugins.
pub const PLUGINS: &str = "plugins";

/// Adds the plugins of `project` to `registry`.
pub fn add_plugins(registry: &mut Registry, project: &Path) {
    let mut models = super::built_in_models();
    for (name, folder) in folders(project) {
        let declaration = match Declaration::read(project, &folder) {
            Ok(declaration) => declaration,
            Err(invalid) => {
                registry.add_broken(name, invalid.to_string());
                continue;
            }
        };
        let (schema, fingerprint) = (declaration.schema(), OnceLock::new());
        let plugin = Plugin { name, project: project.to_owned(), folder, declaration, schema, fingerprint };
        match plugin.declaration.model.clone() {
            Some(commands) if models.get(&plugin.name).is_err() => {
                models = models.with(PluginModel { plugin, commands })
            }
            None if registry.get(&plugin.name).is_err() => registry.add(Arc::new(PluginKind::new(plugin))),
            _ => {
                registry.add_broken(plugin.name, "a built-in kind or model has its name; rename its folder".to_owned())
            }
        }
    }
    super::offer_models(registry, models);
}

/// The folders of the wanted plugins and all that they use, from the project folder.
pub fn code_of_plugins(project: &Path, is_wanted: impl Fn(&str) -> bool) -> Vec<PathBuf> {
    let mut code = Vec::new();
    for (_, folder) in folders(project).into_iter().filter(|(name, _)| is_wanted(name)) {
        code.extend(Declaration::read(project, &folder).into_iter().flat_map(|declaration| declaration.uses));
        code.push(folder);
    }
    code
}

/// Each plugin's folder by its name, from the project folder.
fn folders(project: &Path) -> BTreeMap<String, PathBuf> {
    let entries = fs::read_dir(project.join(PLUGINS)).into_iter().flatten().flatten();
    let names = entries.filter(|entry| entry.path().join(declaration::FILE).exists()).map(|entry| entry.file_name());
    names.map(|name| (name.to_string_lossy().into_owned(), Path::new(PLUGINS).join(name))).collect()
}

/// What a plugin's kind and a plugin's model have in common.
struct Plugin {
    name: String,
    project: PathBuf,
    /// From the project.
    folder: PathBuf,
    declaration: Declaration,
    schema: Value,
    fingerprint: OnceLock<Result<Option<String>, String>>,
}

impl Plugin {
    /// The given parameters with the defaults of all others, each of its declared type or null.
    fn complete(&self, given: Params) -> Result<Params, Problem> {
        let mut params = self.declaration.defaults();
        params.extend(given);
        let mut typed: Params = params.clone().into_iter().filter(|(_, value)| !value.is_null()).collect();
        super::temperatures::expand_ranges(&mut typed, &self.schema)?;
        conform(&mut typed, &self.schema)?;
        params.extend(typed);
        Ok(params)
    }

    /// Its code by its paths from the project, less these files of its own folder.
    fn code(&self, without: &[PathBuf]) -> BTreeMap<String, Outside> {
        let own = (&self.folder, Outside { path: self.project.join(&self.folder), without: without.to_vec() });
        let shared = self.declaration.uses.iter().map(|path| (path, Outside::whole(self.project.join(path))));
        shared.chain([own]).map(|(path, outside)| (path.to_string_lossy().into_owned(), outside)).collect()
    }

    fn capabilities(&self) -> Capabilities {
        let prefers_gpu = self.declaration.gpu.unwrap_or(self.declaration.model.is_some());
        Capabilities {
            isolated: true,
            gpu: if prefers_gpu { GpuUse::Preferred } else { GpuUse::OnRequest },
            external: true,
            needs_all_its_time: !self.declaration.resumable,
            ..Capabilities::default()
        }
    }

    /// The outlook of a job that runs its code, less these files of its own folder.
    fn outlook(&self, without: &[PathBuf]) -> Result<Outlook, Problem> {
        let taken = self.fingerprint.get_or_init(|| self.take_fingerprint().map_err(|error| format!("{error:#}")));
        let fingerprint = taken.clone().map_err(|cause| {
            let cause = format!("the plugin's fingerprint command failed: {cause}");
            Problem::new("kind", cause, "mend `fingerprint` in its plugin.yaml")
        })?;
        let (outside, capabilities) = (self.code(without), Some(self.capabilities()));
        Ok(Outlook { outside, fingerprint, capabilities, work: 0.1, ..Outlook::default() })
    }

    fn take_fingerprint(&self) -> Result<Option<String>> {
        if self.declaration.fingerprint.is_empty() {
            return Ok(None);
        }
        let folder = self.project.join(&self.folder);
        let mut command = launch::command(&self.declaration.fingerprint, &folder, &Python::of_plugin(&self.name)?)?;
        let output = command.current_dir(&folder).output();
        let output = output.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        ensure!(output.status.success(), "{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim());
        Ok(Some(blake3::hash(&output.stdout).to_string()))
    }

    /// For the process that runs a job. The key has been made by then, and a slow command need not run again.
    fn skip_fingerprint(&self) {
        self.fingerprint.get_or_init(|| Ok(None));
    }
}
