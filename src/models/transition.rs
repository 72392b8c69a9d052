//! The paper's two signs of a phase transition, read from a GAN's critics.

use anyhow::Result;
use burn::tensor::activation::sigmoid;
use rayon::prelude::*;

use super::backend::on_device;
use super::critic::{AUXILIARY, DISCRIMINATOR};
use super::network::Networks;
use super::operations::{Operations, values};
use super::sampling::batches;
use super::temperatures::Temperatures;
use super::{Gan, Trained};
use crate::random;
use crate::stage::Device;
use crate::stats::Estimate;

/// The measures at one temperature.
pub struct Transition {
    /// How fast the discriminator's belief in a sample falls when it is told a higher temperature.
    pub fidelity: Estimate,
    /// How fast the auxiliary network's guess rises with the generator's temperature.
    pub divergence: Estimate,
    /// The discriminator's mean belief in generated samples.
    pub discriminator: Estimate,
}

/// How the finite differences are taken.
#[derive(Clone, Copy)]
pub struct Differences {
    /// The step in temperature.
    pub delta: f64,
    pub samples: usize,
    pub seed: u64,
}

/// `proceed` is asked before each batch, and can end the work with an error.
pub fn measure_transition(
    model: &Trained<Gan>,
    temperatures: &[f64],
    Differences { delta, samples, seed }: Differences,
    device: Device,
    proceed: &(dyn Fn(usize) -> Result<()> + Sync),
) -> Result<Vec<Transition>> {
    on_device!(device, |B, device| {
        let networks = model.networks::<B>(&device);
        let at = |&temperature: &f64| {
            let mut series = [const { Vec::new() }; 3];
            for (first, count) in batches(model.size, samples) {
                proceed(count)?;
                let rng = random::stream("transition", &[seed, random::temperature_word(temperature), first as u64]);
                let batch = measure_batch(&model.family, &networks, model.size, [temperature, delta], count, &rng);
                series
                    .iter_mut()
                    .zip(batch)
                    .for_each(|(series, batch)| series.extend(batch.into_iter().map(f64::from)));
            }
            let [fidelity, divergence, discriminator] = series.map(|values| Estimate::mean_of(&values));
            Ok(Transition { fidelity, divergence, discriminator })
        };
        temperatures.par_iter().map(at).collect()
    })
}

/// Both sides of each difference use the same noise, which keeps its mean and shrinks its error.
fn measure_batch<B: Operations>(
    gan: &Gan,
    networks: &Networks<B>,
    size: usize,
    [temperature, delta]: [f64; 2],
    count: usize,
    rng: &random::Stream,
) -> [Vec<f32>; 3] {
    let all_at = |temperature: f64| Temperatures::all_at(temperature, count, &networks.device());
    let generate = |temperature| {
        let mut rng = rng.clone();
        (gan.generate(networks, size, &all_at(temperature), &mut rng), rng)
    };
    let guess = |temperature| {
        let (spins, mut rng) = generate(temperature);
        AUXILIARY.judge(gan, networks, spins, None, &mut rng).narrow(1, 0, 1)
    };
    let (spins, rng) = generate(temperature);
    let belief =
        |told| sigmoid(DISCRIMINATOR.judge(gan, networks, spins.clone(), Some(&all_at(told)), &mut rng.clone()));
    let (here, above) = (belief(temperature), temperature + delta);
    let below = if temperature - delta > 0.0 { temperature - delta } else { temperature };
    [(here.clone() - belief(above)) / delta, (guess(above) - guess(below)) / (above - below), here].map(values)
}
