//! A [`Model`] behind one pointer. Each call here covers a whole batch, so the loops inside stay monomorphic.

use std::sync::Arc;

use fearless_simd::dispatch;
use schemars::{Schema, SchemaGenerator};
use serde_json::Value;

use super::batch::{Batch, Stored};
use super::{Model, Transition};
use crate::figures::{Column, Picture};
use crate::simd::{self, Lanes, parts, splat};
use crate::stats::Estimate;
use crate::systems::observables::{Averages, Measured, Named, Term};
use crate::systems::updates::{Cluster, Dice, Tuning};

/// What is known of a model before it has parameters.
pub struct Entry {
    pub name: &'static str,
    /// The model with these parameters.
    pub build: fn(Value) -> Result<Arc<dyn Physics>, String>,
    pub schema: fn(&mut SchemaGenerator) -> Schema,
    pub drawn: fn() -> Vec<Column>,
}

impl Entry {
    pub(super) const fn of<M: Model>() -> Self {
        Self { name: M::NAME, build: build::<M>, schema: M::json_schema, drawn: M::drawn }
    }
}

fn build<M: Model>(parameters: Value) -> Result<Arc<dyn Physics>, String> {
    let mut model: M = serde_json::from_value(parameters).map_err(|error| error.to_string())?;
    model.settle()?;
    Ok(Arc::new(model))
}

/// The methods without a comment are those of [`Model`].
pub trait Physics: Send + Sync {
    fn name(&self) -> &'static str;
    /// The parameters in their one form, as a map.
    fn parameters(&self) -> Value;
    fn states(&self) -> Option<usize>;
    fn ground_energy(&self) -> f64;
    /// The strain of a bond whose spins differ by this coordinate.
    fn strain_at(&self, difference: f32) -> f64;

    /// The strain between the first of so many points round a ring and each of them, if they lie `step` apart.
    fn strains_round_ring(&self, points: usize, step: f32) -> Vec<f64> {
        (0..points).map(|point| self.strain_at(point.min(points - point) as f32 * step)).collect()
    }
    /// From the coordinates of each site.
    fn batch(&self, size: usize, coordinates: &[Lanes]) -> Batch;
    fn coordinates(&self, batch: &Batch) -> Vec<Lanes>;
    fn local_sweep(&self, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64;
    /// Grows a cluster in each lane and reflects it. Returns their mean share of the lattice.
    fn reflect_cluster(&self, batch: &mut Batch, cluster: &mut Cluster, temperature: f32, dice: &mut Dice) -> f64;
    fn tuning(&self, size: usize, temperature: f64) -> Tuning;
    fn transition(&self) -> Transition;
    /// All that [`Self::measure`] gives, in its order.
    fn terms(&self) -> Vec<Term>;
    fn measure(&self, batch: &Batch) -> Measured;
    fn observables(&self, averages: &Averages) -> Vec<Named>;
    fn measured_temperature(&self, averages: &Averages) -> Estimate;
    fn picture(&self, batch: &Batch) -> Picture;
}

impl<M: Model> Physics for M {
    fn name(&self) -> &'static str {
        M::NAME
    }

    fn parameters(&self) -> Value {
        serde_json::to_value(self).expect("parameters are plain numbers")
    }

    fn states(&self) -> Option<usize> {
        Model::states(self)
    }

    fn ground_energy(&self) -> f64 {
        Model::ground_energy(self)
    }

    fn strain_at(&self, difference: f32) -> f64 {
        dispatch!(simd::level(), simd => {
            let (one, other) = (self.spin(simd, splat(simd, 0.0)), self.spin(simd, splat(simd, difference)));
            f64::from(self.strain(simd, one, other)[0])
        })
    }

    fn batch(&self, size: usize, coordinates: &[Lanes]) -> Batch {
        dispatch!(simd::level(), simd => fill(self, simd, size, coordinates))
    }

    fn coordinates(&self, batch: &Batch) -> Vec<Lanes> {
        let mut coordinates = Lanes::zeros(batch.sites());
        dispatch!(simd::level(), simd => for (site, stored) in coordinates.iter_mut().enumerate() {
            for part in parts(simd) {
                part.store(self.coordinate(simd, Stored::load(part, &batch.numbers, site)), stored);
            }
        });
        coordinates
    }

    fn local_sweep(&self, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64 {
        dispatch!(simd::level(), simd => Model::local_sweep(self, simd, batch, temperature, dice))
    }

    fn reflect_cluster(&self, batch: &mut Batch, cluster: &mut Cluster, temperature: f32, dice: &mut Dice) -> f64 {
        dispatch!(simd::level(), simd => cluster.reflect(self, simd, batch, temperature, dice))
    }

    fn tuning(&self, size: usize, temperature: f64) -> Tuning {
        Model::tuning(self, size, temperature)
    }

    fn transition(&self) -> Transition {
        Model::transition(self)
    }

    fn terms(&self) -> Vec<Term> {
        [Term::common(), Model::terms(self)].concat()
    }

    fn measure(&self, batch: &Batch) -> Measured {
        dispatch!(simd::level(), simd => Model::measure(self, simd, batch))
    }

    fn observables(&self, averages: &Averages) -> Vec<Named> {
        Model::observables(self, averages)
    }

    fn measured_temperature(&self, averages: &Averages) -> Estimate {
        Model::measured_temperature(self, averages)
    }

    fn picture(&self, batch: &Batch) -> Picture {
        Model::picture(self, batch)
    }
}

#[inline(always)]
fn fill<M: Model, S: fearless_simd::Simd>(model: &M, simd: S, size: usize, coordinates: &[Lanes]) -> Batch {
    let mut numbers = Lanes::zeros(coordinates.len() * M::Spin::<S>::WIDTH);
    for (site, coordinate) in coordinates.iter().enumerate() {
        for part in parts(simd) {
            model.spin(simd, part.load(coordinate)).store(part, &mut numbers, site);
        }
    }
    Batch { size, numbers }
}
