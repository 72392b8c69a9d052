//! Numbers to drawings: charts, heat maps, lattices and the experiment's graph.

mod axis;
mod chart;
mod curve;
mod figure;
pub mod graph;
pub mod heat_map;
pub mod lattice;
mod legend;
mod palette;
mod plotted;

pub use axis::Axis;
pub use chart::{Chart, Shade};
pub use curve::{Curve, Point};
pub use figure::{Figure, Layout, Readout};
pub use palette::{MOST_CURVES, Palette};
