//! `xyexp files`.

use std::fmt::Write;

use anyhow::{Context, Result};
use serde_json::json;

use super::chosen::StageChoice;
use super::print;
use crate::stage::Registry;
use crate::text;

/// Check a stage's files and say where they lie in the cache, for a program that reads them without a copy
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp files limited.yaml generated --where gamma=0 --json")]
pub struct Files {
    #[command(flatten)]
    choice: StageChoice,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

impl Files {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let (store, jobs) = self.choice.open(kinds)?;
        let (mut listing, mut described) = (String::new(), Vec::new());
        for job in jobs {
            let mut files = store.files(&job.record).with_context(|| job.name.clone())?;
            writeln!(listing, "{}", text::printable(&job.name))?;
            for (name, path) in &mut files {
                *path = std::path::absolute(&path)?;
                writeln!(listing, "  {}  {}", text::printable(name), path.display())?;
            }
            if self.json {
                let files = serde_json::to_value(files)?;
                described
                    .push(json!({"stage": self.choice.stage, "axes": job.axes, "key": job.record.key, "files": files}));
            }
        }
        print(if self.json { format!("{}\n", json!({"jobs": described})) } else { listing })
    }
}
