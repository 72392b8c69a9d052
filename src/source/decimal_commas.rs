//! Lists such as `[0,5, 1,5]`, which YAML would silently read as four numbers.

use serde_json::Value;

use crate::text;

/// With a line number after it, this stands in for what a suspect pair of brackets holds.
const MARK: &str = "decimal-comma-on-line-";

/// The line of the first list in `text` that seems to hold a decimal comma.
///
/// Only the parser knows whether brackets are a list, or part of a comment or of some text. So what suspect brackets
/// hold is replaced by a mark, and the marked text is parsed: a real list then has the mark as its only item.
pub fn line_of_first(text: &str, parse: impl Fn(&str) -> Option<Value>) -> Option<usize> {
    let (mut marked, mut line) = (String::new(), 1);
    for piece in text.split_inclusive('[') {
        match piece.split_once(']') {
            Some((list, rest)) if !marked.is_empty() && has_decimal_commas(list) => {
                marked += &format!("{MARK}{line}]{rest}");
            }
            _ => marked += piece,
        }
        line += piece.matches('\n').count();
    }
    if marked == text { None } else { first_mark(&parse(&marked)?) }
}

fn first_mark(value: &Value) -> Option<usize> {
    match value {
        Value::Array(items) => match &items[..] {
            [Value::String(only)] => only.strip_prefix(MARK)?.parse().ok(),
            _ => items.iter().filter_map(first_mark).min(),
        },
        Value::Object(fields) => fields.values().filter_map(first_mark).min(),
        _ => None,
    }
}

/// Whether a list separates some numbers by a comma and a space, and some by a bare comma.
fn has_decimal_commas(list: &str) -> bool {
    let words = list.split_whitespace().map(|word| word.trim_end_matches(','));
    let items: Vec<&str> = words.filter(|item| !item.is_empty()).collect();
    items.len() > 1
        && items.iter().any(|item| item.contains(','))
        && items.iter().all(|item| text::number(&item.replace(',', ".")).is_some())
}
