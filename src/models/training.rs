//! The one training loop, for every model and device.

use anyhow::{Context, Result, ensure};
use burn::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::adam::Learned;
use super::backend::on_device;
use super::learner::Learner;
use super::operations::{Operations, values};
use super::{Dataset, Domain, Family, Trained};
use crate::formats::{Row, Table};
use crate::random::{self, Stream};
use crate::stage::{Device, Interrupted};
use crate::system::System;

/// Losses are read back, as their mean, once in this many steps: a GPU must not wait for each.
const REPORT_STEPS: usize = 50;

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
pub struct Schedule {
    /// Training steps. For `implicit-gan` the default is 500 L, but from 5000 to 8000; with `networks: paper`,
    /// 40,000 at L = 8 and 30,000 above. Without `data` it is 1000 L up to 32,000, half that for discrete spins, and less for the largest lattices.
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub steps: usize,
    /// Configurations in a step. Without `data` the default is 16, and a step takes the sites of that many lattices
    /// of L = 16.
    #[schemars(range(min = 1, max = 65_536))]
    pub batch: usize,
    /// The optimiser's rate, which falls to zero over the second half. Without `data` the default is 0.002.
    #[schemars(range(min = 0))]
    pub learning_rate: f64,
}

/// The terms of one step's loss, by name.
pub type Losses<B> = Vec<(String, Tensor<B, 1>)>;

/// Terms that were computed off the device.
pub fn losses<B: Backend>(terms: Vec<(String, f64)>, device: &B::Device) -> Losses<B> {
    terms.into_iter().map(|(name, value)| (name, Tensor::from_data([value as f32], device))).collect()
}

/// Makes one step of a model on a batch that it draws.
pub type Step<'a, B, Memory> = Box<dyn FnMut(&mut Learner<B>, &mut Memory, &mut Stream) -> Losses<B> + 'a>;

/// What a model learns from.
pub enum Material {
    Data(Dataset),
    Energy(Domain),
}

impl Material {
    pub fn system(&self) -> &System {
        match self {
            Self::Data(data) => &data.system,
            Self::Energy(domain) => &domain.system,
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Data(data) => data.size,
            Self::Energy(domain) => domain.largest_size(),
        }
    }
}

/// Named numbers after some step.
#[derive(Serialize, Deserialize)]
pub struct Reading {
    pub step: usize,
    pub values: Vec<(String, f64)>,
}

impl Reading {
    /// A row for each reading.
    pub fn table(readings: &[Self]) -> Table {
        let row = |reading: &Self| {
            let start = Row::default().count("step", reading.step);
            reading.values.iter().fold(start, |row, (name, value)| row.number(name, *value))
        };
        readings.iter().map(row).collect()
    }
}

/// What has been noted along the way.
#[derive(Default, Serialize, Deserialize)]
pub struct Course {
    /// The mean losses of each run of steps.
    pub losses: Vec<Reading>,
    /// What the supervisor made of the model each time that it looked.
    pub scores: Vec<Reading>,
}

impl Course {
    /// Among the losses, the ESS of the model's own samples has this name before each size.
    pub(super) const OWN_ESS: &str = "ess_";

    /// Each size with its latest ESS, if the model learns from its own samples.
    pub fn own_ess(&self) -> impl Iterator<Item = (&str, f64)> {
        let latest = self.losses.last().into_iter().flat_map(|reading| &reading.values);
        latest.filter_map(|(name, ess)| Some((name.strip_prefix(Self::OWN_ESS)?, *ess)))
    }
}

/// A training between two steps.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Checkpoint<F: Family> {
    step: usize,
    rng: Stream,
    /// Whether it began with the weights of another model, and not with random ones.
    has_parent: bool,
    networks: Vec<Learned<Vec<f32>>>,
    /// The sum of each loss since the last report.
    sums: Vec<f32>,
    course: Course,
    memory: F::Memory,
}

impl<F: Family> Checkpoint<F> {
    /// The state before the first step, with the weights of `start` or random ones.
    pub fn first(family: &F, material: &Material, seed: u64, start: Option<Vec<Vec<f32>>>) -> Self {
        let mut rng = random::stream("initial weights", &[seed]);
        let blueprints = family.blueprints(material.system(), material.size());
        let random_weights = || blueprints.iter().map(|blueprint| blueprint.initial_weights(&mut rng)).collect();
        let has_parent = start.is_some();
        let networks = start.unwrap_or_else(random_weights).into_iter().map(Learned::fresh).collect();
        Self {
            step: 0,
            rng: random::stream("train", &[seed]),
            has_parent,
            networks,
            sums: Vec::new(),
            course: Course::default(),
            memory: Default::default(),
        }
    }
}

/// Whoever runs a training.
pub trait Supervisor<F: Family> {
    /// Hears of each step, and says whether it wants a checkpoint now.
    fn stepped(&self, step: usize, course: &Course) -> bool;

    /// Stores a checkpoint. An error ends the training.
    fn save(&self, checkpoint: &Checkpoint<F>) -> Result<()>;

    /// Whether it wants to score the model after this step.
    fn wants_to_score(&self, step: usize) -> bool;

