//! The letters that the files for a paper cannot show. The page has them, so nothing else would warn their author.

use indexmap::IndexSet;
use itertools::Itertools;

use crate::text;

const MOST_NAMED: usize = 6;

/// Of the files of one format.
#[derive(Default)]
pub struct MissingLetters {
    letters: IndexSet<char>,
    files: Vec<String>,
}

impl MissingLetters {
    pub fn add(&mut self, file: &str, letters: IndexSet<char>) {
        if !letters.is_empty() {
            self.letters.extend(letters);
            self.files.push(file.to_owned());
        }
    }

    /// `shown` is what the files have in their place.
    pub fn note(&self, shown: &str) -> Option<String> {
        let first = self.files.first()?;
        let files =
            if self.files.len() > 1 { format!("{first} and {} more", self.files.len() - 1) } else { first.clone() };
        // Some letters are invisible, and the terminal may lack the others too.
        let named =
            self.letters.iter().take(MOST_NAMED).map(|&letter| format!("{letter} (U+{:04X})", u32::from(letter)));
        let letters = named.chain((self.letters.len() > MOST_NAMED).then(|| "others".to_owned())).join(", ");
        Some(text::printable(&format!("in {files}, {shown} for {letters}; `labels` can give other words")))
    }
}
