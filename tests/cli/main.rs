//! The real binary, run in temporary projects. Each module covers one behaviour.

mod archive;
mod caching;
mod choosing;
mod commands;
mod crashes;
#[cfg(feature = "cuda")]
mod cuda;
mod devices;
mod exact;
mod from_energy;
mod honest_errors;
mod import;
mod interrupts;
mod leaks;
mod manual;
mod monte_carlo;
mod pinned;
mod plugins;
mod project;
mod properties;
mod report;
mod slurm;
mod store;
mod training;
mod wrong_files;