    /// Scores the model as it would be if training ended now. Training never reads the answer.
    fn score(&self, model: &Trained<F>) -> Result<Vec<(String, f64)>>;
}

pub fn train<F: Family>(
    family: &F,
    material: Material,
    schedule: Schedule,
    from: Checkpoint<F>,
    device: Device,
    supervisor: &dyn Supervisor<F>,
) -> Result<(Trained<F>, Course)> {
    on_device!(device, |B, device| {
        let (system, size) = (material.system().clone(), material.size());
        let blueprints = family.blueprints(&system, size);
        let learner = Learner::<B>::new(blueprints, &from.networks, family.decay_rates(), &device);
        let sums = from.sums.iter().map(|&sum| Tensor::from_data([sum], &device)).collect();
        let step = match material {
            Material::Data(data) => family.step(data, schedule.batch, &device),
            Material::Energy(domain) => {
                family.step_from_energy(domain, schedule.batch).context("the model needs data")?
            }
        };
        Training { family, system, size, schedule, learner, sums, state: from, supervisor }.run(step)
    })
}

fn read_together<B: Backend>(numbers: Vec<Tensor<B, 1>>) -> Vec<f32> {
    if numbers.is_empty() { Vec::new() } else { values(Tensor::cat(numbers, 0)) }
}

struct Training<'a, F: Family, B: Operations> {
    family: &'a F,
    system: System,
    size: usize,
    schedule: Schedule,
    learner: Learner<B>,
    /// The sum of each loss since the last report, on the device.
    sums: Vec<Tensor<B, 1>>,
    /// Its networks and sums are brought up to date only for a checkpoint.
    state: Checkpoint<F>,
    supervisor: &'a dyn Supervisor<F>,
}

impl<F: Family, B: Operations> Training<'_, F, B> {
    fn run(mut self, mut step: Step<B, F::Memory>) -> Result<(Trained<F>, Course)> {
        // A checkpoint may have been taken just before a scoring.
        self.score_if_wanted()?;
        while self.state.step < self.schedule.steps {
            self.advance(&mut step)?;
            if self.supervisor.stepped(self.state.step, &self.state.course) {
                self.save()?;
            }
            self.score_if_wanted()?;
        }
        Ok((self.model()?, self.state.course))
    }

    fn advance(&mut self, step: &mut Step<B, F::Memory>) -> Result<()> {
        // Constant, then falling linearly to zero over the second half.
        let share_left = 1.0 - self.state.step as f64 / self.schedule.steps as f64;
        self.learner.learning_rate = self.schedule.learning_rate * (2.0 * share_left).min(1.0);
        let (names, losses): (Vec<_>, Vec<_>) =
            step(&mut self.learner, &mut self.state.memory, &mut self.state.rng).into_iter().unzip();
        self.sums = match std::mem::take(&mut self.sums) {
            sums if sums.is_empty() => losses,
            sums => sums.into_iter().zip(losses).map(|(sum, loss)| sum + loss).collect(),
        };
        self.state.step += 1;
        let step = self.state.step;
        if !step.is_multiple_of(REPORT_STEPS) && step < self.schedule.steps {
            return Ok(());
        }
        let count = ((step - 1) % REPORT_STEPS + 1) as f64;
        let sums = read_together(std::mem::take(&mut self.sums));
        let means: Vec<_> = names.into_iter().zip(sums).map(|(name, sum)| (name, f64::from(sum) / count)).collect();
        tracing::info!(step, "{means:.4?}");
        ensure!(
            means.iter().all(|(_, mean)| mean.is_finite()),
            "the loss turned NaN or infinite by step {step}; lower `learning_rate`, or a GAN's `lambda` or `gamma`"
        );
        let reading = Reading { step, values: means };
        // With half its steps left at the least, a fresh start ends better than a collapse.
        if self.family.has_collapsed(&reading) && !self.state.has_parent && 2 * step <= self.schedule.steps {
            tracing::info!(step, "the training has collapsed, and starts again from new random weights");
            self.learner.start_again(&mut self.state.rng);
        }
        self.state.course.losses.push(reading);
        Ok(())
    }

    fn score_if_wanted(&mut self) -> Result<()> {
        let step = self.state.step;
        let is_scored = self.state.course.scores.last().is_some_and(|reading| reading.step == step);
        if is_scored || !self.supervisor.wants_to_score(step) {
            return Ok(());
        }
        match self.supervisor.score(&self.model()?) {
            Ok(values) => {
                self.state.course.scores.push(Reading { step, values });
                Ok(())
            }
            Err(error) if error.is::<Interrupted>() => self.save().and(Err(error)),
            Err(error) => Err(error),
        }
    }

    fn save(&mut self) -> Result<()> {
        self.state.networks = self.learner.state();
        self.state.sums = read_together(self.sums.clone());
        self.supervisor.save(&self.state)
    }

    fn model(&self) -> Result<Trained<F>> {
        let weights = self.learner.result();
        let is_finite = weights.iter().flatten().all(|weight| weight.is_finite());
        ensure!(is_finite, "the weights turned NaN or infinite; lower `learning_rate`");
        Ok(Trained { family: self.family.clone(), system: self.system.clone(), size: self.size, weights })
    }
}
