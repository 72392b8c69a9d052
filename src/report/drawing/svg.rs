//! Drawings as SVG. Each scene is an element of its own, so that the page can rearrange them for a narrow window.

use itertools::Itertools;

use super::{Anchor, At, Drawing, Ink, LETTERS, POINTS_PER_MILLIMETRE, Pen, Placed, Shape, Text, font};

pub fn file(drawing: &Drawing) -> String {
    format!("{}{}</svg>\n", opening(drawing), drawing.parts.iter().map(element).join(""))
}

/// What stands in the file before the scenes.
pub fn opening(drawing: &Drawing) -> String {
    let (width, height) = (length(drawing.width), length(drawing.height));
    let [paper_width, paper_height] = [drawing.width, drawing.height].map(|side| length(side / POINTS_PER_MILLIMETRE));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{paper_width}mm\" height=\"{paper_height}mm\" \
         viewBox=\"0 0 {width} {height}\"><rect width=\"{width}\" height=\"{height}\" fill=\"#fff\"/>"
    )
}

pub fn element(Placed { corner, scene }: &Placed) -> String {
    let [x, y, width, height] = [corner.x, corner.y, scene.width, scene.height].map(length);
    format!(
        "<svg x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" viewBox=\"0 0 {width} {height}\" \
         font-family=\"{}\" font-size=\"{LETTERS}\" fill=\"currentColor\" stroke-linejoin=\"round\">{}</svg>",
        font::FAMILIES,
        scene.shapes.iter().map(markup).join("")
    )
}

/// A tenth of a point is finer than any printer, and keeps the page small.
pub fn length(points: f64) -> f64 {
    // Adding zero turns −0 into 0.
    (points * 10.0).round() / 10.0 + 0.0
}

fn markup(shape: &Shape) -> String {
    match shape {
        Shape::Lines { lines, pen: Pen { ink, width, dashes } } => {
            let dashes = if dashes.is_empty() {
                String::new()
            } else {
                format!(" stroke-dasharray=\"{}\"", dashes.iter().join(" "))
            };
            let (path, colour) = (path(lines), colour(*ink));
            format!("<path d=\"{path}\" fill=\"none\" stroke=\"{colour}\" stroke-width=\"{width}\"{dashes}/>")
        }
        Shape::Areas { outlines, ink, opacity } => {
            let opacity = if *opacity < 1.0 { format!(" opacity=\"{opacity}\"") } else { String::new() };
            format!("<path d=\"{}\" fill=\"{}\"{opacity}/>", path(outlines), colour(*ink))
        }
        Shape::Text(text) => text_markup(text),
        // An inner element clips without the identifier that a clip path needs, which must be unique on the page.
        Shape::Clipped { within, shapes } => {
            let [x, y, width, height] = [within.left, within.top, within.width(), within.height()].map(length);
            format!(
                "<svg x=\"{x}\" y=\"{y}\" width=\"{width}\" height=\"{height}\" \
                 viewBox=\"{x} {y} {width} {height}\">{}</svg>",
                shapes.iter().map(markup).join("")
            )
        }
        Shape::Hinted { hint, shape } => format!("<g><title>{}</title>{}</g>", escaped(hint), markup(shape)),
    }
}

fn path(lines: &[Vec<At>]) -> String {
    let pair = |point: &At| format!("{},{}", length(point.x), length(point.y));
    lines.iter().filter(|line| !line.is_empty()).map(|line| format!("M{}", line.iter().map(pair).join(" "))).join("")
}

fn colour(ink: Ink) -> String {
    match ink {
        Ink::Plain => "currentColor".to_owned(),
        Ink::Colour([red, green, blue]) => format!("#{red:02x}{green:02x}{blue:02x}"),
    }
}

fn text_markup(text: &Text) -> String {
    let (x, y) = (length(text.baseline().x), length(text.baseline().y));
    let mut attributes = format!("x=\"{x}\" y=\"{y}\"");
    attributes += match text.anchor {
        Anchor::Start => "",
        Anchor::Middle => " text-anchor=\"middle\"",
        Anchor::End => " text-anchor=\"end\"",
    };
    if text.is_turned {
        attributes += &format!(" transform=\"rotate(-90 {x} {y})\"");
    }
    if text.ink != Ink::Plain {
        attributes += &format!(" fill=\"{}\"", colour(text.ink));
    }
    format!("<text {attributes}>{}</text>", escaped(&text.words))
}

fn escaped(words: &str) -> String {
    crate::text::printable(words).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
