//! `summary.json` as any program may have written it.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use super::SUMMARY;

/// Each name with its value, if that is finite. A job without the file has no numbers.
pub fn read(path: &Path) -> Result<IndexMap<String, Option<f64>>> {
    let Ok(bytes) = fs::read(path) else { return Ok(IndexMap::new()) };
    serde_json::from_slice(&with_null_for_non_numbers(&bytes))
        .with_context(|| format!("{SUMMARY} must be a flat map from name to number"))
}

/// JSON has no word for a number that is not finite. Python's and C's become `null`, except inside a name.
fn with_null_for_non_numbers(mut rest: &[u8]) -> Vec<u8> {
    const WORDS: [&[u8]; 7] = [b"NaN", b"Infinity", b"-Infinity", b"nan", b"-nan", b"inf", b"-inf"];
    let (mut json, mut in_string) = (Vec::new(), false);
    while let Some(&byte) = rest.first() {
        if !in_string && let Some(word) = WORDS.iter().find(|word| rest.starts_with(word)) {
            json.extend(b"null");
            rest = &rest[word.len()..];
            continue;
        }
        in_string ^= byte == b'"';
        // An escaped quote does not end its string.
        let length = if byte == b'\\' { rest.len().min(2) } else { 1 };
        json.extend(&rest[..length]);
        rest = &rest[length..];
    }
    json
}
