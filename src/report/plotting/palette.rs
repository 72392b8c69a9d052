//! Gives each model one colour, the same in every figure of a report.

use std::collections::HashMap;

use itertools::Itertools;

use crate::report::drawing::Ink;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, and two more that show on white and on black.
const COLOURS: [[u8; 3]; 8] = [
    [0, 114, 178],
    [213, 94, 0],
    [0, 158, 115],
    [204, 121, 167],
    [230, 159, 0],
    [86, 180, 233],
    [136, 102, 221],
    [150, 120, 60],
];

/// As many curves as one chart can tell apart by colour alone.
pub const MOST_CURVES: usize = COLOURS.len();

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Style {
    /// Its place among the colours; none for the black of references.
    pub colour: Option<usize>,
    /// How many earlier curves of its figure have that colour too.
    pub repeat: usize,
}

impl Style {
    pub fn ink(self) -> Ink {
        self.colour.map_or(Ink::Plain, |place| Ink::Colour(COLOURS[place]))
    }
}

#[derive(Default)]
pub struct Palette {
    colours: HashMap<String, usize>,
    /// How many subjects have each colour.
    uses: [usize; COLOURS.len()],
}

impl Palette {
    /// The colour of each subject of one figure. A new one gets the colour that is rarest there, and then overall.
    pub fn colours<'a>(&mut self, subjects: &[&'a str]) -> HashMap<&'a str, usize> {
        let mut here = [0; COLOURS.len()];
        subjects.iter().unique().filter_map(|subject| self.colours.get(*subject)).for_each(|&known| here[known] += 1);
        for &subject in subjects {
            if !self.colours.contains_key(subject) {
                let rarest = (0..COLOURS.len()).min_by_key(|&colour| (here[colour], self.uses[colour])).unwrap_or(0);
                here[rarest] += 1;
                self.uses[rarest] += 1;
                self.colours.insert(subject.to_owned(), rarest);
            }
        }
        subjects.iter().map(|&subject| (subject, self.colours[subject])).collect()
    }
}
