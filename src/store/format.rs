//! The file `FORMAT`, which keeps a version of xyexp out of a store that it would misread.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::Store;

const FILE: &str = "FORMAT";
const OPENING: &str = "xyexp store ";

/// Format 2 only adds files to format 1. It has its own number because the `gc` of format 1 would
/// delete the results of named runs, and because its runs do not see the claims of format 2.
const CURRENT: u64 = 2;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Format {
    Current,
    /// Format 1, or no store at all.
    Earlier,
    /// The file names no format. Nothing is read differently for it, so it can be written anew.
    Damaged,
}

impl Format {
    /// Fails for a later format.
    pub(super) fn of(root: &Path) -> Result<Self> {
        let path = root.join(FILE);
        let bytes = match fs::read(&path) {
            Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
                return Ok(Self::Earlier);
            }
            bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
        };
        let text = String::from_utf8_lossy(&bytes);
        match text.trim().strip_prefix(OPENING).and_then(|number| number.parse::<u64>().ok()) {
            Some(CURRENT) => Ok(Self::Current),
            Some(1) => Ok(Self::Earlier),
            Some(0) | None => Ok(Self::Damaged),
            Some(later) => bail!(
                "the cache {} is in format {later}, but this xyexp reads only up to {CURRENT}; upgrade xyexp",
                root.display()
            ),
        }
    }
}

impl Store {
    /// Whether `FORMAT` was damaged when the store was opened. [`Store::create`] has mended it.
    pub fn found_format_damaged(&self) -> bool {
        self.format == Format::Damaged
    }

    /// It is not synced: what a power cut could leave of it is mended.
    pub(super) fn write_format(&self) -> Result<()> {
        self.temporary_file(format!("{OPENING}{CURRENT}\n").as_bytes(), false)?.persist(self.root.join(FILE))?;
        Ok(())
    }
}
