//! What a plugin in Python is given: the interpreter that the user chose, and the package `xyexp`.
//!
//! Neither is in any key, just as the built-in kinds' compiler is not.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use npyz::zip::write::FileOptions;
use npyz::zip::{CompressionMethod, ZipWriter};

const CHOICE: &str = "XYEXP_PYTHON";

/// The binary carries the package, so that `import xyexp` works in any environment and always fits this version.
const PACKAGE: [(&str, &str); 6] = [
    ("__init__.py", include_str!("../../../python/xyexp/__init__.py")),
    ("_command.py", include_str!("../../../python/xyexp/_command.py")),
    ("_configurations.py", include_str!("../../../python/xyexp/_configurations.py")),
    ("_frames.py", include_str!("../../../python/xyexp/_frames.py")),
    ("_job.py", include_str!("../../../python/xyexp/_job.py")),
    ("_study.py", include_str!("../../../python/xyexp/_study.py")),
];

/// Prints `NAME-VERSION` for Python and for each installed library, the one that an import finds first.
///
/// It reads the names of the folders only: `importlib.metadata` takes longer than a small plugin does.
const LIST_LIBRARIES: &str = "import os, sys
print('python-%d.%d.%d' % sys.version_info[:3])
for folder in filter(os.path.isdir, sys.path):
    for name, ending in map(os.path.splitext, os.listdir(folder)):
        if ending in ('.dist-info', '.egg-info'): print(name)";

/// Writes it as a zip, from which Python imports as from a folder. One file costs a job less than many.
pub fn write_package(path: &Path) -> Result<()> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in PACKAGE {
        zip.start_file(format!("xyexp/{name}"), FileOptions::default().compression_method(CompressionMethod::Stored))?;
        zip.write_all(text.as_bytes())?;
    }
    Ok(fs::write(path, zip.finish()?.into_inner())?)
}

/// The Python of one plugin.
pub struct Python {
    /// None stands for the one on PATH.
    chosen: Option<PathBuf>,
}

impl Python {
    /// What `XYEXP_PYTHON_NAME` or else `XYEXP_PYTHON` names: an interpreter, or the folder of an environment.
    pub fn of_plugin(name: &str) -> Result<Self> {
        let own = format!("{CHOICE}_{}", name.to_uppercase().replace(|letter: char| !letter.is_alphanumeric(), "_"));
        for variable in [own.as_str(), CHOICE] {
            let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) else { continue };
            // Links stay unresolved, since a virtual environment's interpreter is a link out of it.
            let path = std::path::absolute(&value)?;
            let folders = env::var_os("PATH").unwrap_or_default();
            let on_path = env::split_paths(&folders).map(|folder| folder.join(&value)).find(|file| file.is_file());
            let interpreter = match on_path {
                _ if path.is_dir() => path.join("bin/python3"),
                Some(file) if !path.exists() => std::path::absolute(file)?,
                _ => path,
            };
            ensure!(
                interpreter.is_file(),
                "there is no {}; {variable} must be a Python interpreter or environment",
                interpreter.display()
            );
            return Ok(Self { chosen: Some(interpreter) });
        }
        Ok(Self { chosen: None })
    }

    /// A command that starts `program`. Scripts and shells that call Python themselves find the chosen one first.
    pub fn command(&self, program: OsString) -> Result<Command> {
        let Some(chosen) = &self.chosen else { return Ok(Command::new(program)) };
        let inherited = env::var_os("PATH").unwrap_or_default();
        let folders = chosen.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&inherited));
        let is_python = program == "python3" || program == "python";
        let mut command = Command::new(if is_python { chosen.as_os_str() } else { &program });
        command.env("PATH", env::join_paths(folders).with_context(|| format!("PATH cannot hold {CHOICE}"))?);
        Ok(command)
    }

    /// The versions of the Python that `plugin` starts and of its libraries; none if it starts no Python.
    pub fn libraries(&self, plugin: &Command) -> Result<BTreeMap<String, String>> {
        let program = Path::new(plugin.get_program());
        let interpreter = if program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python")) {
            program
        } else if program.extension().is_some_and(|ending| ending == "py") {
            Path::new("python3")
        } else {
            return Ok(BTreeMap::new());
        };
        let listed = self.command(interpreter.into())?.args(["-c", LIST_LIBRARIES]).stdin(Stdio::null()).output()?;
        let mut versions = BTreeMap::new();
        for line in String::from_utf8_lossy(&listed.stdout).lines() {
            let mut parts = line.split('-');
            if let (Some(name), Some(version)) = (parts.next(), parts.next()) {
                versions.entry(name.to_lowercase()).or_insert_with(|| version.to_owned());
            }
        }
        Ok(versions)
    }
}
