//! Drawings as PDF: one page of vectors, whose text can be searched and whose typeface is embedded, as journals ask.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use indexmap::IndexSet;
use pdf_writer::types::{CidFontType, FontFlags, LineJoinStyle, SystemInfo, UnicodeCmap};
use pdf_writer::{Content, Finish, Name, Pdf, Rect, Ref, Str};
use subsetter::GlyphRemapper;
use ttf_parser::GlyphId;

use super::font::{self, FACE};
use super::{Anchor, At, Drawing, Ink, LETTERS, Shape, Text};

const CATALOG: Ref = Ref::new(1);
const PAGES: Ref = Ref::new(2);
const PAGE: Ref = Ref::new(3);
const CONTENT: Ref = Ref::new(4);
const FONT: Ref = Ref::new(5);
const GLYPHS: Ref = Ref::new(6);
const FONT_DESCRIPTOR: Ref = Ref::new(7);
const FONT_FILE: Ref = Ref::new(8);
const LETTERS_OF_GLYPHS: Ref = Ref::new(9);

const FONT_RESOURCE: Name = Name(b"F");
/// The text is written as the numbers of its glyphs.
const IDENTITY: SystemInfo = SystemInfo { registry: Str(b"Adobe"), ordering: Str(b"Identity"), supplement: 0 };

pub struct File {
    pub bytes: Vec<u8>,
    /// Those that the typeface lacks.
    pub missing_letters: IndexSet<char>,
}

pub fn file(drawing: &Drawing) -> Result<File> {
    let mut painter = Painter::new();
    // PDF counts from the bottom.
    painter.content.transform([1.0, 0.0, 0.0, -1.0, 0.0, drawing.height as f32]);
    painter.content.set_line_join(LineJoinStyle::RoundJoin);
    for part in &drawing.parts {
        painter.content.save_state().transform([1.0, 0.0, 0.0, 1.0, part.corner.x as f32, part.corner.y as f32]);
        part.scene.shapes.iter().for_each(|shape| painter.paint(shape));
        painter.content.restore_state();
    }

    let mut pdf = Pdf::new();
    // pdfLaTeX warns of anything newer.
    pdf.set_version(1, 5);
    pdf.catalog(CATALOG).pages(PAGES);
    pdf.pages(PAGES).kids([PAGE]).count(1);
    let mut page = pdf.page(PAGE);
    page.parent(PAGES).contents(CONTENT).media_box(Rect::new(0.0, 0.0, drawing.width as f32, drawing.height as f32));
    let mut resources = page.resources();
    resources.fonts().pair(FONT_RESOURCE, FONT);
    let mut states = resources.ext_g_states();
    for &percent in &painter.opacities {
        let mut state = states.insert(Name(opacity_name(percent).as_bytes())).dict();
        state.pair(Name(b"ca"), f32::from(percent) / 100.0);
    }
    states.finish();
    resources.finish();
    page.finish();
    embed_font(&mut pdf, &painter)?;
    pdf.stream(CONTENT, &painter.content.finish());
    Ok(File { bytes: pdf.finish(), missing_letters: painter.missing_letters })
}

fn opacity_name(percent: u8) -> String {
    format!("O{percent}")
}

/// Writes shapes into a page, and notes what resources they need.
struct Painter {
    content: Content,
    /// In percent.
    opacities: IndexSet<u8>,
    /// Numbers the glyphs that are used, for a font file that holds no others.
    glyphs: GlyphRemapper,
    /// What each of those numbers spells.
    letters: BTreeMap<u16, char>,
    missing_letters: IndexSet<char>,
}

impl Painter {
    fn new() -> Self {
        Self {
            content: Content::new(),
            opacities: IndexSet::new(),
            glyphs: GlyphRemapper::new(),
            letters: BTreeMap::new(),
            missing_letters: IndexSet::new(),
        }
    }

    fn paint(&mut self, shape: &Shape) {
        self.content.save_state();
        match shape {
            Shape::Lines { lines, pen } if lines.iter().any(|line| !line.is_empty()) => {
                let [red, green, blue] = shares(pen.ink);
                self.content.set_stroke_rgb(red, green, blue).set_line_width(pen.width as f32);
                self.content.set_dash_pattern(pen.dashes.iter().map(|&length| length as f32), 0.0);
                self.trace(lines);
                self.content.stroke();
            }
            Shape::Areas { outlines, ink, opacity } if outlines.iter().any(|outline| !outline.is_empty()) => {
                let ([red, green, blue], percent) = (shares(*ink), (100.0 * opacity).round() as u8);
                self.opacities.insert(percent);
                self.content.set_parameters(Name(opacity_name(percent).as_bytes())).set_fill_rgb(red, green, blue);
                self.trace(outlines);
                self.content.fill_nonzero();
            }
            Shape::Lines { .. } | Shape::Areas { .. } => {}
            Shape::Text(text) => self.write(text),
            Shape::Clipped { within, shapes } => {
                self.trace(&[within.outline()]);
                self.content.clip_nonzero().end_path();
                shapes.iter().for_each(|shape| self.paint(shape));
            }
            Shape::Hinted { shape, .. } => self.paint(shape),
        }
        self.content.restore_state();
    }

