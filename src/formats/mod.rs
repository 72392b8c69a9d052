//! Configurations and tables as they lie on disk.

mod configurations;
pub(crate) mod files;
mod manifest;
pub(crate) mod marks;
pub(crate) mod npy;
mod table;

pub use configurations::{ANGLES, Configurations, ConfigurationsWriter, LOG_DENSITY, LOG_WEIGHT, TEMPERATURES};
pub(crate) use manifest::MODEL_CARD;
pub use manifest::{Lineage, MANIFEST, Manifest, ModelIdentity, Source, TrainingData};
pub use table::{Cell, Row, Table};

/// Temperatures this close are the same temperature.
pub const TEMPERATURE_TOLERANCE: f64 = 1e-9;

/// Where `temperature` stands in `temperatures`.
pub fn position_of(temperature: f64, temperatures: &[f64]) -> Option<usize> {
    temperatures.iter().position(|other| (other - temperature).abs() <= TEMPERATURE_TOLERANCE)
}
