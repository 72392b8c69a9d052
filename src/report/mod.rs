//! Tables, figures and the HTML report.

mod comparison;
mod tabulate;

pub use comparison::Comparison;
pub use tabulate::{Format, spreadsheet_text};
