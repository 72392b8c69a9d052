//! Drawing configurations from a trained model.

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::backend::on_device;
use super::family::{Draw, Drawn};
use super::{Family, Trained};
use crate::random;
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

impl<F: Family> Trained<F> {
    /// The first sample and the number of samples of each batch.
    pub(super) fn batches(&self, samples: usize) -> impl Iterator<Item = (usize, usize)> + Clone + use<F> {
        let batch = (BATCH_SITES / self.size.pow(2)).max(F::LEAST_BATCH);
        (0..samples).step_by(batch).map(move |first| (first, batch.min(samples - first)))
    }

    /// Draws `samples` at each temperature, and hands them to `take` in any order.
    pub fn draw(
        &self,
        temperatures: &[f64],
        samples: usize,
        seed: u64,
        device: Device,
        take: &(dyn Fn(Samples) -> Result<()> + Sync),
    ) -> Result<()> {
        let work: Vec<_> = itertools::iproduct!(0..temperatures.len(), self.batches(samples)).collect();
        on_device!(device, |B, device| {
            let networks = self.networks::<B>(&device);
            work.par_iter().try_for_each(|&(index, (first, count))| {
                let temperature = temperatures[index];
                let mut rng = random::stream("sample", &[seed, random::temperature_word(temperature), first as u64]);
                let Drawn { angles, log_density } =
                    self.family.draw(&networks, Draw { size: self.size, temperature, count }, &mut rng);
                ensure!(angles.iter().all(|angle| angle.is_finite()), "the model gives NaN at T = {temperature}");
                take(Samples { temperature: index, first, angles, log_density })
            })
        })
    }
}
