//! The conditional GAN. `c-gan` and `implicit-gan` are two settings of its switches.

use std::f32::consts::TAU;

use anyhow::Result;
use burn::backend::Autodiff;
use burn::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::backend::ModelBackend;
use super::critic::{AUXILIARY, DISCRIMINATOR};
use super::generator::{Generator, Noise, is_generator};
use super::learner::Learner;
use super::network::{Blueprint, Networks};
use super::operations::{NetworkBackend, Operations};
use super::paper;
use super::penalty::Penalty;
use super::sampling::{Request, Take, in_batches};
use super::stack::Extent;
use super::temperatures::Temperatures;
use super::training::{Losses, Step};
use super::{Dataset, Family, Preset, Reading, Schedule, Trained};
use crate::random::Stream;
use crate::stage::Problem;
use crate::system::System;

/// The name of the discriminator's loss.
const JUDGING: &str = "discriminator";

/// Whose networks it has.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Design {
    #[default]
    Xyexp,
    Paper,
}

/// What the auxiliary network learns temperatures from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuxiliaryData {
    Real,
    Generated,
    Both,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Gan {
    /// GAN: our networks, or those that the paper's group has published, which need L ≥ 8. With `implicit-gan`
    /// they bring their own defaults.
    #[serde(default)]
    pub networks: Design,
    /// GAN: channels of the generator.
    #[schemars(range(min = 1, max = 1024))]
    pub width: usize,
    /// GAN: channels in the first layer of the discriminator and of the auxiliary network.
    #[schemars(range(min = 1, max = 512))]
    pub discriminator_width: usize,
    /// GAN: units in the dense layer of the discriminator and of the auxiliary network.
    #[schemars(range(min = 1, max = 4096))]
    pub head_width: usize,
    /// GAN: the generator gives a Gaussian for each site, which is then sampled.
    pub site_noise: bool,
    /// GAN: the networks work on (cos, sin), not on angles.
    pub vectors: bool,
    /// GAN: convolutions wrap round the torus, and are not padded with zeros.
    pub periodic: bool,
    /// GAN: each training sample is turned so that its magnetisation points along x.
    pub align: bool,
    /// GAN: one noise vector of length L, or fresh noise on the lattice at every scale.
    pub noise: Noise,
    /// GAN: the width, in radians, of a random turn of each sample that the critics see.
    #[schemars(range(min = 0, max = 100))]
    pub jitter: f64,
    /// GAN: what the auxiliary network learns temperatures from.
    pub auxiliary_data: AuxiliaryData,
    /// GAN: the weight of the penalty on magnetisation along y.
    #[schemars(range(min = 0))]
    pub lambda: f64,
    /// GAN: the weight of the auxiliary network's temperature loss in the generator's.
    #[schemars(range(min = 0))]
    pub gamma: f64,
    // The rates have a default only so that models which were stored without them can be read.
    /// GAN: the discriminator's learning rate, as a multiple of `learning_rate`.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub discriminator_rate: f64,
    /// GAN: the auxiliary network's learning rate, as a multiple of `learning_rate`.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub auxiliary_rate: f64,
}

const PLAIN: Gan = Gan {
    networks: Design::Xyexp,
    width: 16,
    discriminator_width: 16,
    head_width: 128,
    site_noise: true,
    vectors: false,
    periodic: false,
    align: false,
    noise: Noise::Vector,
    jitter: 0.0,
    auxiliary_data: AuxiliaryData::Real,
    lambda: 0.0,
    gamma: 0.0,
    // So that it stays ahead of the generator.
    discriminator_rate: 4.0,
    auxiliary_rate: 1.0,
};

const IMPLICIT: Gan = Gan {
    site_noise: false,
    vectors: true,
    periodic: true,
    align: true,
    noise: Noise::Lattice,
    jitter: 0.3,
    lambda: 10.0,
    ..PLAIN
};

/// λ and γ are the paper's for L = 8. The rates gave the best overlaps at all T: faster networks now and then saturate for good, and
/// the more the auxiliary network learns, the narrower γ makes the distribution of m.
const PAPER: Gan = Gan {
    networks: Design::Paper,
    head_width: 16,
    jitter: 0.0,
    auxiliary_data: AuxiliaryData::Both,
    gamma: 10.0,
    discriminator_rate: 0.4,
    auxiliary_rate: 5e-5,
    ..IMPLICIT
};

