//! Keeps `gc` apart from the moments in which a run finds or stores results.
//!
//! Each side leaves its mark and only then looks for the other's, so at least one sees the other.
//! It is `gc` that steps back, so holds may nest. Marks are empty, so `gc` works on a full disk.

use std::fs;
use std::io;
use std::path::Path;

use super::lock::pause;
use super::mark::{Mark, SeenMark, Standing};
use super::{COLLECTING, Store, USING, unless_missing};

impl Store {
    /// Keeps `gc` out for as long as the mark is held. There is none in a store that cannot be written.
    pub fn hold_off_gc(&self) -> Option<Mark> {
        let mark = Mark::leave_in(&self.root.join(USING)).ok()?;
        while live_marks(&self.root.join(COLLECTING)).is_ok_and(|marks| !marks.is_empty()) {
            pause();
        }
        Some(mark)
    }

    /// Waits until no other process finds, stores or deletes results, and keeps it so while the mark stands.
    pub(super) fn shut_others_out(&self) -> io::Result<Mark> {
        let (using, collecting) = (self.root.join(USING), self.root.join(COLLECTING));
        loop {
            let own = Mark::leave_in(&collecting)?;
            if live_marks(&using)?.is_empty() && live_marks(&collecting)?.iter().all(|mark| own.is(mark)) {
                return Ok(own);
            }
            drop(own);
            pause();
        }
    }
}

/// The live marks in a folder. The others are removed, which tells an owner that was only suspended.
fn live_marks(folder: &Path) -> io::Result<Vec<SeenMark>> {
    let mut live = Vec::new();
    for mark in SeenMark::all_in(folder)? {
        match mark.standing {
            Standing::Live => live.push(mark),
            Standing::Silent | Standing::Dead => unless_missing(fs::remove_file(&mark.path))?,
        }
    }
    Ok(live)
}
