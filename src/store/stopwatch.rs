//! The time that a job has taken, over all attempts whose work it kept.
//!
//! A killed attempt cannot say how far it came. So each one notes its start in the job's folder,
//! and counts from the time of that note to the time of its last checkpoint.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::{Claim, remove_whatever, sealed};
use crate::stage::RESUMED;

const NOTE: &str = "attempts";

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    pub seconds: f64,
    pub core_seconds: f64,
}

/// How to tell that an attempt went on from the checkpoint that it found.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Resumption {
    /// It says so in its log, and otherwise has started again.
    Logged,
    /// It is another program, whose checkpoint only it can judge.
    Assumed,
}

#[derive(Default, Serialize, Deserialize)]
struct Note {
    /// The time behind the checkpoint that was there when this was written.
    earlier: Spent,
    /// The attempt that began then, unless it has been counted.
    attempt: Option<Attempt>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Attempt {
    cpus: usize,
    resumption: Resumption,
    /// The length of the log when it began.
    log_start: u64,
}

/// Times one attempt at a claimed job.
pub struct Stopwatch<'a> {
    claim: &'a Claim<'a>,
    earlier: Spent,
    attempt: Attempt,
    started: Instant,
}

impl<'a> Stopwatch<'a> {
    pub fn start(claim: &'a Claim<'a>, cpus: usize, resumption: Resumption) -> Result<Self> {
        let log_start = fs::metadata(claim.store.log_path(claim.key))?.len();
        let (earlier, attempt) =
            (claim.spent_on_checkpoint().unwrap_or_default(), Attempt { cpus, resumption, log_start });
        claim.write_note(&Note { earlier, attempt: Some(attempt) })?;
        Ok(Self { claim, earlier, attempt, started: Instant::now() })
    }

    /// The time behind the finished result.
    pub fn finish(self) -> Spent {
        self.claim.sum(self.earlier, self.attempt, self.started.elapsed())
    }

    /// Counts an attempt that has stopped, so that its time also survives a copy that resets the files' times.
    pub fn stop(self) {
        if let Some(earlier) = self.claim.spent_on_checkpoint() {
            let _ = self.claim.write_note(&Note { earlier, attempt: None });
        }
    }
}

impl Claim<'_> {
    fn note_path(&self) -> PathBuf {
        self.folder.join(NOTE)
    }

    fn write_note(&self, note: &Note) -> Result<()> {
        let (path, bytes) = (self.note_path(), sealed::encode(note)?);
        if !path.is_file() {
            remove_whatever(&path)?;
            return Ok(fs::write(path, bytes)?);
        }
        self.store.temporary_file(&bytes, false)?.persist(path)?;
        Ok(())
    }

    /// `None` without a checkpoint, or if the note is damaged: that costs the count, never the work.
    fn spent_on_checkpoint(&self) -> Option<Spent> {
        let saved = self.checkpoint_time()?;
        let Note { earlier, attempt } = sealed::decode(&fs::read(self.note_path()).ok()?)?;
        let began = fs::metadata(self.note_path()).ok()?.modified().ok()?;
        Some(match (attempt, saved.duration_since(began)) {
            (Some(attempt), Ok(worked)) if !worked.is_zero() => self.sum(earlier, attempt, worked),
            _ => earlier,
        })
    }

    /// When the checkpoint was last written, be it a file or a folder of them.
    fn checkpoint_time(&self) -> Option<SystemTime> {
        let files = WalkDir::new(self.checkpoint()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        files.filter_map(|file| file.metadata().ok()?.modified().ok()).max()
    }

    fn sum(&self, earlier: Spent, attempt: Attempt, worked: Duration) -> Spent {
        let kept = if earlier.seconds > 0.0 && self.has_resumed(attempt) { earlier } else { Spent::default() };
        let seconds = worked.as_micros() as f64 / 1e6;
        Spent { seconds: kept.seconds + seconds, core_seconds: kept.core_seconds + seconds * attempt.cpus as f64 }
    }

    fn has_resumed(&self, attempt: Attempt) -> bool {
        let logged = || -> std::io::Result<bool> {
            let mut log = File::open(self.store.log_path(self.key))?;
            log.seek(SeekFrom::Start(attempt.log_start))?;
            let mut lines = BufReader::new(log).split(b'\n').map_while(Result::ok);
            Ok(lines.any(|line| String::from_utf8_lossy(&line).contains(RESUMED)))
        };
        match attempt.resumption {
            Resumption::Logged => logged().unwrap_or(true),
            Resumption::Assumed => true,
        }
    }
}
