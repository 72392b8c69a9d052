//! Tables, figures, and the HTML page that draws whatever its inputs hold.

mod cases;
mod chart;
mod comparison;
mod cost;
mod curves;
mod heat_map;
mod literature;
mod overview;
mod page;
mod spins;
mod tabulate;

pub use comparison::Comparison;
pub use literature::{Claim, Published};
pub use page::write;
pub use tabulate::{Format, spreadsheet_text};

/// Some SVG panels that belong together, each with the name that its file ends in.
#[derive(serde::Serialize)]
struct Figure {
    title: String,
    panels: Vec<(String, String)>,
}
