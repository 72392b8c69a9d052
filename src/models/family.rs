//! What a built-in model is. Training, checkpoints, files, devices and sampling are written once, for any of them.

use anyhow::Result;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::backend::ModelBackend;
use super::network::Blueprint;
use super::sampling::{Request, Take};
use super::training::Step;
use super::{Dataset, Domain, Reading, Schedule, Trained};
use crate::stage::{Device, Params, Problem};
use crate::system::System;

/// A family of models. The implementing struct holds the parameters that shape its networks and its loss, and is the
/// single source of their ranges and help: `train` takes exactly these, and keys on exactly these.
pub trait Family: Clone + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static {
    /// Its name in `model.json`.
    const NAME: &'static str;
    /// Whether its samples come with their log density.
    const DENSITY: bool = false;
    /// Whether it learns every system, or only the plain XY model.
    const ANY_SYSTEM: bool = false;
    /// Whether its weights serve lattices of any size.
    const ANY_SIZE: bool = false;
    /// The parameters that shape only its loss, so that a further training may change them.
    const LOSS_ONLY: &'static [&'static str] = &[];

    /// What its training carries from step to step, besides the networks. Checkpoints hold it.
    type Memory: Default + Serialize + DeserializeOwned;

    /// Roughly how many core-microseconds one configuration costs in a training step, at the default widths.
    fn effort(&self, size: usize) -> f64;

    /// Roughly how many times the arithmetic of the default widths its networks need.
    fn bulk(&self) -> f64;

    /// Refuses parameters that do not go together, or not with this size, if that is known.
    fn check(&self, _size: Option<usize>) -> Result<(), Problem> {
        Ok(())
    }

    /// Adam's two decay rates.
    fn decay_rates(&self) -> [f32; 2] {
        [0.9, 0.99]
    }

    /// Whether these mean losses show a state that its training never leaves.
    fn has_collapsed(&self, _losses: &Reading) -> bool {
        false
    }

    /// Its networks for a lattice of this side.
    fn blueprints(&self, system: &System, size: usize) -> Vec<Blueprint>;

    /// One step of training, on a batch that it draws from `data`.
    fn step<B: ModelBackend>(&self, data: Dataset, batch: usize, device: &B::Device) -> Step<'_, B, Self::Memory>;

    /// One step of training without data, if it can do that.
    fn step_from_energy<B: ModelBackend>(&self, _: Domain, _batch: usize) -> Option<Step<'_, B, Self::Memory>> {
        None
    }

    /// Draws what is asked for, and hands it to `take` in any order.
    fn sample<B: ModelBackend>(model: &Trained<Self>, request: &Request, device: &B::Device, take: Take) -> Result<()>;

    /// What gives its weights to configurations of this size, if it has a density.
    fn log_weights(_: &Trained<Self>, _size: usize, _: Device) -> Result<Option<Weigher>> {
        Ok(None)
    }

    /// Its parameters after its family's name, as manifests and `model.json` hold them.
    fn described(&self) -> Value {
        let mut described = json!({"family": Self::NAME});
        for (name, value) in json!(self).as_object().into_iter().flatten() {
            described[name] = value.clone();
        }
        described
    }

    /// The reverse of [`Self::described`]; none for another family.
    fn from_description(described: &Value) -> Option<Self> {
        Self::deserialize(described).ok().filter(|_| described["family"] == Self::NAME)
    }
}

/// A name that `model:` can say: a family with its defaults for a lattice of a given side.
pub struct Preset<F> {
    pub name: &'static str,
    /// They may also depend on the parameters that are given.
    pub defaults: fn(usize, &Params) -> (F, Schedule),
    /// Its defaults without data, if it can learn from the energy alone.
    pub from_energy: Option<EnergyDefaults<F>>,
}

type EnergyDefaults<F> = fn(&Domain) -> (F, Schedule);

/// From configurations and their temperature to −E/T − log q of each, but for a constant.
pub type Weigher = Box<dyn Fn(&[f32], f64) -> Vec<f64> + Sync>;
