//! The built-in stage kinds, each a small adapter between the engine and the physics.

mod bkt;
mod correct;
mod counter;
mod equilibrium;
mod import;
mod mcmc;
mod metrics;
mod notes;
mod observables;
mod outlook;
mod plugin;
mod refine;
mod report;
mod sample;
mod survey;
mod temperatures;
mod train;
mod transition;

pub use plugin::add_plugins;

use crate::stage::Registry;

/// All built-in kinds.
pub fn registry() -> Registry {
    Registry::default()
        .with::<mcmc::Mcmc>()
        .with::<import::Import>()
        .with::<train::Train>()
        .with::<sample::Sample>()
        .with::<refine::Refine>()
        .with::<correct::Correct>()
        .with::<observables::Observables>()
        .with::<metrics::Metrics>()
        .with::<transition::Transition>()
        .with::<bkt::Bkt>()
        .with::<report::Report>()
}

/// A whole number as a `serde` default.
fn whole<const N: usize>() -> usize {
    N
}

/// True as a `serde` default.
fn yes() -> bool {
    true
}
