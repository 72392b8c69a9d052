//! Which sites a layer's windows show, as tables that stay on the card.
//!
//! They hold all that stretching, padding and striding mean, so that no kernel knows of these.

use std::any::TypeId;
use std::collections::HashMap;
use std::sync::{LazyLock, Mutex};

use burn::cubecl::server::Handle;
use burn::tensor::backend::{Device, DeviceId};
use burn_cubecl::CubeRuntime;
use burn_cubecl::tensor::CubeTensor;
use itertools::iproduct;

use crate::models::gpu::card::Accelerator;
use crate::models::stack::{Layer, Padding};

/// Stands in a table where there is no site.
pub const NO_SITE: u32 = u32::MAX;

/// A tap is a place in the kernel.
#[derive(Clone)]
pub struct Wiring<Table> {
    /// For each output site and tap: the input site that it shows, and the noise site.
    pub sources: Table,
    /// For each input site and tap: the output sites that read it there.
    pub readers: Table,
    /// The room for each list of readers. It is above one where the layer stretches its input.
    pub repeats: usize,
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    runtime: TypeId,
    device: DeviceId,
    from: usize,
    size: usize,
    kernel: usize,
    stride: usize,
    padding: Padding,
}

fn tables(layer: &Layer, from: usize) -> Wiring<Vec<u32>> {
    let (inputs, noises) = (layer.sources(from, 0), layer.sources(layer.size, 0));
    let (side, taps) = (layer.gives().size, layer.kernel.pow(2));
    let (mut sources, mut readers) = (Vec::new(), vec![Vec::new(); from * from * taps]);
    for (row, column, down, right) in iproduct!(0..side, 0..side, 0..layer.kernel, 0..layer.kernel) {
        let site_in = |lines: &[Option<usize>], size: usize| {
            Some(lines[row * layer.stride + down]? * size + lines[column * layer.stride + right]?)
        };
        let shown = [site_in(&inputs, from), site_in(&noises, layer.size)];
        sources.extend(shown.map(|site| site.map_or(NO_SITE, |site| site as u32)));
        if let Some(site) = shown[0] {
            readers[site * taps + down * layer.kernel + right].push((row * side + column) as u32);
        }
    }
    let repeats = readers.iter().map(Vec::len).max().unwrap_or(1);
    readers.iter_mut().for_each(|list| list.resize(repeats, NO_SITE));
    Wiring { sources, readers: readers.concat(), repeats }
}

/// For a layer that takes a lattice of side `from`. Each is uploaded once in a process.
pub fn wiring<R: CubeRuntime>(card: &Accelerator<R>, layer: &Layer, from: usize) -> Wiring<CubeTensor<R>> {
    static KEPT: LazyLock<Mutex<HashMap<Key, Wiring<Handle>>>> = LazyLock::new(Mutex::default);
    let &Layer { size, kernel, stride, padding, .. } = layer;
    let key = Key { runtime: TypeId::of::<R>(), device: card.device.to_id(), from, size, kernel, stride, padding };
    let mut kept = KEPT.lock().expect("no upload has failed");
    let Wiring { sources, readers, repeats } = kept.entry(key).or_insert_with(|| {
        let Wiring { sources, readers, repeats } = tables(layer, from);
        Wiring { sources: card.upload(&sources).handle, readers: card.upload(&readers).handle, repeats }
    });
    Wiring { sources: card.whole(sources), readers: card.whole(readers), repeats: *repeats }
}
