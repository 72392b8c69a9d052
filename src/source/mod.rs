//! A YAML file's text, and errors that point into it.

mod decimal_commas;
pub mod yaml;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::stage::Problem;

const LARGEST_FILE: u64 = 4 << 20;

/// The file or the command line is wrong, and nothing has run.
#[derive(Debug, thiserror::Error)]
#[error("{cause}\n  help: {advice}")]
pub struct Invalid {
    cause: String,
    advice: String,
}

impl Invalid {
    pub fn new(cause: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { cause: cause.into(), advice: advice.into() }
    }
}

/// Something wrong at a path of keys, before its line is looked up.
#[derive(Debug)]
pub struct Fault {
    pub path: Vec<String>,
    /// Where the value was defined, when it came through a reference.
    pub origin: Vec<String>,
    pub cause: String,
    advice: String,
}

impl Fault {
    pub fn at(path: &[&str], cause: impl Into<String>, advice: impl Into<String>) -> Self {
        let path = path.iter().map(|&step| step.to_owned()).collect();
        Self { path, origin: Vec::new(), cause: cause.into(), advice: advice.into() }
    }

    /// A problem with the stage `name`.
    pub fn in_stage(name: &str, problem: Problem) -> Self {
        let mut path = vec!["stages", name];
        path.extend(problem.field.split('.').filter(|step| !step.is_empty()));
        Self::at(&path, format!("stage `{name}`: {}", problem.cause), problem.advice)
    }
}

/// The text of a YAML file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Source {
    pub path: PathBuf,
    text: String,
}

impl Source {
    /// A text that was read from `path` earlier.
    pub fn recorded(path: PathBuf, text: String) -> Self {
        Self { path, text }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn read(path: &Path) -> Result<Self, Invalid> {
        let fail = |cause: String, advice| Invalid::new(format!("cannot read {}: {cause}", path.display()), advice);
        let file = File::open(path).map_err(|error| fail(error.to_string(), "check the path"))?;
        let mut text = String::new();
        crate::text::decoded(file.take(LARGEST_FILE + 4))
            .read_to_string(&mut text)
            .map_err(|error| fail(error.to_string(), "it must be a text file, saved as UTF-8"))?;
        if text.len() as u64 > LARGEST_FILE {
            return Err(fail("it is larger than the limit of 4 MiB".to_owned(), "write long lists as ranges or axes"));
        }
        Ok(Self { path: path.to_owned(), text })
    }

    pub fn parse(&self) -> Result<Value, Invalid> {
        yaml::parse(&self.text).map_err(|error| self.at_line(error.line, &error.cause, error.advice))
    }

    /// The file as a `T`. A value of the wrong shape gets its line and this advice.
    pub fn parse_as<T: DeserializeOwned>(&self, advice: &str) -> Result<T, Invalid> {
        serde_path_to_error::deserialize(self.parse()?).map_err(|error| {
            let path = error.path().to_string();
            self.locate(Fault::at(&path.split(['.', '[']).collect::<Vec<_>>(), error.to_string(), advice))
        })
    }

    pub fn locate(&self, fault: Fault) -> Invalid {
        let line = yaml::line_of(&self.text, &fault.path);
        let mut invalid = self.at_line(line, &fault.cause, &fault.advice);
        if !fault.origin.is_empty() {
            invalid.cause += &self.quote(yaml::line_of(&self.text, &fault.origin));
        }
        invalid
    }

    fn at_line(&self, line: usize, cause: &str, advice: &str) -> Invalid {
        Invalid::new(format!("{}:{line}: {cause}{}", self.path.display(), self.quote(line)), advice)
    }

    fn quote(&self, line: usize) -> String {
        let text = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        format!("\n  line {line} | {}", &text[..text.floor_char_boundary(200)].trim_end())
    }
}
