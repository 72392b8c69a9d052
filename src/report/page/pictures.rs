//! The pictures that a job has drawn itself.

use std::fs;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::report::PAGE;
use crate::report::section::{Picture, Section};
use crate::report::study::Study;
use crate::stage::job_name;

const PDF: &str = "application/pdf";

/// Of all pictures together.
const MOST_BYTES: u64 = 6 << 20;
const MOST_PICTURES: usize = 48;

fn media_type(file: &str) -> Option<&'static str> {
    match file.rsplit_once('.')?.1.to_lowercase().as_str() {
        "svg" => Some("image/svg+xml"),
        "png" => Some("image/png"),
        "jpg" | "jpeg" => Some("image/jpeg"),
        "pdf" => Some(PDF),
        _ => None,
    }
}

pub fn is_picture(file: &str) -> bool {
    media_type(file).is_some()
}

pub fn section(study: &Study) -> Result<Section> {
    let mut section = Section::new("Pictures from the jobs", "");
    let (mut room, mut left_out) = (MOST_BYTES, 0);
    for job in study.results.values().flatten().filter(|job| !job.files.contains_key(PAGE)) {
        for (file, path) in &job.files {
            let Some(media_type) = media_type(file) else { continue };
            let bytes = fs::metadata(path)?.len();
            if bytes > room || section.pictures.len() == MOST_PICTURES {
                left_out += 1;
                continue;
            }
            room -= bytes;
            let address = format!("data:{media_type};base64,{}", BASE64_STANDARD.encode(fs::read(path)?));
            let job = job_name(&job.stage, &job.axes);
            section.pictures.push(Picture { job, file: file.clone(), address, is_image: media_type != PDF });
        }
    }
    if left_out > 0 {
        section.notes.push(format!("{left_out} more would make the page too large. All are in their stages' folders."));
    }
    Ok(section)
}
