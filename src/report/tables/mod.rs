//! Summaries to tables: means over seeds, ranked beside their ceilings, and written for a terminal, a page or a paper.

mod comparison;
mod latex;
mod literature;
mod precision;
mod scoreboard;
mod sheet;
mod tabulate;

pub use comparison::{Comparison, Descriptions, Entry, Summarised};
pub use latex::{latex, missing_in_latex};
pub use literature::{Labels, Published, check_labels, selects};
pub use precision::Precision;
pub use scoreboard::{EVERYWHERE, Line, Rivals, Score, Scoreboard, Shown, prefix_of};
pub use sheet::{Role, Row, Sheet};
pub use tabulate::{Format, csv_text, spreadsheet_text};