/// The critics read every site with weights of its own, so on a larger lattice the same rates would saturate them.
fn paper_defaults(size: usize) -> (Gan, Schedule) {
    let shrink = paper::SMALLEST_SIZE as f64 / size as f64;
    let gan = Gan { auxiliary_rate: PAPER.auxiliary_rate * shrink.powi(3), ..PAPER };
    let steps = if size > paper::SMALLEST_SIZE { 30_000 } else { 40_000 };
    (gan, Schedule { steps, batch: 16, learning_rate: 2e-3 * (2.0 * shrink).min(1.0) })
}

pub const IMPLICIT_GAN: Preset<Gan> = Preset {
    name: "implicit-gan",
    defaults: |size, given| match given.get("networks").and_then(|name| Design::deserialize(name).ok()) {
        Some(Design::Paper) => paper_defaults(size),
        _ => (IMPLICIT, Schedule { steps: (500 * size).clamp(5000, 8000), batch: 32, learning_rate: 5e-4 }),
    },
    from_energy: None,
};

pub const C_GAN: Preset<Gan> = Preset {
    name: "c-gan",
    defaults: |_, _| (PLAIN, Schedule { steps: 5000, batch: 32, learning_rate: 1.5e-3 }),
    from_energy: None,
};

impl Family for Gan {
    const NAME: &'static str = "gan";
    const LOSS_ONLY: &'static [&'static str] =
        &["lambda", "gamma", "jitter", "auxiliary_data", "discriminator_rate", "auxiliary_rate"];
    type Memory = ();

    fn effort(&self, size: usize) -> f64 {
        size.pow(2) as f64 * if self.networks == Design::Paper { 1.5 } else { 1.1 }
    }

    fn bulk(&self) -> f64 {
        // The critics are two thirds of a step.
        (self.width.pow(2) + 2 * self.discriminator_width.pow(2)) as f64 / (3 * PLAIN.width.pow(2)) as f64
    }

    fn check(&self, size: Option<usize>) -> Result<(), Problem> {
        if self.networks != Design::Paper {
            return Ok(());
        }
        if let Some(size) = size.filter(|&size| size < paper::SMALLEST_SIZE) {
            let cause = format!("the paper's networks need L ≥ {}, but the data have L = {size}", paper::SMALLEST_SIZE);
            return Err(Problem::new("networks", cause, "use a larger `size`, or remove `networks`"));
        }
        if self.noise == Noise::Vector {
            let cause = "the paper's generator takes its noise on the lattice, not as a vector";
            return Err(Problem::new("networks", cause, "use `model: implicit-gan`"));
        }
        Ok(())
    }

    fn decay_rates(&self) -> [f32; 2] {
        // Momentum makes two adversaries overshoot each other, but the paper's slower networks gain from a little.
        [if self.networks == Design::Paper { 0.5 } else { 0.0 }, 0.99]
    }

    /// In about one training of twelve, the generator of the paper's networks freezes into the ordered state, and the
    /// discriminator's tanh units saturate on it and pass no gradient back. Trainings that recover stay above 0.1.
    fn has_collapsed(&self, losses: &Reading) -> bool {
        self.networks == Design::Paper && losses.values.iter().any(|(name, loss)| name == JUDGING && *loss < 0.02)
    }

    fn blueprints(&self, _: &System, size: usize) -> Vec<Blueprint> {
        let generator = self.generator(size);
        let input = Extent { size, channels: generator.channels() };
        let critics = [
            DISCRIMINATOR.blueprints(self, input, self.discriminator_rate),
            AUXILIARY.blueprints(self, input, self.auxiliary_rate),
        ];
        generator.blueprints().into_iter().chain(critics.into_iter().flatten()).collect()
    }

    fn step<B: ModelBackend>(&self, data: Dataset, batch: usize, device: &B::Device) -> Step<'_, B, ()> {
        let data = data.upload::<B>(self.align, device);
        Box::new(move |learner, (), rng| {
            let (angles, temperatures) = data.batch(batch, rng);
            let real = if self.vectors { B::unit_vectors(angles) } else { angles / TAU };
            let generator = learner.learning(is_generator);
            let fake = self.generate(&generator, data.size, &temperatures, rng);
            let mut losses = self.train_critics(learner, real, fake.clone().inner(), &temperatures, rng);

            let critics = learner.networks(|name| !is_generator(name));
            let logits = DISCRIMINATOR.judge(self, &critics, fake.clone(), Some(&temperatures), rng);
            let mut total = B::mean_penalty(Penalty::Verdict { real: batch }, 1.0, logits);
            losses.push(("generator".into(), total.clone().inner()));
            if self.lambda > 0.0 {
                let penalty = Penalty::Magnetization { vectors: self.vectors };
                total = total + B::mean_penalty(penalty, self.lambda, fake.clone());
            }
            // A stream of its own, so that gamma changes nothing else that is drawn.
            let mut auxiliary_rng = rand::SeedableRng::from_rng(rng);
            if self.gamma > 0.0 {
                total =
                    total + self.temperature_surprise(&critics, fake, &temperatures, self.gamma, &mut auxiliary_rng);
            }
            learner.descend(total, generator);
            losses
        })
    }

    fn sample<B: ModelBackend>(model: &Trained<Self>, request: &Request, device: &B::Device, take: Take) -> Result<()> {
        let (generator, networks) = (model.family.generator(request.size), model.networks::<B>(device));
        in_batches(request, take, |temperature, count, rng| {
            generator.draw(&networks, temperature, count, model.family.align, rng)
        })
    }
}

