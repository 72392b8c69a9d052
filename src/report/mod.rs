//! Tables, figures, and the HTML page that draws whatever its inputs hold.

mod cases;
mod chart;
mod claims;
mod comparison;
mod cost;
mod curves;
mod heat_map;
mod lattice;
mod literature;
pub mod notes;
mod overview;
mod page;
mod tabulate;

pub use claims::Claim;
pub use comparison::{Comparison, Summarised};
pub use lattice::Picturing;
pub use literature::Published;
pub use page::Page;
pub use tabulate::{Format, spreadsheet_text};

/// Some SVG panels that belong together, each with the name that its file ends in.
#[derive(serde::Serialize)]
struct Figure {
    title: String,
    panels: Vec<(String, String)>,
}
