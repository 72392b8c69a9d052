//! The one training loop, for every model and device.

use anyhow::{Result, ensure};
use burn::prelude::*;
use serde::{Deserialize, Serialize};

use super::backend::{TrainingBackend, on_device};
use super::learner::{Learned, Learner};
use super::stack::values;
use super::{Architecture, Dataset};
use crate::formats::{Row, Table};
use crate::random::{self, Stream};
use crate::stage::Device;

/// Losses are read back, as their mean, once in this many steps: a GPU must not wait for each.
const REPORT_STEPS: usize = 50;

#[derive(Clone, Copy)]
pub struct Schedule {
    pub steps: usize,
    pub batch: usize,
    pub learning_rate: f64,
}

/// The terms of one step's loss, by name.
pub type Losses<B> = Vec<(&'static str, Tensor<B, 1>)>;

/// Makes one step of a model on a batch that it draws.
pub type Step<'a, B> = Box<dyn Fn(&mut Learner<B>, &mut Stream) -> Losses<B> + 'a>;

/// A training between two steps.
#[derive(Serialize, Deserialize)]
pub struct Checkpoint {
    step: usize,
    rng: Stream,
    networks: Vec<Learned<Vec<f32>>>,
    /// The sum of each loss since the last report.
    sums: Vec<f32>,
    /// Each report's step and mean losses.
    reports: Vec<(usize, Vec<(String, f64)>)>,
}

impl Checkpoint {
    /// The state before the first step, with the weights of `start` or random ones.
    pub fn first(architecture: &Architecture, size: usize, seed: u64, start: Option<Vec<Vec<f32>>>) -> Self {
        let mut rng = random::stream("initial weights", &[seed]);
        let random_weights =
            || architecture.blueprints(size).iter().map(|blueprint| blueprint.initial_weights(&mut rng)).collect();
        let networks = start.unwrap_or_else(random_weights).into_iter().map(Learned::fresh).collect();
        Self { step: 0, rng: random::stream("train", &[seed]), networks, sums: Vec::new(), reports: Vec::new() }
    }
}

/// Whoever runs a training.
pub trait Supervisor {
    /// Hears of each step, and says whether it wants a checkpoint now.
    fn stepped(&self, step: usize) -> bool;

    /// Stores a checkpoint. An error ends the training.
    fn save(&self, checkpoint: &Checkpoint) -> Result<()>;
}

/// Returns each network's weights, and the losses along the way.
pub fn train(
    architecture: &Architecture,
    data: Dataset,
    schedule: Schedule,
    from: Checkpoint,
    device: Device,
    supervisor: &dyn Supervisor,
) -> Result<(Vec<Vec<f32>>, Table)> {
    on_device!(device, |B, device| train_on::<burn::backend::Autodiff<B>>(
        architecture,
        data,
        schedule,
        from,
        &device,
        supervisor
    ))
}

fn train_on<B: TrainingBackend>(
    architecture: &Architecture,
    data: Dataset,
    schedule: Schedule,
    mut state: Checkpoint,
    device: &B::Device,
    supervisor: &dyn Supervisor,
) -> Result<(Vec<Vec<f32>>, Table)> {
    let mut learner =
        Learner::<B>::new(architecture.blueprints(data.size), &state.networks, architecture.decay_rates(), device);
    let step = match architecture {
        Architecture::Gan(gan) => gan.step(data, schedule.batch, device),
        Architecture::Vae(vae) => vae.step(data, schedule.batch, device),
        Architecture::Autoregressive(model) => model.step(data, schedule.batch),
    };
    let mut sums =
        (!state.sums.is_empty()).then(|| Tensor::<B::InnerBackend, 1>::from_data(state.sums.as_slice(), device));
    while state.step < schedule.steps {
        // Constant, then falling linearly to zero over the second half.
        learner.learning_rate =
            schedule.learning_rate * (2.0 * (1.0 - state.step as f64 / schedule.steps as f64)).min(1.0);
        let (names, losses): (Vec<_>, Vec<_>) =
            step(&mut learner, &mut state.rng).into_iter().map(|(name, loss)| (name, loss.inner())).unzip();
        let total = sums.take().into_iter().fold(Tensor::cat(losses, 0), |losses, sums| sums + losses);
        state.step += 1;
        if state.step.is_multiple_of(REPORT_STEPS) || state.step == schedule.steps {
            let count = ((state.step - 1) % REPORT_STEPS + 1) as f64;
            let means: Vec<_> =
                names.iter().zip(values(total)).map(|(name, sum)| (name.to_string(), f64::from(sum) / count)).collect();
            tracing::info!(step = state.step, "{means:.4?}");
            let finite = means.iter().all(|(_, mean)| mean.is_finite());
            ensure!(
                finite,
                "the loss turned NaN or infinite by step {}; lower `learning_rate`, `lambda` or `gamma`",
                state.step
            );
            state.reports.push((state.step, means));
        } else {
            sums = Some(total);
        }
        if supervisor.stepped(state.step) {
            (state.networks, state.sums) = (learner.state(), sums.clone().map(values).unwrap_or_default());
            supervisor.save(&state)?;
        }
    }
    let weights = learner.result();
    ensure!(
        weights.iter().flatten().all(|weight| weight.is_finite()),
        "the weights turned NaN or infinite; lower `learning_rate`"
    );
    let row = |(step, means): (usize, Vec<(String, f64)>)| {
        means.into_iter().fold(Row::default().count("step", step), |row, (name, mean)| row.number(name, mean))
    };
    Ok((weights, state.reports.into_iter().map(row).collect()))
}
