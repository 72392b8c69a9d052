//! Numbers and names as people type them, and as they are shown again.

use std::cmp::Ordering;
use std::io::Read;

use itertools::Itertools;
use serde_json::Value;

/// The text of a file as UTF-8: without its byte-order mark, and converted if that says UTF-16.
pub fn decoded(file: impl Read) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(file)
}

/// The number that `text` spells, with `_` allowed between digits.
pub fn number(text: &str) -> Option<f64> {
    let text = text.trim();
    let digits = text.replace('_', "");
    digits.parse().ok().filter(|number: &f64| number.is_finite() && !text.starts_with('_') && !text.ends_with('_'))
}

/// Gives every number in `value` one form: `4.0` and `4e0` become `4`. Text stays as it is.
pub fn normalise_numbers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise_numbers),
        Value::Object(fields) => fields.values_mut().for_each(normalise_numbers),
        Value::Number(number) if number.is_f64() => *value = number.as_f64().map_or(Value::Null, normal_form),
        _ => {}
    }
}

fn normal_form(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 9e15 { (number as i64).into() } else { number.into() }
}

/// The number that `text` spells, in the form of [`normalise_numbers`]. A seed keeps all its 64 bits.
pub fn number_value(text: &str) -> Option<Value> {
    text.parse::<u64>().ok().map(Value::from).or_else(|| number(text).map(normal_form))
}

/// A value as it is shown in labels and messages. `"4"` and `4.0` are both `4`; `"007"` and text in a list or map stay as typed.
pub fn label(value: &Value) -> String {
    if let Value::String(text) = value {
        let is_padded = matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]);
        return number_value(text).filter(|_| !is_padded).map_or_else(|| text.clone(), |number| number.to_string());
    }
    let mut value = value.clone();
    normalise_numbers(&mut value);
    value.sort_all_objects();
    value.to_string()
}

/// Like [`label`], with a long list cut to its ends.
pub fn brief(value: &Value) -> String {
    match value.as_array().map(Vec::as_slice) {
        Some(items @ [first, _, _, _, .., last]) => {
            format!("[{}, ..., {}] ({} values)", label(first), label(last), items.len())
        }
        _ => label(value),
    }
}

/// Orders labels with numbers first, by value.
pub fn compare_labels(a: &str, b: &str) -> Ordering {
    let rank = |label| number(label).unwrap_or(f64::INFINITY);
    rank(a).total_cmp(&rank(b)).then_with(|| a.cmp(b))
}

/// A number with so many significant digits. A whole one keeps all of its own.
pub fn rounded(number: f64, digits: usize) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.*e}", digits - 1).parse().unwrap_or(number) }
}

/// The digits with which to label these numbers: four, or more if four do not tell them apart.
pub fn telling_digits(numbers: &[f64]) -> usize {
    let are_distinct = |&digits: &usize| numbers.iter().map(|&number| rounded(number, digits).to_bits()).all_unique();
    (4..=12).find(are_distinct).unwrap_or(4)
}

/// `text` with what could lead to another folder, and each of `also`, written as `%XX`. No two texts meet.
pub fn path_escaped(text: &str, also: &str) -> String {
    let needs_escape = |letter: char| letter.is_control() || "/\\%".contains(letter) || also.contains(letter);
    text.chars()
        .map(|letter| if needs_escape(letter) { format!("%{:02X}", letter as u32) } else { letter.into() })
        .collect()
}

/// `name`, or if a file system would find that too long, its start and its hash.
pub fn shortened(name: String) -> String {
    const LONGEST: usize = 200;
    if name.len() <= LONGEST {
        return name;
    }
    format!("{}%{}", &name[..name.floor_char_boundary(LONGEST)], &blake3::hash(name.as_bytes()).to_hex()[..16])
}

/// A user's name for something, as the name of one visible file or folder.
pub fn file_name(name: &str) -> String {
    shortened(path_escaped(name, if name.starts_with('.') { "." } else { "" }))
}

/// Advice for a name that is not among `known`: the nearest, or else all of them.
pub fn suggest<S: AsRef<str>>(name: &str, known: impl IntoIterator<Item = S>) -> String {
    const MOST_LISTED: usize = 30;
    let known = known.into_iter().collect_vec();
    let likeness = |other: &S| strsim::jaro_winkler(&name.to_lowercase(), &other.as_ref().to_lowercase());
    match known.iter().map(|other| (likeness(other), other.as_ref())).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, nearest)) if likeness > 0.75 => format!("did you mean `{nearest}`?"),
        Some(_) => format!(
            "the choices are {}",
            known.iter().take(MOST_LISTED).map(|name| format!("`{}`", name.as_ref())).join(", ")
        ),
        None => "there is none to choose from".to_owned(),
    }
}

/// A duration to the precision that a person waiting for it wants.
pub fn duration(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{seconds:.1} s")
    } else {
        humantime::format_duration(std::time::Duration::from_secs(seconds as u64)).to_string()
    }
}

/// `text` on one line, without anything that a terminal or an XML parser would act on.
pub fn printable(text: &str) -> String {
    text.replace(|letter: char| letter.is_control() || ['\u{fffe}', '\u{ffff}'].contains(&letter), " ")
}
