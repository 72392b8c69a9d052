//! One part of the page, as the rest of the report fills it.

use indexmap::IndexSet;
use itertools::Itertools;
use serde::Serialize;

use super::names::{Case, Names};
use super::plotting::Figure;
use super::tables::Sheet;

/// In one section. A page that drew every job of a large sweep could not be opened.
pub const MOST_FIGURES: usize = 12;

/// Below `figures/`, so that the names at its top are the user's own.
const AUTOMATIC: &str = "automatic";

pub struct TableFiles {
    /// Without an ending.
    pub name: String,
    pub latex: String,
    /// Those that pdfLaTeX cannot set.
    pub missing_letters: IndexSet<char>,
    pub csv: String,
}

pub struct TitledTable {
    pub title: String,
    pub caption: String,
    pub sheet: Sheet,
    pub files: Option<TableFiles>,
}

/// A job's own picture. The page shows it as an image, in which a browser runs no script and loads nothing.
#[derive(Serialize)]
pub struct Picture {
    pub job: String,
    pub file: String,
    /// The file itself, as an address.
    pub address: String,
    pub is_image: bool,
}

#[derive(Default)]
pub struct Section {
    pub title: String,
    pub caption: String,
    pub tables: Vec<TitledTable>,
    pub figures: Vec<Figure>,
    pub pictures: Vec<Picture>,
    /// What could not be drawn, and why.
    pub notes: Vec<String>,
    /// Whether its figures state a result, and so should open the page.
    pub is_conclusive: bool,
}

impl Section {
    pub fn new(title: &str, caption: &str) -> Self {
        Self { title: title.to_owned(), caption: caption.to_owned(), ..Self::default() }
    }

    pub fn add_table(&mut self, title: &str, caption: &str, sheet: Sheet) -> &mut TitledTable {
        let place = self.tables.len();
        self.tables.push(TitledTable { title: title.to_owned(), caption: caption.to_owned(), sheet, files: None });
        &mut self.tables[place]
    }

    /// Adds a figure that nobody has named. Its files get a plain name from `words`.
    pub fn add_figure(&mut self, words: &str, title: &str, figure: Figure) {
        let words = words.to_lowercase();
        let words = words.split(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter));
        let plain = words.filter(|word| !word.is_empty()).join("-");
        let plain = plain.trim_start_matches('.');
        let name = format!("{AUTOMATIC}/{}", &plain[..plain.floor_char_boundary(150)]);
        self.figures.push(Figure { name, title: title.to_owned(), ..figure });
    }

    /// Adds a figure of these cases. What the user calls them is in its title, but not in its files' name.
    pub fn add_figure_of(&mut self, stem: &str, cases: &[&Case], names: &Names, figure: Figure) {
        self.add_figure(&format!("{stem} {}", Names::default().common(cases)), &names.common(cases), figure);
    }

    pub fn note_left_out(&mut self, cases: usize) {
        self.notes.push(format!(
            "{cases} more cases are not drawn; `only` on the report, or a figure of your own, picks them."
        ));
    }

    pub fn is_empty(&self) -> bool {
        self.tables.is_empty() && self.figures.is_empty() && self.pictures.is_empty() && self.notes.is_empty()
    }
}
