//! YAML text to a plain tree of bounded size, and the way back from a path of keys to its line.

use std::cell::Cell;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use super::decimal_commas;
use crate::text;

/// How deep lists, maps and references may nest.
pub const DEEPEST: usize = 64;
/// How large a tree may grow through aliases or references: each value counts one, and text one per 16 bytes.
pub const LARGEST_TREE: usize = 1_000_000;

const MERGE: &str = "<<";

/// Text that cannot be read as YAML.
pub struct SyntaxError {
    pub line: usize,
    pub cause: String,
    pub advice: &'static str,
}

pub fn parse(text: &str) -> Result<Value, SyntaxError> {
    check_nesting(text)?;
    if let Some(line) = decimal_commas::line_of_first(text, |marked| tree(marked).ok()) {
        return Err(SyntaxError {
            line,
            cause: "this list seems to hold a decimal comma, which YAML reads as two numbers".to_owned(),
            advice: "write decimal points, or put a space after every comma of the list",
        });
    }
    tree(text).map_err(|error| {
        let line = error.location().map_or(1, |location| location.line());
        // The parser may stumble over a no-break space only on the next line.
        let looks_spaced =
            |(_, line): &(usize, &str)| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}');
        match (1..=line).zip(text.lines()).filter(looks_spaced).last() {
            Some((line, _)) => SyntaxError {
                line,
                cause: "the line has a no-break space".to_owned(),
                advice: "type its spaces anew; text copied from a web page or a PDF often has these",
            },
            None => explain(error.to_string(), line, text.lines().nth(line - 1).unwrap_or_default()),
        }
    })
}

fn tree(text: &str) -> Result<Value, serde_yaml::Error> {
    Tree { text, budget: &Cell::new(LARGEST_TREE), depth: 0 }.deserialize(serde_yaml::Deserializer::from_str(text))
}

fn explain(message: String, line: usize, written: &str) -> SyntaxError {
    let (cause, advice) = if written.chars().take_while(|letter| letter.is_whitespace()).any(|letter| letter == '\t') {
        ("the line is indented with a tab".to_owned(), "YAML is indented with spaces; replace the tabs")
    } else if written.starts_with("```") {
        ("the line is a Markdown code fence".to_owned(), "delete the lines that start with ```")
    } else if written.contains("${") && message.contains("flow") {
        (message, "inside { } and [ ], YAML wants `${name}` quoted: write \"${name}\" or $name")
    } else if message.contains("duplicate key") {
        (message, "keep one of the two")
    } else if message.contains("decimal comma") {
        (message, "write a decimal point, and no thousands separator")
    } else if message.contains("limit") {
        (message, "use params and axes for what repeats")
    } else {
        (message, "check the indentation, brackets and quotes on this line and the one before")
    };
    SyntaxError { line, cause, advice }
}

/// Refuses what the parser would take quadratic time over.
fn check_nesting(text: &str) -> Result<(), SyntaxError> {
    let mut depth = 0usize;
    for (index, line) in text.lines().enumerate() {
        for letter in line.bytes() {
            depth = (depth + usize::from(b"[{".contains(&letter))).saturating_sub(usize::from(b"]}".contains(&letter)));
            if depth > 16 * DEEPEST {
                let cause = format!("brackets nest deeper than the limit of {DEEPEST}");
                return Err(SyntaxError { line: index + 1, cause, advice: "flatten the file" });
            }
        }
    }
    Ok(())
}

/// Whether `word` is a number with its thousands set apart, such as `10_000`, which YAML takes for text.
fn has_grouped_digits(word: &str) -> bool {
    let whole = word.trim_start_matches(['-', '+']).split('.').next().unwrap_or_default();
    whole.split_once('_').is_some_and(|(first, rest)| {
        first.len() <= 3 && !first.starts_with('0') && rest.split('_').all(|group| group.len() == 3)
    })
}

#[derive(Clone, Copy)]
struct Tree<'a> {
    text: &'a str,
    budget: &'a Cell<usize>,
    depth: usize,
}

