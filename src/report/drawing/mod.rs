//! A drawing as a list of shapes, from which both its SVG and its PDF are written.
//!
//! Lengths are in points, from the top left corner.

pub mod font;
pub mod pdf;
pub mod svg;

pub const POINTS_PER_MILLIMETRE: f64 = 72.0 / 25.4;

/// The size of labels, which journals want between 7 and 9 points.
pub const LETTERS: f64 = 7.5;
/// From one line of labels to the next.
pub const LINE: f64 = 9.5;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct At {
    pub x: f64,
    pub y: f64,
}

pub fn at(x: f64, y: f64) -> At {
    At { x, y }
}

#[derive(Clone, Copy)]
pub struct Rectangle {
    pub left: f64,
    pub top: f64,
    pub right: f64,
    pub bottom: f64,
}

impl Rectangle {
    pub fn width(&self) -> f64 {
        self.right - self.left
    }

    pub fn height(&self) -> f64 {
        self.bottom - self.top
    }

    pub fn centre(&self) -> At {
        at((self.left + self.right) / 2.0, (self.top + self.bottom) / 2.0)
    }

    /// Its outline, which ends where it starts.
    pub fn outline(&self) -> Vec<At> {
        let Self { left, top, right, bottom } = *self;
        vec![at(left, top), at(right, top), at(right, bottom), at(left, bottom), at(left, top)]
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Ink {
    /// Black on paper, and the colour of the text on a dark page.
    Plain,
    Colour([u8; 3]),
}

#[derive(Clone, Copy)]
pub struct Pen {
    pub ink: Ink,
    pub width: f64,
    /// The lengths of its dashes and gaps in turn; none for a solid line.
    pub dashes: &'static [f64],
}

impl Pen {
    pub fn solid(ink: Ink, width: f64) -> Self {
        Self { ink, width, dashes: &[] }
    }
}

/// Which part of a text lies at its place.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Start,
    Middle,
    End,
}

#[derive(Clone)]
pub struct Text {
    pub words: String,
    /// Halfway up its digits, so that a tick's label is level with the tick.
    pub at: At,
    pub anchor: Anchor,
    pub ink: Ink,
    /// Whether it reads from the bottom up.
    pub is_turned: bool,
}

impl Text {
    pub fn new(words: &str, at: At, anchor: Anchor) -> Self {
        Self { words: crate::text::printable(words), at, anchor, ink: Ink::Plain, is_turned: false }
    }

    /// Its place on the line that its letters stand on.
    fn baseline(&self) -> At {
        let drop = 0.36 * LETTERS;
        if self.is_turned { at(self.at.x + drop, self.at.y) } else { at(self.at.x, self.at.y + drop) }
    }
}

#[derive(Clone)]
pub enum Shape {
    Lines {
        lines: Vec<Vec<At>>,
        pen: Pen,
    },
    Areas {
        outlines: Vec<Vec<At>>,
        ink: Ink,
        opacity: f64,
    },
    Text(Text),
    /// Shapes that are cut off at the edge of a rectangle.
    Clipped {
        within: Rectangle,
        shapes: Vec<Shape>,
    },
    /// A shape that shows some words under the pointer.
    Hinted {
        hint: String,
        shape: Box<Shape>,
    },
}

impl Shape {
    pub fn line(points: Vec<At>, pen: Pen) -> Self {
        Self::Lines { lines: vec![points], pen }
    }

    pub fn area(outline: Vec<At>, ink: Ink, opacity: f64) -> Self {
        Self::Areas { outlines: vec![outline], ink, opacity }
    }

    pub fn text(words: &str, at: At, anchor: Anchor) -> Self {
        Self::Text(Text::new(words, at, anchor))
    }

    /// Lines of text, the first of them at `first`.
    pub fn paragraph(lines: &[String], first: At, anchor: Anchor) -> impl Iterator<Item = Self> {
        let place = move |line: usize| at(first.x, first.y + LINE * line as f64);
        lines.iter().enumerate().map(move |(line, words)| Self::text(words, place(line), anchor))
    }

    /// The same, read from the bottom up and centred on `first`.
    pub fn turned_paragraph(lines: &[String], first: At) -> impl Iterator<Item = Self> {
        lines.iter().enumerate().map(move |(line, words)| {
            let place = at(first.x + LINE * line as f64, first.y);
            Self::Text(Text { is_turned: true, ..Text::new(words, place, Anchor::Middle) })
        })
    }
}

/// The outline of a regular polygon whose first corner points up, after a turn by this share of a side.
pub fn polygon(centre: At, radius: f64, corners: usize, turn: f64) -> Vec<At> {
    let corner = |place: usize| {
        let (sin, cos) = (std::f64::consts::TAU * (place as f64 + turn) / corners as f64).sin_cos();
        at(centre.x + radius * sin, centre.y - radius * cos)
    };
    (0..corners).map(corner).collect()
}

#[derive(Clone, Default)]
pub struct Scene {
    pub width: f64,
    pub height: f64,
    pub shapes: Vec<Shape>,
}

/// A scene with the place of its top left corner in a larger drawing.
pub struct Placed {
    pub corner: At,
    pub scene: Scene,
}

/// Scenes side by side on white paper.
pub struct Drawing {
    pub width: f64,
    pub height: f64,
    pub parts: Vec<Placed>,
}
