//! A job's progress, counted from many threads.

use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use crate::stage::Job;

/// Counts finished samples toward a job's progress, and gives way when the job is told to stop.
pub struct Counter<'a> {
    job: &'a Job<'a>,
    done: AtomicUsize,
    total: usize,
}

impl<'a> Counter<'a> {
    pub fn new(job: &'a Job<'a>, total: usize) -> Self {
        Self { job, done: AtomicUsize::new(0), total }
    }

    /// For work beside that which the job's bar shows.
    pub fn unseen(job: &'a Job<'a>) -> Self {
        Self::new(job, 0)
    }

    pub fn add(&self, count: usize) -> Result<()> {
        if self.total > 0 {
            self.job.progress(self.done.fetch_add(count, Ordering::Relaxed) + count, self.total);
        }
        self.continue_or_stop()
    }

    pub fn continue_or_stop(&self) -> Result<()> {
        self.job.continue_or_stop()
    }
}
