//! The built-in stage kinds, each a small adapter between the engine and the physics.

mod bkt;
mod built_in_model;
mod correct;
mod counter;
mod crossing;
mod drawing;
mod equilibrium;
mod import;
mod mcmc;
mod metrics;
mod model;
mod notes;
mod observables;
mod outlook;
mod over_sizes;
mod pick;
mod plugin;
mod refine;
mod report;
mod sample;
mod survey;
mod temperatures;
mod train;
mod transition;

pub(crate) use plugin::PLUGINS;
pub use plugin::{add_plugins, code_of_plugins};

use std::sync::Arc;

use crate::models;
use crate::stage::Registry;
use built_in_model::BuiltIn;
use model::Models;

/// All built-in kinds.
pub fn registry() -> Registry {
    let mut registry = Registry::default().with::<mcmc::Mcmc>().with::<import::Import>();
    offer_models(&mut registry, built_in_models());
    registry
        .with::<refine::Refine>()
        .with::<correct::Correct>()
        .with::<observables::Observables>()
        .with::<metrics::Metrics>()
        .with::<pick::Pick>()
        .with::<transition::Transition>()
        .with::<bkt::Bkt>()
        .with::<crossing::BinderCrossing>()
        .with::<report::Report>()
}

fn built_in_models() -> Models {
    Models::default()
        .with(BuiltIn::new(models::IMPLICIT_GAN))
        .with(BuiltIn::new(models::C_GAN))
        .with(BuiltIn::new(models::C_HG_VAE))
        .with(BuiltIn::new(models::AUTOREGRESSIVE))
}

/// Makes these the models of `train` and `sample`.
fn offer_models(registry: &mut Registry, models: Models) {
    registry.add(Arc::new(train::Train::new(models.clone())));
    registry.add(Arc::new(sample::Sample::new(models)));
}

/// A whole number as a `serde` default.
fn whole<const N: usize>() -> usize {
    N
}

/// True as a `serde` default.
fn yes() -> bool {
    true
}
