//! A declarative, cached experiment runner for generative models of the 2D XY spin model.
//!
//! The binary is [`cli::main`] with [`stages::registry`]. A Rust program can add its own
//! [`stage::Stage`] to that registry first: see `examples/custom_kind.rs`.

pub mod cli;
mod engine;
mod experiment;
pub mod formats;
mod models;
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
mod text;
mod xy;
