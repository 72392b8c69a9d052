//! One call of sbatch, and what its answer means.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::cluster::{Cluster, output};
use super::queue::ArrayId;
use crate::text;

/// A limit that sbatch can name when it refuses an array.
#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    /// On how many jobs the user may have in the queue. Each task of an array counts.
    OwnJobs,
    /// On how many a whole account or QOS may have there.
    SharedJobs,
    /// On the time that one task may ask for.
    Time,
}

/// sbatch exits with the same status for every refusal, so only these words tell them apart.
const LIMITS: [(&str, Limit); 8] = [
    ("AssocMaxSubmitJobLimit", Limit::OwnJobs),
    ("QOSMaxSubmitJobPerUserLimit", Limit::OwnJobs),
    ("AssocGrpSubmitJobsLimit", Limit::SharedJobs),
    ("QOSGrpSubmitJobsLimit", Limit::SharedJobs),
    ("MaxSubmitJobsPerAccount", Limit::SharedJobs),
    ("AssocMaxWallDurationPerJobLimit", Limit::Time),
    ("QOSMaxWallDurationPerJobLimit", Limit::Time),
    ("Requested time limit is invalid", Limit::Time),
];

pub enum Answer {
    Accepted(ArrayId),
    /// The array is certainly not in the queue. After any other failure, it may be.
    Refused(Refusal),
}

pub struct Refusal {
    pub limit: Limit,
    /// Slurm's words for the limit.
    pub words: &'static str,
}

pub struct Call {
    /// The submission's folder.
    pub folder: PathBuf,
    /// The array's name.
    pub name: String,
    pub script: String,
    /// The variables that sbatch must not see.
    pub unset: Vec<String>,
    pub waits_for: Vec<ArrayId>,
    /// The cluster that the array goes to, unless sbatch answers with another.
    pub cluster: Cluster,
}

impl Call {
    fn script_path(&self) -> PathBuf {
        self.folder.join(format!("{}.sh", self.name))
    }

    /// What sbatch is told besides the script: paths, and the arrays to wait for.
    fn arguments(&self) -> Vec<String> {
        let folder = self.folder.display().to_string();
        let mut arguments =
            vec![format!("--chdir={folder}"), format!("--output={}/{}_%a.log", folder.replace('%', "%%"), self.name)];
        if !self.waits_for.is_empty() {
            // `afterany` never leaves a task waiting for ever. One whose input failed finds that out, and skips.
            let numbers = self.waits_for.iter().map(|array| &array.number).join(":");
            arguments.push(format!("--dependency=afterany:{numbers}"));
        }
        arguments.push(self.script_path().display().to_string());
        arguments
    }

    /// The command as a comment, and the script.
    pub fn show(&self) -> Result<String> {
        let mut words = Vec::new();
        if !self.unset.is_empty() {
            words.push("env".to_owned());
            words.extend(self.unset.iter().flat_map(|variable| ["-u".to_owned(), variable.clone()]));
        }
        words.push("sbatch".to_owned());
        words.extend(self.arguments());
        let command = shlex::try_join(words.iter().map(String::as_str))?;
        Ok(format!("# {}\n{}\n", text::printable(&command), self.script))
    }

    pub fn send(&self) -> Result<Answer> {
        fs::write(self.script_path(), &self.script)?;
        let mut sbatch = Command::new("sbatch");
        for variable in &self.unset {
            sbatch.env_remove(variable);
        }
        match output(sbatch.arg("--parsable").args(self.arguments())) {
            Ok(printed) => self.read_id(&printed).map(Answer::Accepted),
            Err(error) => match LIMITS.iter().find(|(words, _)| error.to_string().contains(words)) {
                Some(&(words, limit)) => Ok(Answer::Refused(Refusal { limit, words })),
                None => Err(error),
            },
        }
    }

    /// Reads `number` or `number;cluster`, among whatever a site's wrapper prints around it.
    fn read_id(&self, printed: &str) -> Result<ArrayId> {
        let read_line = |line: &str| {
            let (number, cluster) = match line.trim().split_once(';') {
                Some((number, name)) => (number, Cluster::Named(name.to_owned())),
                None => (line.trim(), self.cluster.clone()),
            };
            number.parse::<u64>().is_ok().then(|| ArrayId { cluster, number: number.to_owned() })
        };
        let id = printed.lines().rev().find_map(read_line);
        id.with_context(|| format!("sbatch answered `{}`, not a job number", printed.trim()))
    }
}
