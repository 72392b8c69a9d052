//! How long to wait: for the queue, and for files that another machine has written.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::store::Store;

/// The queue is shared by a whole cluster, so it is asked less and less often.
pub struct Polling<'a> {
    pause: Duration,
    stop: &'a AtomicBool,
}

impl<'a> Polling<'a> {
    pub fn new(stop: &'a AtomicBool) -> Self {
        Self { pause: Duration::from_secs(1), stop }
    }

    /// Sleeps until the next poll is due, and says whether that went undisturbed.
    pub fn pause(&mut self) -> bool {
        let end = Instant::now() + self.pause;
        self.pause = self.pause.mul_f64(1.1).min(Duration::from_secs(30));
        while Instant::now() < end && !self.stop.load(Ordering::Relaxed) {
            std::thread::sleep(Duration::from_millis(50));
        }
        !self.stop.load(Ordering::Relaxed)
    }
}

/// How long a file that another machine has written may stay invisible here.
pub fn patience(store: &Store) -> Duration {
    const NFS: u64 = 0x6969;
    let is_nfs = |disk: rustix::fs::StatFs| u64::try_from(disk.f_type) == Ok(NFS);
    let on_nfs = cfg!(target_os = "linux") && rustix::fs::statfs(store.root()).is_ok_and(is_nfs);
    Duration::from_secs(if on_nfs { 90 } else { 0 })
}
