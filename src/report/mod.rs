//! Tables, figures, and the HTML page that draws whatever its inputs hold.

mod automatic;
mod catalogue;
mod claims;
mod configurations;
mod cost;
mod curves;
mod declared;
mod drawing;
mod findings;
mod frame;
mod maps;
mod names;
pub mod notes;
mod page;
mod plotting;
mod section;
mod selection;
mod study;
mod tables;

pub use configurations::Picturing;
pub use declared::Wishes;
pub use page::{is_picture, write};
pub use tables::{Comparison, Descriptions, Format, Shown, Summarised, spreadsheet_text};

pub const PAGE: &str = "report.html";
