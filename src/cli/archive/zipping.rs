//! A folder as a zip file.

use std::fs::File;
use std::io::{self, BufWriter};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};
use npyz::zip::write::FileOptions;
use npyz::zip::{ZipArchive, ZipWriter};

use crate::formats::files::files_under;
use crate::stage::Interrupted;

/// The comment by which an archive is known, so that no other file is ever replaced by one.
const MARK: &str = "An archive of xyexp";
/// Below zip's 4 GiB by more than compression can add.
const LARGEST_PLAIN_ENTRY: u64 = 4_000_000_000;

pub fn is_archive(path: &Path) -> bool {
    File::open(path).is_ok_and(|file| ZipArchive::new(file).is_ok_and(|zip| zip.comment() == MARK.as_bytes()))
}

pub fn write(root: &Path, to: &Path, stop: &AtomicBool) -> Result<()> {
    let mut zip = ZipWriter::new(BufWriter::new(File::create(to)?));
    zip.set_comment(MARK);
    for (name, path) in files_under(root)? {
        ensure!(!stop.load(Ordering::Relaxed), Interrupted);
        let mut file = File::open(path)?;
        let data = file.metadata()?;
        // Most bytes are angles, which no level shrinks by much.
        let options = FileOptions::default()
            .compression_level(Some(1))
            .unix_permissions(data.permissions().mode())
            .large_file(data.len() > LARGEST_PLAIN_ENTRY);
        zip.start_file(name, options)?;
        io::copy(&mut file, &mut zip)?;
    }
    Ok(zip.finish()?.into_inner()?.sync_all()?)
}
