//! The one typeface of all figures. The binary carries it, so a figure is laid out alike on every machine.

use std::sync::LazyLock;

use ttf_parser::{Face, GlyphId};

use super::LETTERS;

pub const NAME: &str = "DejaVuSans";
/// For SVG. A viewer that lacks the first takes a narrower one, so no label outgrows its room.
pub const FAMILIES: &str = "DejaVu Sans,Helvetica,Arial,sans-serif";

pub fn file() -> &'static [u8] {
    dejavu::sans::regular()
}

pub static FACE: LazyLock<Face<'static>> = LazyLock::new(|| Face::parse(file(), 0).expect("the typeface is built in"));

/// An empty box stands for a letter that the typeface lacks.
pub fn glyph(letter: char) -> GlyphId {
    FACE.glyph_index(letter).unwrap_or_default()
}

/// A length in the typeface's own units, as a share of the letters' size.
pub fn in_ems(length: impl Into<f64>) -> f64 {
    length.into() / f64::from(FACE.units_per_em())
}

pub fn advance(glyph: GlyphId) -> f64 {
    in_ems(FACE.glyph_hor_advance(glyph).unwrap_or(0))
}

fn letter_width(letter: char) -> f64 {
    // A viewer takes a missing letter from another typeface, where it is most often as wide as high.
    LETTERS * FACE.glyph_index(letter).map_or(1.0, advance)
}

pub fn width(words: &str) -> f64 {
    words.chars().map(letter_width).sum()
}

/// `words` in lines that fit into `room`. Nothing is cut off, so labels that differ still do.
pub fn wrapped(words: &str, room: f64) -> Vec<String> {
    let words = crate::text::shortened(crate::text::printable(words));
    let (mut lines, mut line) = (Vec::new(), String::new());
    for piece in words.split_inclusive([' ', '_', '-']) {
        if !line.is_empty() && width(&line) + width(piece.trim_end()) > room {
            lines.push(std::mem::take(&mut line));
        }
        for letter in piece.chars() {
            if letter != ' ' && !line.is_empty() && width(&line) + letter_width(letter) > room {
                lines.push(std::mem::take(&mut line));
            }
            line.push(letter);
        }
    }
    lines.extend((!line.is_empty()).then_some(line));
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}
