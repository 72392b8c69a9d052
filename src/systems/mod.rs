//! The spin systems. Each is one file that implements [`Model`], and one line of the list below.
//!
//! Burn-in, spacing, cluster growth, checkpoints and error bars are written once, for every model.

pub mod batch;
pub mod observables;
mod physics;
pub mod updates;

use fearless_simd::prelude::*;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::figures::{Column, Picture};
use crate::simd::{LaneRng, Pack};
use crate::stats::Estimate;
use crate::systems::observables::{Averages, Measured, Named, Term};
use crate::systems::updates::{Dice, Tuning};
use batch::{Batch, Stored};
pub use physics::{Entry, Physics};

macro_rules! models {
    ($($module:ident::$model:ident,)+) => {
        $(mod $module;)+

        /// Every model that `system` can name.
        pub const MODELS: &[Entry] = &[$(Entry::of::<$module::$model>()),+];
    };
}

models! {
    xy::Xy,
    ising::Ising,
    clock::Clock,
    potts::Potts,
}

/// The most states that a discrete spin may have.
pub const MOST_STATES: usize = 64;

/// How a system orders.
#[derive(Clone, Copy, PartialEq)]
pub enum Transition {
    /// At a critical point, with power laws.
    Continuous,
    FirstOrder,
    /// By the binding of vortices, into a phase that is critical throughout.
    Bkt,
}

/// A ferromagnet on the periodic square lattice, whose energy is a sum over bonds of an even function of Δθ.
///
/// The implementing struct holds its parameters, as they stand beside `model` in an experiment file. The methods that
/// take `simd` run inside the hot loops, and must be `#[inline(always)]` to get that path's instructions.
pub trait Model: Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// What `model` says.
    const NAME: &str;

    /// The strain of any bond whose spins differ, if it is always the same. Clusters then need no exponentials.
    const ONLY_STRAIN: Option<f32> = None;

    /// One site.
    type Spin<S: Simd>: Stored<S>;
    /// A symmetry of the energy that is its own inverse.
    type Mirror<S: Simd>: Stored<S>;

    /// Refuses parameters that make no sense, and brings the others to their one form.
    fn settle(&mut self) -> Result<(), String> {
        Ok(())
    }

    /// The number of states of a discrete spin.
    fn states(&self) -> Option<usize>;

    /// The spin with this coordinate: the angle of a continuous spin, or the number of a discrete one's state.
    fn spin<S: Simd>(&self, simd: S, coordinate: Pack<S>) -> Self::Spin<S>;

    /// The inverse of [`Self::spin`].
    fn coordinate<S: Simd>(&self, simd: S, spin: Self::Spin<S>) -> Pack<S>;

    /// The energy per site when all spins agree.
    fn ground_energy(&self) -> f64 {
        -2.0
    }

    /// The energy of a bond, above that of two spins that agree.
    fn strain<S: Simd>(&self, simd: S, one: Self::Spin<S>, other: Self::Spin<S>) -> Pack<S>;

    /// A random mirror for the cluster that grows from `seed`. It must be as likely from the seed's image.
    fn mirror<S: Simd>(&self, simd: S, seed: Self::Spin<S>, rng: &mut LaneRng<S>) -> Self::Mirror<S>;

    fn image<S: Simd>(&self, simd: S, mirror: Self::Mirror<S>, spin: Self::Spin<S>) -> Self::Spin<S>;

    /// Updates every site by itself, and returns the share of the moves that were accepted.
    fn local_sweep<S: Simd>(&self, simd: S, batch: &mut Batch, temperature: f32, dice: &mut Dice) -> f64;

    /// Where chains start, and the mix of updates that decorrelates them fastest.
    fn tuning(&self, size: usize, temperature: f64) -> Tuning;

    fn transition(&self) -> Transition;

    /// What it measures on each configuration, besides the energy and the magnetisation.
    fn terms(&self) -> Vec<Term> {
        Vec::new()
    }

    fn measure<S: Simd>(&self, simd: S, batch: &Batch) -> Measured;

    /// Its own observables, from the averages of its terms.
    fn observables(&self, _: &Averages) -> Vec<Named> {
        Vec::new()
    }

    /// The temperature that continuous spins show. For discrete ones it follows from [`Self::strain`].
    fn measured_temperature(&self, _: &Averages) -> Estimate {
        Estimate::UNKNOWN
    }

    /// Those of its own observables that the report draws, with their labels.
    fn drawn() -> Vec<Column> {
        Vec::new()
    }

    /// How the first configuration of `batch` is drawn.
    fn picture(&self, _: &Batch) -> Picture {
        Picture::Tiles
    }
}

/// Refuses a number of states that is out of range.
fn check_states(states: usize) -> Result<(), String> {
    match states {
        2..=MOST_STATES => Ok(()),
        _ => Err(format!("`states` is {states}, but must be from 2 to {MOST_STATES}")),
    }
}

/// The observables that the report draws for one model or another.
pub fn drawn() -> impl Iterator<Item = Column> {
    MODELS.iter().flat_map(|model| (model.drawn)())
}

/// An observable's column, with the label that figures give it.
pub fn column(name: &str) -> Column {
    let label = match name {
        "energy" => "energy per site e",
        "magnetization" => "magnetisation m",
        "chi" => "susceptibility χ",
        "binder" => "Binder cumulant",
        "kappa" => "correlation between samples κ",
        other => &other.replace('_', " "),
    };
    drawn().find(|column| column.name == name).unwrap_or_else(|| Column::new(name, label))
}
