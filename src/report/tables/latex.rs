//! A table as a LaTeX `tabular` that needs no package, and in which all labels stay text.

use indexmap::IndexSet;
use itertools::Itertools;

use super::sheet::{Number, Row, Sheet};
use crate::report::names::GREEK;
use crate::text;

pub fn latex(sheet: &Sheet) -> String {
    let columns = "l".repeat(sheet.naming.len()) + &"r".repeat(sheet.headings.len());
    let mut text = format!("\\begin{{tabular}}{{{columns}}}\n\\hline\n");
    text += &format!("{} \\\\\n\\hline\n", sheet.header().iter().map(|cell| escaped(cell)).join(" & "));
    for group in &sheet.groups {
        text.extend(group.iter().map(|row| line(row, sheet.naming.len())));
        text += "\\hline\n";
    }
    text + "\\end{tabular}\n"
}

/// The letters of a table that stand there as their codes.
pub fn missing_in_latex(sheet: &Sheet) -> IndexSet<char> {
    let words = sheet.header().iter().chain(sheet.rows().flat_map(|row| &row.labels)).join("");
    text::printable(&words).chars().filter(|&one| letter(one).is_none()).collect()
}

fn line(row: &Row, naming: usize) -> String {
    let mut cells = row.labels.iter().map(|label| escaped(label)).collect_vec();
    if cells.len() < naming {
        cells = vec![format!("\\multicolumn{{{naming}}}{{l}}{{\\quad\\textit{{{}}}}}", cells.concat())];
    }
    let number = |Number { text, is_best }: &Number| {
        let text = escaped(&text.strip_prefix('-').map_or_else(|| text.clone(), |digits| format!("−{digits}")));
        if *is_best { format!("\\textbf{{{text}}}") } else { text }
    };
    cells.into_iter().chain(row.numbers.iter().map(number)).join(" & ") + " \\\\\n"
}

fn escaped(words: &str) -> String {
    let set = |one: char| letter(one).unwrap_or_else(|| format!("{{[}}U+{:04X}]", u32::from(one)));
    // Two hyphens would become a dash.
    text::printable(words).chars().map(set).join("").replace("--", "-{}-").replace("--", "-{}-")
}

/// None for one that pdfLaTeX would stop at.
fn letter(letter: char) -> Option<String> {
    /// Of the Latin letters, those that LaTeX's first font encoding lacks.
    const UNSUPPORTED: &str = "«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲųſ";
    if let Some(formula) = formula(letter) {
        return Some(format!("${formula}$"));
    }
    let set = match letter {
        '#' | '$' | '%' | '&' | '_' | '{' | '}' => format!("\\{letter}"),
        '\\' => "\\textbackslash{}".to_owned(),
        '~' => "\\textasciitilde{}".to_owned(),
        '^' => "\\textasciicircum{}".to_owned(),
        '<' => "\\textless{}".to_owned(),
        '>' => "\\textgreater{}".to_owned(),
        '|' => "\\textbar{}".to_owned(),
        '`' => "\\textasciigrave{}".to_owned(),
        // After a row's `\\`, these would be read as its arguments.
        '[' | '*' => format!("{{{letter}}}"),
        ' '..='\u{17f}' if !UNSUPPORTED.contains(letter) => letter.to_string(),
        '–' | '—' | '‘' | '’' | '“' | '”' | '…' | '€' => letter.to_string(),
        _ => return None,
    };
    Some(set)
}

/// The letters and signs of physics, as LaTeX sets them between dollars.
fn formula(letter: char) -> Option<String> {
    /// A capital that looks Latin has no command.
    const CAPITALS: [&str; 25] = [
        "A",
        "B",
        "\\Gamma",
        "\\Delta",
        "E",
        "Z",
        "H",
        "\\Theta",
        "I",
        "K",
        "\\Lambda",
        "M",
        "N",
        "\\Xi",
        "O",
        "\\Pi",
        "P",
        "\\Sigma",
        "\\Sigma",
        "T",
        "\\Upsilon",
        "\\Phi",
        "X",
        "\\Psi",
        "\\Omega",
    ];
    let place_in = |letters: &str| letters.chars().position(|other| other == letter);
    let scripted = |mark: char, letters: &str| Some(format!("{mark}{}", &"0123456789+-"[place_in(letters)?..][..1]));
    let command = match letter {
        'ο' => "o",
        'α'..='ω' => return Some(format!("\\{}", GREEK[letter as usize - 'α' as usize])),
        'Α'..='Ω' => CAPITALS[letter as usize - 'Α' as usize],
        'µ' => "\\mu",
        'ϕ' => "\\phi",
        'ϵ' => "\\epsilon",
        'ϑ' => "\\vartheta",
        'ℓ' => "\\ell",
        'ħ' | 'ℏ' => "\\hbar",
        '−' => "-",
        '±' => "\\pm",
        '×' => "\\times",
        '·' => "\\cdot",
        '≤' => "\\leq",
        '≥' => "\\geq",
        '≠' => "\\neq",
        '≈' => "\\approx",
        '∼' => "\\sim",
        '∝' => "\\propto",
        '∈' => "\\in",
        '∞' => "\\infty",
        '∂' => "\\partial",
        '∇' => "\\nabla",
        '√' => "\\surd",
        '⟨' => "\\langle",
        '⟩' => "\\rangle",
        '←' => "\\leftarrow",
        '→' => "\\rightarrow",
        '↑' => "\\uparrow",
        '↓' => "\\downarrow",
        '′' => "'",
        _ => return scripted('^', "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻").or_else(|| scripted('_', "₀₁₂₃₄₅₆₇₈₉₊₋")),
    };
    Some(command.to_owned())
}
