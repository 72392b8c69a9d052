//! What jobs say of the numbers that they could not give, for the terminal and the page.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Result;
use indexmap::IndexMap;

use crate::text;

const MOST_LINES: usize = 20;
const MOST_BYTES: u64 = 4096;

/// From each job's name and its file of notes: every distinct line once, after the jobs that have it.
pub fn digest(notes: impl IntoIterator<Item = (String, PathBuf)>) -> Result<Vec<String>> {
    let mut jobs_by_line = IndexMap::<String, Vec<String>>::new();
    for (job, path) in notes {
        let mut bytes = Vec::new();
        File::open(path)?.take(MOST_BYTES).read_to_end(&mut bytes)?;
        for line in String::from_utf8_lossy(&bytes).lines().filter(|line| !line.trim().is_empty()) {
            jobs_by_line.entry(line.to_owned()).or_default().push(job.clone());
        }
    }
    let mut lines = Vec::new();
    for (line, jobs) in jobs_by_line.iter().take(MOST_LINES) {
        let others = if jobs.len() > 1 { format!(" and {} more", jobs.len() - 1) } else { String::new() };
        lines.push(text::printable(&format!("{}{others}: {line}", jobs[0])));
    }
    if jobs_by_line.len() > MOST_LINES {
        lines.push(format!("{} more notes are in the jobs' own files", jobs_by_line.len() - MOST_LINES));
    }
    Ok(lines)
}
