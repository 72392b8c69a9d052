//! `xyexp devices`.

use anyhow::Result;

use super::cards::PluginCards;
use super::print;
use crate::models::Hardware;

pub fn list() -> Result<()> {
    let hardware = Hardware::probe();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let paths = itertools::join(crate::simd::paths().iter().map(|(name, _)| name), ", ");
    let mut text = format!("cpu: usable, {cores} cores, vector paths {paths}\n");
    for (backend, probe) in [("cuda", &hardware.cuda), ("wgpu", &hardware.wgpu)] {
        for gpu in probe.iter().flatten() {
            text += &format!(
                "{}: usable, {}{}\n",
                gpu.device,
                gpu.name,
                if gpu.is_software { " (software: only with --device wgpu)" } else { "" }
            );
        }
        text.extend(probe.as_ref().err().map(|missing| format!("{backend}: not usable: {missing}\n")));
    }
    let cards = PluginCards::probe();
    match (cards.seen(), cards.requested(None)) {
        (Ok(seen), _) => {
            text.extend(seen.iter().map(|card| format!("plugins: {} usable, {}\n", card.device, card.name)))
        }
        (Err(missing), Ok(claimed)) => {
            let claimed = itertools::join(claimed, ", ");
            text += &format!("plugins: {claimed} only on request, going by CUDA_VISIBLE_DEVICES: {missing}\n");
        }
        (Err(missing), Err(_)) => text += &format!("plugins: no GPU: {missing}\n"),
    }
    print(text)
}
