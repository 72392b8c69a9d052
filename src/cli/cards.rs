//! The NVIDIA cards that plugins can use. A plugin brings its own CUDA, so they are found without xyexp's.

use std::process::{Command, Stdio};

use itertools::Itertools;

use crate::stage::Device;

pub struct NvidiaCard {
    pub device: Device,
    pub name: String,
}

/// One line of `nvidia-smi -L`: `GPU 0: NVIDIA H100 (UUID: GPU-8d2f...)`, or below that `MIG 1g.10gb Device 0: (UUID: ...)`.
struct ListedCard {
    /// A MIG instance has none.
    number: Option<usize>,
    name: String,
    uuid: String,
}

impl ListedCard {
    fn parse(line: &str) -> Option<Self> {
        let (head, rest) = line.trim().split_once(':')?;
        let (name, uuid) = rest.split_once("(UUID:").unwrap_or((rest, ""));
        let uuid = uuid.trim().trim_end_matches(')').to_owned();
        match head.split_once(' ')? {
            ("GPU", number) => Some(Self { number: Some(number.parse().ok()?), name: name.trim().to_owned(), uuid }),
            ("MIG", _) => Some(Self { number: None, name: head.to_owned(), uuid }),
            _ => None,
        }
    }

    /// Whether an entry of `CUDA_VISIBLE_DEVICES` means it. A UUID may be cut short.
    fn is_meant_by(&self, entry: &str) -> bool {
        entry.parse().map_or_else(|_| self.uuid.starts_with(entry), |number| self.number == Some(number))
    }
}

pub struct PluginCards {
    /// What `nvidia-smi` lists, or why it does not.
    listed: Result<Vec<ListedCard>, String>,
    /// `CUDA_VISIBLE_DEVICES`, if it is set.
    visible: Option<String>,
}

impl PluginCards {
    pub fn probe() -> Self {
        let visible = std::env::var_os("CUDA_VISIBLE_DEVICES").map(|value| value.to_string_lossy().into_owned());
        Self { listed: ask_nvidia_smi(), visible }
    }

    /// The cards that are known to be there, numbered as CUDA numbers them. If there is none, why not.
    pub fn seen(&self) -> Result<Vec<NvidiaCard>, String> {
        let listed = self.listed.as_ref().map_err(String::clone)?;
        let left: Vec<&ListedCard> = match &self.visible {
            None => listed.iter().filter(|card| card.number.is_some()).collect(),
            Some(visible) => {
                let named = entries(visible).map_while(|entry| listed.iter().position(|card| card.is_meant_by(entry)));
                until_repeat(named).into_iter().map(|place| &listed[place]).collect()
            }
        };
        if left.is_empty() {
            return Err(match &self.visible {
                Some(visible) if !listed.is_empty() => format!("CUDA_VISIBLE_DEVICES=`{visible}` leaves no card"),
                _ => "`nvidia-smi -L` lists no card".to_owned(),
            });
        }
        let numbered = left.into_iter().enumerate();
        Ok(numbered.map(|(index, card)| NvidiaCard { device: Device::Cuda(index), name: card.name.clone() }).collect())
    }

    /// The cards that `auto` uses: only those that are known to be there.
    pub fn for_auto(&self) -> Vec<Device> {
        self.seen().unwrap_or_default().iter().map(|card| card.device).collect()
    }

    /// The cards that `cuda` or `cuda:N` stands for.
    ///
    /// Containers and compute nodes may lack `nvidia-smi`, so a user who asks is believed on `CUDA_VISIBLE_DEVICES` alone.
    pub fn requested(&self, index: Option<usize>) -> Result<Vec<Device>, String> {
        let claimed = self.visible.as_deref().map_or(0, |visible| until_repeat(entries(visible)).len());
        let count = if self.listed.is_err() && claimed > 0 { claimed } else { self.seen()?.len() };
        let all = (0..count).map(Device::Cuda).collect_vec();
        match index.map(Device::Cuda) {
            None => Ok(all),
            Some(device) if all.contains(&device) => Ok(vec![device]),
            Some(device) => Err(format!("there is no {device}, only {}", all.iter().join(", "))),
        }
    }
}

/// The entries of `CUDA_VISIBLE_DEVICES`. Like CUDA, this stops at one that names no card, such as `-1`.
fn entries(visible: &str) -> impl Iterator<Item = &str> {
    let names_card =
        |entry: &&str| entry.parse::<usize>().is_ok() || entry.starts_with("GPU-") || entry.starts_with("MIG-");
    visible.split(',').map(str::trim).take_while(names_card)
}

/// A card that is named twice must not get two jobs.
fn until_repeat<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for item in items {
        if distinct.contains(&item) {
            break;
        }
        distinct.push(item);
    }
    distinct
}

fn ask_nvidia_smi() -> Result<Vec<ListedCard>, String> {
    let answer = Command::new("nvidia-smi").arg("-L").stdin(Stdio::null()).output();
    let answer = answer.map_err(|error| format!("`nvidia-smi` cannot be started: {error}"))?;
    if !answer.status.success() {
        let said = String::from_utf8_lossy(if answer.stdout.is_empty() { &answer.stderr } else { &answer.stdout });
        return Err(format!("`nvidia-smi -L` failed ({}): {}", answer.status, said.lines().next().unwrap_or_default()));
    }
    Ok(String::from_utf8_lossy(&answer.stdout).lines().filter_map(ListedCard::parse).collect())
}
