//! `plugin.yaml`: what a plugin says of itself.

use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::outputs::Outputs;
use crate::source::{Fault, Invalid, Source};
use crate::stage::parameters::RESERVED;
use crate::stage::{Params, Sort};
use crate::stages::train::OWN_PARAMETERS;
use crate::text;

pub const FILE: &str = "plugin.yaml";

const KEYS: &str = "it has `command` (a list of words) or `model` (with `train` and `sample`), and may have `description`, \
    `params`, `inputs`, `outputs`, `uses`, `fingerprint`, `resumable`, `gpu` and `modifies_inputs`";

/// A command: words as YAML reads them, of which some may be numbers.
pub type Words = Vec<Value>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Declaration {
    #[serde(default)]
    pub description: String,
    pub command: Option<Words>,
    pub model: Option<ModelCommands>,
    pub inputs: Option<IndexMap<String, Sort>>,
    pub outputs: Option<Outputs>,
    params: Option<Params>,
    /// Files and folders of the project that it shares with other plugins, as seen from its own folder.
    #[serde(default)]
    pub uses: Vec<PathBuf>,
    #[serde(default)]
    pub fingerprint: Words,
    /// Whether it can go on from its checkpoint.
    #[serde(default)]
    pub resumable: bool,
    /// Whether it takes a GPU unasked. A model does by default.
    pub gpu: Option<bool>,
    /// Whether it may write to its inputs, which must then be copies. All but a model may by default.
    pub modifies_inputs: Option<bool>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ModelCommands {
    pub train: Words,
    pub sample: Words,
    /// Files and folders that training never sees, so that an edit to them leaves trained models fresh.
    #[serde(default)]
    pub sample_only: Vec<PathBuf>,
    #[serde(default)]
    pub density: bool,
    /// The names of the systems that it can learn; none stands for all.
    #[serde(default)]
    pub systems: Vec<String>,
}

/// `path` as seen from `folder`, both relative to the project; none if it leads outside, or is the project itself.
pub fn within_project(folder: &Path, path: &Path) -> Option<PathBuf> {
    let mut place = PathBuf::new();
    for step in folder.join(path).components() {
        match step {
            Component::Normal(name) => place.push(name),
            Component::CurDir => {}
            Component::ParentDir if place.pop() => {}
            _ => return None,
        }
    }
    Some(place).filter(|place| !folder.starts_with(place))
}

impl Declaration {
    /// Reads the plugin in `folder`, which is relative to `project`.
    pub fn read(project: &Path, folder: &Path) -> Result<Self, Invalid> {
        let source = Source::read(&project.join(folder).join(FILE))?;
        let mut declaration: Self = source.parse_as(KEYS)?;
        declaration.settle(project, folder).map_err(|fault| source.locate(fault))?;
        Ok(declaration)
    }

    /// Refuses what cannot work, and gives each path one spelling: `uses` from the project, the others from the folder.
    fn settle(&mut self, project: &Path, folder: &Path) -> Result<(), Fault> {
        let commands = match (&self.command, &self.model) {
            (Some(command), None) => vec![(vec!["command"], command)],
            (None, Some(model)) => {
                vec![(vec!["model", "train"], &model.train), (vec!["model", "sample"], &model.sample)]
            }
            _ => return Err(Fault::at(&["model"], "a plugin has either `command` or `model`", KEYS)),
        };
        if let Some((key, _)) = commands.iter().find(|(_, words)| words.is_empty()) {
            return Err(Fault::at(
                key,
                format!("`{}` is empty", key.join(".")),
                "write a list of words, such as [python3, main.py]",
            ));
        }
        if self.model.is_some() && (self.inputs.is_some() || self.outputs.is_some()) {
            let key = if self.inputs.is_some() { "inputs" } else { "outputs" };
            return Err(Fault::at(
                &[key],
                format!("a model's {key} are those of `train` and `sample`"),
                "remove the key",
            ));
        }
        let is_taken = |name: &&String| {
            RESERVED.contains(&name.as_str()) || (self.model.is_some() && OWN_PARAMETERS.contains(&name.as_str()))
        };
        if let Some(name) = self.defaults().keys().find(is_taken) {
            let advice = "remove the parameter or give it another name; a model gets `seed` in its job's file";
            return Err(Fault::at(&["params", name], format!("`{name}` is reserved in its stage"), advice));
        }
        if let Some(outputs) = &self.outputs {
            outputs.check_references(&self.defaults())?;
        }
        for path in &mut self.uses {
            *path = within_project(folder, path).filter(|place| project.join(place).exists()).ok_or_else(|| {
                let cause = format!("{} is no file or folder of the project beside the plugin's own", path.display());
                Fault::at(&["uses"], cause, "write its path from the plugin's folder, such as ../common")
            })?;
        }
        for path in self.model.iter_mut().flat_map(|model| &mut model.sample_only) {
            let place = within_project(folder, path).filter(|place| project.join(place).exists());
            *path = place.and_then(|place| Some(place.strip_prefix(folder).ok()?.to_owned())).ok_or_else(|| {
                let present = std::fs::read_dir(project.join(folder)).into_iter().flatten().flatten();
                let names = present.map(|entry| entry.file_name().to_string_lossy().into_owned()).sorted();
                let cause = format!("the plugin's folder has no {}", path.display());
                Fault::at(&["model", "sample_only"], cause, text::suggest(&path.to_string_lossy(), names))
            })?;
        }
        Ok(())
    }

    pub fn defaults(&self) -> Params {
        self.params.clone().unwrap_or_default()
    }

    /// The schema of its parameters. Each has the type of its default, or is null.
    pub fn schema(&self) -> Value {
        let property = |(name, default): (String, Value)| {
            let sort = match &default {
                Value::Bool(_) => "boolean",
                Value::Number(number) if number.is_f64() => "number",
                Value::Number(_) => "integer",
                Value::String(_) => "string",
                Value::Array(_) => "array",
                Value::Object(_) => "object",
                Value::Null => return (name, json!({"default": null})),
            };
            (name, json!({"type": sort, "default": default}))
        };
        json!({"properties": self.defaults().into_iter().map(property).collect::<Params>()})
    }
}