impl Gan {
    pub(super) fn generator(&self, size: usize) -> Generator {
        let latent = (self.noise == Noise::Vector).then_some(size);
        Generator {
            design: self.networks,
            size,
            width: self.width,
            latent,
            periodic: self.periodic,
            vectors: self.vectors,
            gaussian: self.site_noise,
        }
    }

    /// Generated configurations, in the form that the critics see.
    pub(super) fn generate<B: NetworkBackend>(
        &self,
        networks: &Networks<B>,
        size: usize,
        temperatures: &Temperatures<B::Plain>,
        rng: &mut Stream,
    ) -> Tensor<B, 2> {
        let generator = self.generator(size);
        generator.configurations(generator.generate(networks, temperatures, rng), rng)
    }

    fn temperature_surprise<B: Operations>(
        &self,
        networks: &Networks<Autodiff<B>>,
        spins: Tensor<Autodiff<B>, 2>,
        temperatures: &Temperatures<B>,
        weight: f64,
        rng: &mut Stream,
    ) -> Tensor<Autodiff<B>, 1> {
        let guesses = AUXILIARY.judge(self, networks, spins, None, rng);
        B::mean_penalty(Penalty::Guess { temperatures: temperatures.values.clone() }, weight, guesses)
    }

    fn train_critics<B: Operations>(
        &self,
        learner: &mut Learner<B>,
        real: Tensor<B, 2>,
        fake: Tensor<B, 2>,
        temperatures: &Temperatures<B>,
        rng: &mut Stream,
    ) -> Losses<B> {
        let networks = learner.learning(|name| !is_generator(name));
        let (both, twice) = (B::one_above_the_other(real.clone(), fake.clone()), temperatures.twice());
        let logits = DISCRIMINATOR.judge(self, &networks, Tensor::from_inner(both.clone()), Some(&twice), rng);
        // The usual loss is the sum of two means, one over each half.
        let discriminator = B::mean_penalty(Penalty::Verdict { real: temperatures.samples() }, 2.0, logits);
        let (spins, temperatures) = match self.auxiliary_data {
            AuxiliaryData::Real => (real, temperatures),
            AuxiliaryData::Generated => (fake, temperatures),
            AuxiliaryData::Both => (both, &twice),
        };
        let auxiliary = self.temperature_surprise(&networks, Tensor::from_inner(spins), temperatures, 1.0, rng);
        learner.descend(discriminator.clone() + auxiliary.clone(), networks);
        vec![(JUDGING.into(), discriminator.inner()), ("auxiliary".into(), auxiliary.inner())]
    }
}