impl<'a> Tree<'a> {
    /// What follows `scalar` in the text, if it stands there without quotes.
    ///
    /// The parser does not say how a scalar was written, but it lends out those without escapes as parts of the text.
    fn after_plain(self, scalar: &str) -> Option<&'a str> {
        let start = scalar.as_ptr().addr().checked_sub(self.text.as_ptr().addr())?;
        self.text.get(start + scalar.len()..).filter(|rest| !rest.starts_with(['"', '\'']))
    }

    /// What is wrong with `key` as the next key of a map with these fields.
    fn objection(self, key: &str, fields: &Map<String, Value>, after_number: bool) -> Option<String> {
        // `{from: 0,8}` is read as `{from: 0, 8: null}`, but its `8` has no colon.
        let is_fraction = after_number
            && key.starts_with(|letter: char| letter.is_ascii_digit())
            && text::number(key).is_some()
            && self.after_plain(key).is_some_and(|rest| !rest.trim_start().starts_with(':'));
        if is_fraction {
            return Some(format!("a decimal comma has split `,{key}` from its number"));
        }
        fields.contains_key(key).then(|| format!("duplicate key `{key}`"))
    }

    fn spend<E: de::Error>(self, cost: usize) -> Result<Self, E> {
        let left = self.budget.get().checked_sub(cost);
        self.budget
            .set(left.ok_or_else(|| E::custom(format!("aliases expand past the limit of {LARGEST_TREE} values")))?);
        if self.depth > DEEPEST {
            return Err(E::custom(format!("values nest deeper than the limit of {DEEPEST}")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }

    fn leaf<E: de::Error>(self, value: impl Into<Value>) -> Result<Value, E> {
        let value = value.into();
        self.spend(1 + value.as_str().map_or(0, str::len) / 16).map(|_| value)
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a number, text, list or map, without a tag")
    }

    fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
        self.leaf(Value::Null)
    }

    fn visit_none<E: de::Error>(self) -> Result<Value, E> {
        self.leaf(Value::Null)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Value, E> {
        self.leaf(value)
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if value.is_finite() { self.leaf(value) } else { Err(E::custom(format!("{value} is not a finite number"))) }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        let may_be_number = has_grouped_digits(value) && self.after_plain(value).is_some();
        self.leaf(may_be_number.then(|| text::number_value(value)).flatten().unwrap_or_else(|| value.into()))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.spend(1)?;
        std::iter::from_fn(|| access.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let inner = self.spend(1)?;
        let (mut fields, mut merged) = (Map::new(), Vec::new());
        let mut after_number = false;
        while let Some(key) = access.next_key_seed(Key(|key: &str| self.objection(key, &fields, after_number)))? {
            inner.spend(key.len() / 16)?;
            let value = access.next_value_seed(inner)?;
            after_number = value.is_number();
            match value {
                Value::Array(maps) if key == MERGE => merged.extend(maps),
                map if key == MERGE => merged.push(map),
                value => drop(fields.insert(key, value)),
            }
        }
        // Merged maps were read, and so merged, before this one: chains need nothing more.
        for map in merged {
            let Value::Object(map) = map else { return Err(de::Error::custom("`<<` takes a map or a list of maps")) };
            for (key, value) in map {
                fields.entry(key).or_insert(value);
            }
        }
        Ok(fields.into())
    }
}

/// Reads a key as it is written, and fails there, so with its line, if the function objects to it.
struct Key<F>(F);

impl<'de, F: FnOnce(&str) -> Option<String>> DeserializeSeed<'de> for Key<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<String, D::Error> {
        deserializer.deserialize_str(self)
    }
}

impl<F: FnOnce(&str) -> Option<String>> Visitor<'_> for Key<F> {
    type Value = String;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a name as the key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        (self.0)(key).map_or_else(|| Ok(key.to_owned()), |objection| Err(E::custom(objection)))
    }
}

/// The line of the key or the list's item at `path`, or of its nearest ancestor that the text holds.
///
/// The parser gives positions only in errors, so this parses again and fails on purpose at that key.
pub fn line_of(text: &str, path: &[String]) -> usize {
    let line = |length: usize| {
        let found = Cell::new(false);
        let error = Seek { path: &path[..length], found: &found }
            .deserialize(serde_yaml::Deserializer::from_str(text))
            .err()?;
        error.location().filter(|_| found.get()).map(|location| location.line())
    };
    (1..=path.len()).rev().find_map(line).unwrap_or(1)
}

#[derive(Clone, Copy)]
struct Seek<'a> {
    path: &'a [String],
    found: &'a Cell<bool>,
}

impl<'de> DeserializeSeed<'de> for Seek<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        // The end of the path is an item of a list. Whatever that holds, reading it fails.
        self.found.set(self.path.is_empty());
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Seek<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a map or a list")
    }

    /// An item of a list is named by its place.
    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let (place, rest) = self.path.split_first().ok_or_else(|| de::Error::custom("found"))?;
        if let Ok(place) = place.parse::<usize>() {
            for _ in 0..place {
                access.next_element::<IgnoredAny>()?;
            }
            access.next_element_seed(Seek { path: rest, ..self })?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        let (wanted, rest) = self.path.split_first().ok_or_else(|| de::Error::custom("found"))?;
        let stop_here = |key: &str| {
            self.found.set(self.path == [key]);
            self.found.get().then(String::new)
        };
        while let Some(key) = access.next_key_seed(Key(stop_here))? {
            if key == *wanted {
                access.next_value_seed(Seek { path: rest, ..self })?;
            } else {
                access.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