    fn trace(&mut self, lines: &[Vec<At>]) {
        let rounded = |length: f64| (length * 100.0).round() as f32 / 100.0;
        for (first, rest) in lines.iter().filter_map(|line| line.split_first()) {
            self.content.move_to(rounded(first.x), rounded(first.y));
            for point in rest {
                self.content.line_to(rounded(point.x), rounded(point.y));
            }
        }
    }

    fn write(&mut self, text: &Text) {
        let (mut numbers, mut width) = (Vec::new(), 0.0);
        for letter in text.words.chars() {
            let glyph = font::glyph(letter);
            let number = self.glyphs.remap(glyph.0);
            let is_missing = glyph == GlyphId(0);
            self.missing_letters.extend(is_missing.then_some(letter));
            self.letters.insert(number, if is_missing { char::REPLACEMENT_CHARACTER } else { letter });
            numbers.extend(number.to_be_bytes());
            width += LETTERS * font::advance(glyph);
        }
        let before = match text.anchor {
            Anchor::Start => 0.0,
            Anchor::Middle => width / 2.0,
            Anchor::End => width,
        };
        // Each matrix also undoes the page's mirror.
        let At { x, y } = text.baseline();
        let matrix =
            if text.is_turned { [0.0, -1.0, -1.0, 0.0, x, y + before] } else { [1.0, 0.0, 0.0, -1.0, x - before, y] };
        let [red, green, blue] = shares(text.ink);
        self.content.set_fill_rgb(red, green, blue).begin_text().set_font(FONT_RESOURCE, LETTERS as f32);
        self.content.set_text_matrix(matrix.map(|entry| entry as f32)).show(Str(&numbers)).end_text();
    }
}

fn shares(ink: Ink) -> [f32; 3] {
    match ink {
        Ink::Plain => [0.0; 3],
        Ink::Colour(bytes) => bytes.map(|byte| f32::from(byte) / 255.0),
    }
}

fn embed_font(pdf: &mut Pdf, painter: &Painter) -> Result<()> {
    // Six capitals mark a subset. Programs that merge PDFs take subsets of one name for the same, so they are a hash.
    let hash = blake3::hash(painter.letters.values().collect::<String>().as_bytes());
    let tag: String = hash.as_bytes()[..6].iter().map(|byte| char::from(b'A' + byte % 26)).collect();
    let name = format!("{tag}+{}", font::NAME);
    let name = Name(name.as_bytes());
    let thousandths = |length: i16| 1000.0 * font::in_ems(length) as f32;

    pdf.type0_font(FONT)
        .base_font(name)
        .encoding_predefined(Name(b"Identity-H"))
        .descendant_font(GLYPHS)
        .to_unicode(LETTERS_OF_GLYPHS);
    let widths = painter.glyphs.remapped_gids().map(|glyph| 1000.0 * font::advance(GlyphId(glyph)) as f32);
    pdf.cid_font(GLYPHS)
        .subtype(CidFontType::Type2)
        .base_font(name)
        .system_info(IDENTITY)
        .font_descriptor(FONT_DESCRIPTOR)
        .cid_to_gid_map_predefined(Name(b"Identity"))
        .widths()
        .consecutive(0, widths);
    let bounds = FACE.global_bounding_box();
    let [left, bottom, right, top] = [bounds.x_min, bounds.y_min, bounds.x_max, bounds.y_max].map(thousandths);
    pdf.font_descriptor(FONT_DESCRIPTOR)
        .name(name)
        .flags(FontFlags::SYMBOLIC)
        .bbox(Rect::new(left, bottom, right, top))
        .italic_angle(0.0)
        .ascent(thousandths(FACE.ascender()))
        .descent(thousandths(FACE.descender()))
        .cap_height(thousandths(FACE.capital_height().unwrap_or(FACE.ascender())))
        .stem_v(90.0)
        .font_file2(FONT_FILE);
    let subset = subsetter::subset(font::file(), 0, &painter.glyphs).map_err(|error| anyhow!("{error}"))?;
    pdf.stream(FONT_FILE, &subset).pair(Name(b"Length1"), subset.len() as i32);

    let mut spelling = UnicodeCmap::new(Name(b"Custom"), IDENTITY);
    painter.letters.iter().for_each(|(&number, &letter)| spelling.pair(number, letter));
    pdf.cmap(LETTERS_OF_GLYPHS, &spelling.finish());
    Ok(())
}
