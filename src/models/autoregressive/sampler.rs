//! A trained model at one size: its samples, the weights that it gives to others, and its Fisher information.

use anyhow::Result;
use burn::prelude::Tensor;
use itertools::Itertools;
use rayon::prelude::*;

use super::density::{Density, DensityBackend, Evaluator, WantedSample};
use super::lattice::Lattice;
use super::law::Grid;
use super::order::Order;
use super::{Autoregressive, Conditionals};
use crate::models::Trained;
use crate::models::backend::on_device;
use crate::models::noise::Key;
use crate::models::sampling::{Request, Samples, Take};
use crate::random;
use crate::stage::Device;

/// A batch has at most this many sites, unless it needs more to fill the network's calls.
const BATCH_SITES: usize = 1 << 16;
/// A wave holds about this share of a side from each lattice.
const SIDES_PER_WAVE_SITE: usize = 8;
/// The step in T of the central difference, relative to T. Its error goes as the square, and rounding as the inverse.
const RELATIVE_STEP: f32 = 0.005;

pub struct Sampler {
    model: Conditionals,
    order: Order,
    evaluator: Box<dyn Evaluator>,
}

/// One sample that is asked for.
#[derive(Clone, Copy)]
struct Place {
    temperature: usize,
    sample: usize,
}

/// How one of the model's samples answers a change of temperature.
#[derive(Clone, Copy, Default)]
pub struct Response {
    /// ∂ log q/∂T.
    pub score: f64,
    /// Its energy above the ground state.
    pub strain: f64,
    pub log_density: f64,
}

impl Sampler {
    pub fn new<B: DensityBackend>(trained: &Trained<Autoregressive>, size: usize, device: &B::Device) -> Self {
        let model = trained.family.conditionals(&trained.system);
        let weights = Tensor::from_data(trained.weights[0].as_slice(), device);
        let evaluator = B::evaluator(&model, weights, &Default::default());
        Self { order: Order::new(size, &model.stencil.offsets), evaluator, model }
    }

    pub fn on(trained: &Trained<Autoregressive>, size: usize, device: Device) -> Result<Self> {
        on_device!(device, |B, device| Ok(Self::new::<B>(trained, size, &device)))
    }

    fn grid(&self, temperature: f64) -> Grid {
        Grid::new(&self.model.bond, self.model.stencil.harmonics, temperature as f32)
    }

    fn density<'a>(&'a self, grid: &'a Grid) -> Density<'a> {
        Density { model: &self.model, order: &self.order, evaluator: &*self.evaluator, grid }
    }

    /// Batches span temperatures, as far as these share a grid: a sample then depends on its own T and number alone.
    pub fn sample(&self, request: &Request, take: Take) -> Result<()> {
        let Request { temperatures, samples, size, .. } = *request;
        let filling = (self.evaluator.rows_at_once() * SIDES_PER_WAVE_SITE).div_ceil(size);
        let per_batch = (BATCH_SITES / size.pow(2)).max(filling);
        let points = |&index: &usize| Grid::points_for(&self.model.bond, temperatures[index] as f32);
        let indices = (0..temperatures.len()).collect_vec();
        let alike = indices.chunk_by(|one, other| points(one) == points(other)).collect_vec();
        alike.par_iter().try_for_each(|indices| {
            let (grid, total) = (self.grid(temperatures[indices[0]]), indices.len() * samples);
            let per_batch = per_batch.min(total.div_ceil(rayon::current_num_threads()));
            (0..total.div_ceil(per_batch)).into_par_iter().try_for_each(|batch| {
                let place = |number: usize| Place { temperature: indices[number / samples], sample: number % samples };
                let places = (batch * per_batch..total.min((batch + 1) * per_batch)).map(place).collect_vec();
                self.sample_batch(request, &grid, &places, take)
            })
        })
    }

    fn sample_batch(&self, request: &Request, grid: &Grid, places: &[Place], take: Take) -> Result<()> {
        let wanted = |place: &Place| {
            let temperature = request.temperatures[place.temperature];
            let words = [request.seed, request.size as u64, random::temperature_word(temperature), place.sample as u64];
            WantedSample { temperature: temperature as f32, key: Key::draw(&mut random::stream("sample", &words)) }
        };
        let drawn = self.density(grid).draw(&places.iter().map(wanted).collect_vec());
        let (sites, mut start) = (request.size.pow(2), 0);
        for run in places.chunk_by(|one, other| one.temperature == other.temperature) {
            let end = start + run.len();
            take(Samples {
                temperature: run[0].temperature,
                first: run[0].sample,
                angles: drawn.angles[start * sites..end * sites].to_vec(),
                log_density: drawn.log_density[start..end].to_vec(),
            })?;
            start = end;
        }
        Ok(())
    }

    fn lattices(&self, angles: &[f32], temperature: f32) -> Vec<Lattice> {
        angles.chunks(self.order.turns.len()).map(|angles| Lattice::from_angles(angles, temperature)).collect()
    }

    /// −E/T − log q of each of these configurations, but for a constant.
    pub fn log_weights(&self, angles: &[f32], temperature: f64) -> Vec<f64> {
        let (lattices, grid) = (self.lattices(angles, temperature as f32), self.grid(temperature));
        let log_densities = self.density(&grid).log_densities(&lattices);
        lattices.iter().zip(log_densities).map(|(lattice, own)| lattice.log_boltzmann(&self.model.bond) - own).collect()
    }

    fn responses(&self, samples: &Samples, temperature: f64) -> Vec<Response> {
        let (grid, mut lattices) = (self.grid(temperature), self.lattices(&samples.angles, temperature as f32));
        let sides = [1.0 - RELATIVE_STEP, 1.0 + RELATIVE_STEP].map(|factor| temperature as f32 * factor);
        let [below, above] = sides.map(|side| {
            lattices.iter_mut().for_each(|lattice| lattice.temperature = side);
            self.density(&grid).log_densities(&lattices)
        });
        let of_sample = |index: usize| Response {
            score: (above[index] - below[index]) / f64::from(sides[1] - sides[0]),
            strain: lattices[index].strain(&self.model.bond),
            log_density: samples.log_density[index],
        };
        (0..lattices.len()).map(of_sample).collect()
    }
}

impl Trained<Autoregressive> {
    /// Draws samples, and hands what they tell to `take` in any order, with the samples themselves.
    pub fn measure_responses(
        &self,
        request: &Request,
        device: Device,
        take: &(dyn Fn(&Samples, Vec<Response>) -> Result<()> + Sync),
    ) -> Result<()> {
        let sampler = Sampler::on(self, request.size, device)?;
        sampler.sample(request, &|samples| {
            take(&samples, sampler.responses(&samples, request.temperatures[samples.temperature]))
        })
    }
}
