//! When a job saves its state, and the file that holds it: a checksum, then the state.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

const USUAL_INTERVAL: Duration = Duration::from_secs(20);
/// However short the interval that is asked for, a job works this long between two saves,
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
/// and this many times as long as the last save took.
const WORK_PER_SAVE: u32 = 2;

pub(super) struct Checkpoints {
    interval: Duration,
    /// When the last save ended, and how long the job may work after it.
    last: Mutex<(Instant, Duration)>,
}

impl Checkpoints {
    pub fn new() -> Self {
        let seconds = std::env::var("XYEXP_CHECKPOINT_SECONDS").ok().and_then(|seconds| seconds.parse().ok());
        let chosen = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        let interval = chosen.unwrap_or(USUAL_INTERVAL).max(SHORTEST_INTERVAL);
        Self { interval, last: Mutex::new((Instant::now(), interval)) }
    }

    pub fn is_due(&self) -> bool {
        let (saved, pause) = *self.last();
        saved.elapsed() >= pause
    }

    /// Replaces the file at `path` in one step, by way of the folder `scratch`.
    pub fn save(&self, state: &impl Serialize, scratch: &Path, path: &Path) -> Result<()> {
        let started = Instant::now();
        let bytes = postcard::to_stdvec(state)?;
        let mut file = tempfile::NamedTempFile::new_in(scratch)?;
        file.write_all(checksum(&bytes).as_bytes())
            .and_then(|()| file.write_all(&bytes))
            .context("cannot write a checkpoint")?;
        file.as_file().sync_data()?;
        file.persist(path)?;
        *self.last() = (Instant::now(), self.interval.max(WORK_PER_SAVE * started.elapsed()));
        Ok(())
    }

    pub fn load<T: DeserializeOwned>(path: &Path) -> Option<T> {
        let stored = fs::read(path).ok()?;
        let (sum, bytes) = stored.split_first_chunk::<{ blake3::OUT_LEN }>()?;
        (checksum(bytes) == *sum).then(|| postcard::from_bytes(bytes).ok())?
    }

    fn last(&self) -> MutexGuard<'_, (Instant, Duration)> {
        self.last.lock().expect("no code panics while it holds the clock")
    }
}

/// Covers the version too, since another one may lay its state out differently.
fn checksum(bytes: &[u8]) -> blake3::Hash {
    blake3::Hasher::new_derive_key(env!("CARGO_PKG_VERSION")).update(bytes).finalize()
}
