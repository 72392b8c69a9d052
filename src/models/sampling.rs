//! Drawing configurations from a trained model.

use std::f32::consts::TAU;

use anyhow::{Result, ensure};
use rand::RngExt;
use rayon::prelude::*;

use super::backend::on_device;
use super::dataset::wrapped;
use super::network::Networks;
use super::stack::{StackBackend, values};
use super::{Architecture, Model};
use crate::random::{self, Stream};
use crate::stage::Device;

/// Sites in a batch. It is the same on every device, so that all draw from the same random numbers.
const BATCH_SITES: usize = 1 << 17;

/// Some consecutive samples at one temperature.
pub struct Samples {
    /// The place of the temperature among those asked for.
    pub temperature: usize,
    pub first: usize,
    pub angles: Vec<f32>,
    /// Empty unless the model has a density.
    pub log_density: Vec<f64>,
}

/// The first sample and the number of samples of each batch.
pub(super) fn batches(model: &Model, samples: usize) -> impl Iterator<Item = (usize, usize)> + Clone + use<> {
    // The autoregressive model calls its networks once for each site, which takes many samples to repay.
    let least = if matches!(model.card.architecture, Architecture::Autoregressive(_)) { 256 } else { 64 };
    let batch = (BATCH_SITES / model.card.size.pow(2)).max(least);
    (0..samples).step_by(batch).map(move |first| (first, batch.min(samples - first)))
}

/// Draws `samples` at each temperature, and hands them to `take` in any order.
pub fn draw(
    model: &Model,
    temperatures: &[f64],
    samples: usize,
    seed: u64,
    device: Device,
    take: &(dyn Fn(Samples) -> Result<()> + Sync),
) -> Result<()> {
    let work: Vec<_> = itertools::iproduct!(0..temperatures.len(), batches(model, samples)).collect();
    on_device!(device, |B, device| {
        let networks = model.networks::<B>(&device);
        work.par_iter().try_for_each(|&(index, (first, count))| {
            let temperature = temperatures[index];
            let mut rng = random::stream("sample", &[seed, random::temperature_word(temperature), first as u64]);
            let (angles, log_density) = draw_batch(model, &networks, temperature, count, &mut rng);
            ensure!(angles.iter().all(|angle| angle.is_finite()), "the model gives NaN at T = {temperature}");
            take(Samples { temperature: index, first, angles, log_density })
        })
    })
}

fn draw_batch<B: StackBackend>(
    model: &Model,
    networks: &Networks<B>,
    temperature: f64,
    count: usize,
    rng: &mut Stream,
) -> (Vec<f32>, Vec<f64>) {
    let size = model.card.size;
    let (generator, aligned) = match &model.card.architecture {
        Architecture::Autoregressive(sampler) => return sampler.draw(networks, size, temperature, count, rng),
        Architecture::Gan(gan) => (gan.generator(size), gan.align),
        Architecture::Vae(vae) => (vae.decoder(size), false),
    };
    let output = generator.generate(networks, &vec![temperature as f32; count], rng);
    let mut angles = generator.angles(values(generator.configurations(output, rng)));
    for sample in angles.chunks_mut(size * size) {
        // Gives back the symmetries that alignment and the coarse grid took away.
        let turn = if aligned { rng.random_range(0.0..TAU) } else { 0.0 };
        sample.iter_mut().for_each(|angle| *angle = wrapped(*angle + turn));
        if generator.periodic {
            sample.rotate_left(size * rng.random_range(0..size));
            let columns = rng.random_range(0..size);
            sample.chunks_mut(size).for_each(|row| row.rotate_left(columns));
        }
    }
    (angles, Vec::new())
}
