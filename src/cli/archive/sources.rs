//! What an archive takes of the project besides results: the file, the plugins that it names, and its imports.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::Value;

use crate::cli::recording::Invocation;
use crate::formats::files::{copy_out, files_under, path_under};
use crate::source::Invalid;
use crate::stage::Outside;
use crate::stages::code_of_plugins;

/// Copies them into the new project folder `root`, where the experiment's own file is `file`.
pub fn copy(invocation: &Invocation, root: &Path, file: &str, allows_hidden: bool) -> Result<()> {
    let file = root.join(file);
    fs::create_dir_all(file.parent().unwrap_or(root))?;
    fs::write(file, invocation.source.text())?;
    for (place, original) in needed(invocation)? {
        for (name, path) in files_under(&original)? {
            if !allows_hidden && may_be_private(&name) {
                bail!(Invalid::new(
                    format!("the hidden file {} is part of its plugin, and would be published", path.display()),
                    "move it out of the plugin's folder and run again, or add --with-hidden-files"
                ));
            }
            copy_out(&path, &path_under(&root.join(&place), &name))?;
        }
    }
    Ok(())
}

/// Passwords and tokens are kept in files such as `.env`, which their owner does not see in the folder.
fn may_be_private(name: &str) -> bool {
    const HARMLESS: [&str; 5] = [".gitignore", ".gitattributes", ".gitkeep", ".editorconfig", ".python-version"];
    name.split('/').any(|step| step.starts_with('.') && !HARMLESS.contains(&step))
}

/// Each file or folder, by its place in the archive. A plugin that the file does not name stays private.
fn needed(invocation: &Invocation) -> Result<BTreeMap<PathBuf, PathBuf>> {
    let experiment = invocation.experiment;
    let mut needed = BTreeMap::new();
    for job in experiment.jobs.iter() {
        for (name, read) in &job.outlook.outside {
            // An entry is named after the parameter that holds its path, or else is named by that path.
            let written = job.params.get(name).and_then(Value::as_str).unwrap_or(name);
            needed.insert(Outside::place_in_archive(Path::new(written)), read.path.clone());
        }
    }
    // The file does not load without a plugin that it names, even where overrides leave that plugin no job.
    let (document, mut words) = (invocation.source.parse()?, BTreeSet::new());
    collect_text(&document, &mut words);
    for place in code_of_plugins(&experiment.project, |name| words.contains(name)) {
        needed.insert(place.clone(), experiment.project.join(place));
    }
    Ok(needed)
}

fn collect_text<'a>(value: &'a Value, words: &mut BTreeSet<&'a str>) {
    match value {
        Value::String(text) => _ = words.insert(text),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, words)),
        Value::Object(map) => map.values().for_each(|item| collect_text(item, words)),
        _ => {}
    }
}
