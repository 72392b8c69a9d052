//! A declarative, cached experiment runner for generative models of 2D spin systems.
//!
//! The binary is [`cli::main`] with [`stages::registry`]. A Rust program can add its own
//! [`stage::Stage`] to that registry first: see `examples/custom_kind.rs`.

pub mod cli;
mod engine;
mod experiment;
pub mod figures;
mod finite_size;
pub mod formats;
mod measure;
mod models;
mod monte_carlo;
mod random;
mod report;
mod results;
mod simd;
mod source;
pub mod stage;
pub mod stages;
mod stats;
mod store;
pub mod system;
mod systems;
mod text;
