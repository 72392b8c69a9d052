//! What a stage asks of the machine. None of it is in a key.

use std::time::Duration;

use serde_json::Value;

use crate::stage::{DeviceChoice, Problem};
use crate::text;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Resources {
    pub cpus: Option<usize>,
    /// In bytes.
    pub memory: Option<u64>,
    pub device: DeviceChoice,
    pub time: Option<Duration>,
}

impl Resources {
    pub(super) fn read(value: &Value) -> Result<Self, Problem> {
        let mut resources = Self::default();
        if !value.is_object() && !value.is_null() {
            return Err(Problem::new(
                "resources",
                "`resources` must be a map",
                "write, for example, {cpus: 4, memory: 2G}",
            ));
        }
        for (key, value) in value.as_object().into_iter().flatten() {
            let (field, written) = (format!("resources.{key}"), text::label(value));
            let wrong = |advice: &str| Problem::new(&field, format!("`{key}` cannot be `{written}`"), advice);
            match key.as_str() {
                "cpus" => {
                    let cpus = written.parse().ok().filter(|cpus| (1..=4096).contains(cpus));
                    resources.cpus = Some(cpus.ok_or_else(|| wrong("give a whole number from 1 to 4096"))?);
                }
                "memory" => {
                    resources.memory = Some(
                        bytes(&written).ok_or_else(|| wrong("give an amount with its unit, such as 500M or 4GiB"))?,
                    )
                }
                "time" => {
                    resources.time =
                        Some(duration(&written).ok_or_else(|| wrong("give a time such as 30min, 2h or 01:30:00"))?)
                }
                "device" => resources.device = written.parse().map_err(|advice: String| wrong(&advice))?,
                _ => {
                    return Err(Problem::new(
                        &field,
                        format!("unknown resource `{key}`"),
                        text::suggest(key, ["cpus", "memory", "device", "time"]),
                    ));
                }
            }
        }
        Ok(resources)
    }
}

/// A bare number is refused: Slurm would take it for megabytes and most other tools for bytes.
fn bytes(written: &str) -> Option<u64> {
    written
        .parse::<bytesize::ByteSize>()
        .ok()
        .map(|size| size.0)
        .filter(|&bytes| bytes > 0 && text::number(written).is_none())
}

/// `2h 30min`, or Slurm's `[days-]hours:minutes:seconds`.
fn duration(written: &str) -> Option<Duration> {
    let (days, clock) = written.split_once('-').unwrap_or(("0", written));
    let spelled = match clock.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => format!("{days}d {hours}h {minutes}min {seconds}s"),
        _ => written.to_owned(),
    };
    humantime::parse_duration(&spelled).ok().filter(|time| !time.is_zero())
}
