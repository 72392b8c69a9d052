//! `xyexp kinds`: the help of every kind, from its schema.

use anyhow::Result;
use itertools::Itertools;
use serde_json::Value;

use super::target::with_local_plugins;
use super::{print, say};
use crate::source::Invalid;
use crate::stage::parameters::{DEFAULTS_BY_CHOICE, choices, description, is_required, properties};
use crate::stage::{Kind, Port, Registry};
use crate::text;

/// List the stage kinds, or one kind's inputs, parameters and defaults
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp kinds train")]
pub struct Kinds {
    /// The kind to describe [default: all]
    kind: Option<String>,
    /// Print Markdown, as in the manual
    #[arg(long)]
    markdown: bool,
}

/// A parameter's name, default and help.
type Parameter = [String; 3];

impl Kinds {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let kinds = with_local_plugins(kinds);
        let describe = if self.markdown { markdown } else { plain };
        if let Some(name) = &self.kind {
            return print(describe(&**kinds.get(name).map_err(|problem| Invalid::new(problem.cause, problem.advice))?));
        }
        kinds
            .broken()
            .iter()
            .for_each(|(name, cause)| say(format_args!("warning: the plugin `{name}` cannot be used: {cause}")));
        print(kinds.kinds().map(|kind| describe(&**kind)).join("\n"))
    }
}

fn inputs(kind: &dyn Kind) -> String {
    let port = |Port { name, sort, optional, many }: &Port| {
        format!(
            "`{name}` ({sort}{}{})",
            if *optional { ", optional" } else { "" },
            if *many { ", may be gathered or a list" } else { "" }
        )
    };
    Some(kind.about().inputs.iter().map(port).join(", "))
        .filter(|list| !list.is_empty())
        .unwrap_or_else(|| "none".to_owned())
}

fn parameters(kind: &dyn Kind) -> Vec<Parameter> {
    let schema = kind.schema();
    let parameter = |(name, property): (&String, &Value)| {
        let defaults = property[DEFAULTS_BY_CHOICE].as_object().into_iter().flatten();
        let by_model = defaults.map(|(model, default)| (text::brief(default), model)).collect_vec();
        let default = match &property["default"] {
            _ if is_required(schema, name) => "required".to_owned(),
            Value::Null if !by_model.is_empty() => {
                let exceptions = by_model
                    .iter()
                    .filter(|(value, _)| *value != by_model[0].0)
                    .map(|(value, model)| format!("; {model}: {value}"));
                by_model[0].0.clone() + &exceptions.collect::<String>()
            }
            default => text::brief(default),
        };
        let choices =
            Some(choices(property).join(", ")).filter(|list| !list.is_empty()).map(|list| format!("One of {list}."));
        let range = property.get("maximum").map(|most| format!("From {} to {most}.", property["minimum"]));
        [name.clone(), default, [description(property)].into_iter().chain(choices).chain(range).join(" ")]
    };
    properties(schema).map(parameter).collect()
}

fn plain(kind: &dyn Kind) -> String {
    let about = kind.about();
    let lines = parameters(kind)
        .into_iter()
        .map(|[name, default, help]| format!("  {name}: {default}\n      {help}").trim_end().to_owned() + "\n");
    format!(
        "{}: {}\n  inputs: {}\n  files: {}\n{}",
        about.name,
        about.description,
        inputs(kind),
        about.files,
        lines.format("")
    )
}

fn markdown(kind: &dyn Kind) -> String {
    let about = kind.about();
    let rows = parameters(kind)
        .into_iter()
        .map(|[name, default, help]| format!("| `{name}` | {default} | {help} |\n"))
        .join("");
    let table =
        if rows.is_empty() { rows } else { format!("\n| parameter | default | meaning |\n|---|---|---|\n{rows}") };
    format!(
        "## {}\n\n{}.\n\n- Inputs: {}\n- Files: {}\n{table}",
        about.name,
        about.description,
        inputs(kind),
        about.files
    )
}
