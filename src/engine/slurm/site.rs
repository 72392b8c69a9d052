//! What is particular to one cluster. It lives in `slurm.yaml`, outside every key.

use std::num::NonZeroUsize;
use std::path::Path;

use serde::Deserialize;

use crate::source::{Fault, Invalid, Source};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Site {
    pub(super) partition: Option<serde_json::Value>,
    pub(super) account: Option<serde_json::Value>,
    /// Further sbatch options for every job.
    pub(super) options: Vec<String>,
    /// The sbatch options of a job that needs a GPU, in place of `--gres=gpu:1`.
    pub(super) gpu_options: Option<Vec<String>>,
    /// Shell lines that run first, such as `module load`.
    pub(super) setup: Vec<String>,
    /// The most tasks of one submission that run at once.
    pub(super) max_running: Option<NonZeroUsize>,
    /// The most tasks in one array; more jobs than this are packed.
    pub(super) max_tasks: Option<NonZeroUsize>,
}

impl Site {
    /// Reads the file that was named, or else the project's `slurm.yaml` if there is one.
    pub fn read(named: Option<&Path>, project: &Path) -> Result<Self, Invalid> {
        let usual = project.join("slurm.yaml");
        let Some(path) = named.or(usual.exists().then_some(&usual)) else { return Ok(Self::default()) };
        let source = Source::read(path)?;
        let advice = "it may have `partition`, `account`, `max_running`, `max_tasks`, and the lists `options`, `gpu_options` and `setup`";
        let site: Self = source.parse_as::<Option<Self>>(advice)?.unwrap_or_default();
        for (key, options) in
            [("options", &site.options[..]), ("gpu_options", site.gpu_options.as_deref().unwrap_or_default())]
        {
            if let Some(wrong) = options.iter().find(|option| !option.starts_with('-') || option.contains('\n')) {
                return Err(source.locate(Fault::at(
                    &[key],
                    format!("`{wrong}` is not an sbatch option"),
                    "write each as --name=value",
                )));
            }
        }
        Ok(site)
    }
}
