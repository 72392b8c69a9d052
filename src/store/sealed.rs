//! A value as two lines of JSON: the value, then the hash of that line. Damage never passes for content.

use serde::Serialize;
use serde::de::DeserializeOwned;

pub(super) fn encode(value: &impl Serialize) -> serde_json::Result<Vec<u8>> {
    let line = serde_json::to_string(value)?;
    Ok(format!("{line}\n\"{}\"\n", blake3::hash(line.as_bytes())).into_bytes())
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    let (line, checksum) = str::from_utf8(bytes).ok()?.split_once('\n')?;
    let checksum: blake3::Hash = checksum.trim().trim_matches('"').parse().ok()?;
    if checksum != blake3::hash(line.trim_end().as_bytes()) {
        return None;
    }
    serde_json::from_str(line).ok()
}
