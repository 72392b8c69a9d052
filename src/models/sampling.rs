//! Drawing configurations from a trained model.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::backend::on_device;
use super::{Family, Trained};
use crate::random::{self, Stream};
use crate::stage::Device;

/// Sites in a batch. It is the same on every device, so that all draw from the same random numbers.
const BATCH_SITES: usize = 1 << 17;
/// The fewest samples that are worth drawing at once.
const LEAST_BATCH: usize = 64;

/// Some consecutive samples at one temperature.
pub struct Samples {
    /// The place of the temperature among those asked for.
    pub temperature: usize,
    pub first: usize,
    pub angles: Vec<f32>,
    /// Empty unless the model has a density.
    pub log_density: Vec<f64>,
}

/// The samples that are wanted of a model.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub size: usize,
    pub temperatures: &'a [f64],
    /// At each temperature.
    pub samples: usize,
    pub seed: u64,
}

/// Takes samples as they are drawn, in any order. An error ends the work.
pub type Take<'a> = &'a (dyn Fn(Samples) -> Result<()> + Sync);

/// The first sample and the number of samples of each batch.
pub(super) fn batches(size: usize, samples: usize) -> impl Iterator<Item = (usize, usize)> + Clone {
    let batch = (BATCH_SITES / size.pow(2)).max(LEAST_BATCH);
    (0..samples).step_by(batch).map(move |first| (first, batch.min(samples - first)))
}

/// Meets a request with a model without a density. `draw` makes the angles of so many samples at one temperature.
pub(super) fn in_batches(
    request: &Request,
    take: Take,
    draw: impl Fn(f64, usize, &mut Stream) -> Vec<f32> + Sync,
) -> Result<()> {
    let Request { size, temperatures, samples, seed } = *request;
    let work: Vec<_> = itertools::iproduct!(0..temperatures.len(), batches(size, samples)).collect();
    work.par_iter().try_for_each(|&(index, (first, count))| {
        let temperature = temperatures[index];
        let mut rng = random::stream("sample", &[seed, random::temperature_word(temperature), first as u64]);
        take(Samples { temperature: index, first, angles: draw(temperature, count, &mut rng), log_density: Vec::new() })
    })
}

impl<F: Family> Trained<F> {
    pub fn draw(&self, request: &Request, device: Device, take: Take) -> Result<()> {
        let take_if_finite = |samples: Samples| {
            let temperature = request.temperatures[samples.temperature];
            ensure!(samples.angles.iter().all(|angle| angle.is_finite()), "the model gives NaN at T = {temperature}");
            take(samples)
        };
        on_device!(device, |B, device| F::sample::<B>(self, request, &device, &take_if_finite))
    }
}
