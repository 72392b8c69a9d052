//! What the numbers say, in sentences: the claims' verdicts, how models do where they never trained, and who wins.

use std::cmp::Reverse;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;

use super::claims::{Judged, SIGNIFICANCE, Verdict};
use super::names::{Case, Contrast};
use super::selection::{Repeated, Selection};
use super::study::Study;
use super::tables::{EVERYWHERE, Line, Precision, Rivals, Role, Scoreboard, Shown};
use crate::figures::{Better, Column, Plot, SIZE, TEMPERATURE};
use crate::stats::{Difference, Estimate};

/// How many of each sort stand at the top of the page.
const FIRST_CLAIMS: usize = 12;
const FIRST_UNSEEN: usize = 2;
const FIRST_RANKINGS: usize = 4;
/// The tables have what lies beyond these.
const MOST_FURTHER: usize = 50;

#[derive(Default, Serialize)]
pub struct Findings {
    first: Vec<Finding>,
    /// These are folded away.
    further: Vec<Finding>,
}

impl Findings {
    fn add(&mut self, findings: impl IntoIterator<Item = Finding>, first: usize) {
        let mut findings = findings.into_iter();
        self.first.extend(findings.by_ref().take(first));
        self.further.extend(findings.take(MOST_FURTHER));
    }
}

#[derive(Serialize)]
struct Finding {
    /// What it is about.
    lead: String,
    text: String,
    role: Role,
}

impl Finding {
    fn new(lead: String, text: String) -> Self {
        Self { lead, text, role: Role::Plain }
    }
}

pub fn findings(study: &Study, claims: &[Judged]) -> Result<Findings> {
    let boards = study.scoreboards(Shown::Headlines(None));
    let mut contests = Vec::new();
    for board in &boards {
        // Where the user has named zones, the question is about those.
        let is_named = |line: &Line| line.zone.as_ref().is_some_and(|zone| zone != EVERYWHERE);
        let has_named_zones = board.lines.iter().any(is_named);
        let asked_about = board.rivals().into_iter().filter(|rivals| is_named(rivals.lines[0]) == has_named_zones);
        contests.extend(asked_about.map(|rivals| (board, rivals)));
    }
    contests.sort_by_key(|(_, rivals)| largest_first(&rivals.lines[0].case));
    let mut findings = Findings::default();
    findings.add(claims.iter().map(verdict), FIRST_CLAIMS);
    findings.add(unseen(study)?, FIRST_UNSEEN);
    findings.add(contests.iter().filter_map(|(board, rivals)| ranking(study, board, rivals)), FIRST_RANKINGS);
    Ok(findings)
}

/// The largest lattice is the hardest test. What has no size, such as a fit over sizes, comes before it.
fn largest_first(case: &Case) -> Reverse<u64> {
    Reverse(case.axes.get(SIZE).and_then(|label| label.parse().ok()).unwrap_or(u64::MAX))
}

fn verdict(claim: &Judged) -> Finding {
    /// The table of claims has the others.
    const MOST_NAMED: usize = 4;
    let mut by_verdict = IndexMap::<Verdict, Vec<&str>>::new();
    claim.tests.iter().for_each(|test| by_verdict.entry(test.verdict).or_default().push(&test.column));
    let says = claim.says.trim_end_matches('.');
    let Ok((&verdict, _)) = by_verdict.iter().exactly_one() else {
        let scope = |columns: &[&str]| match columns.len() {
            ..=MOST_NAMED => {
                format!("for {}", listed(&columns.iter().map(|column| format!("“{column}”")).collect_vec()))
            }
            count => format!("in {count} of {} tests", claim.tests.len()),
        };
        let parts = by_verdict.iter().map(|(verdict, columns)| format!("{}, {}", scope(columns), clause(*verdict)));
        return Finding::new("Mixed:".to_owned(), format!("“{says}”: {}.", parts.format("; ")));
    };
    let lead = match verdict {
        Verdict::Holds => "Holds:",
        Verdict::Fails => "Refuted:",
        Verdict::Unclear => "Not shown:",
        Verdict::OneSeed | Verdict::NoRows => "Not tested:",
    };
    let scope = match &claim.tests[..] {
        [only] => format!("For {}", only.column),
        [_, _] => "In both tests".to_owned(),
        all => format!("In all {} tests", all.len()),
    };
    Finding {
        lead: lead.to_owned(), text: format!("“{says}”. {scope}, {}.", clause(verdict)), role: verdict.role()
    }
}

fn clause(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Holds => "the difference is beyond the scatter of seeds",
        Verdict::Fails => "the difference goes the other way, beyond the scatter of seeds",
        Verdict::Unclear => "the difference is within the scatter of seeds",
        Verdict::OneSeed => "a test needs several seeds, with results that differ",
        Verdict::NoRows => "a test needs exactly one row on each side",
    }
}

/// `a, b and c`.
fn listed(items: &[impl AsRef<str>]) -> String {
    match items {
        [rest @ .., last] if !rest.is_empty() => {
            format!("{} and {}", rest.iter().map(AsRef::as_ref).join(", "), last.as_ref())
        }
        _ => items.iter().map(AsRef::as_ref).join(""),
    }
}

/// `89.3 ± 0.4 %`, on one line.
fn amount(column: &Column, estimate: &Estimate) -> String {
    let number = Precision::of(column, [estimate.value]).show(estimate);
    [&number].into_iter().chain(&column.unit).join(" ").replace(' ', "\u{a0}")
}

/// `overlap of m is 89.3 % (ceiling 90.1)`.
fn statement(column: &Column, estimate: &Estimate, ceiling: Option<f64>) -> String {
    let ceiling = ceiling.map(|value| format!(" (ceiling {})", Precision::of(column, [value]).show_value(value)));
    format!("{} is {}{}", column.label, amount(column, estimate), ceiling.unwrap_or_default())
}

/// Who wins among rivals or, where there is nothing to rank, what the few numbers are.
fn ranking(study: &Study, board: &Scoreboard, rivals: &Rivals) -> Option<Finding> {
    const MOST_STATED: usize = 4;
    let cases = rivals.lines.iter().map(|line| &line.case).collect_vec();
    let zone = rivals.lines[0].zone.iter().map(|zone| format!(", zone {}", study.names.word(zone))).join("");
    // Other rows with these labels have another ceiling, and may score higher.
    let is_alike =
        |line: &&Line| line.zone == rivals.lines[0].zone && line.case.axes.get(SIZE) == cases[0].axes.get(SIZE);
    let is_part = (2..board.lines.iter().filter(is_alike).count()).contains(&cases.len());
    let part = if is_part { format!(", among {} rows of one ceiling", cases.len()) } else { String::new() };
    let lead = format!("{}{zone}{part}.", study.names.common(&cases));
    if let [only] = rivals.lines[..] {
        let scores =
            board.columns.iter().zip(&only.scores).filter_map(|(column, score)| Some((column, score.as_ref()?)));
        let stated = scores.take(MOST_STATED).map(|(column, score)| statement(column, &score.estimate, score.ceiling));
        return Some(Finding::new(lead, format!("Its {}.", listed(&stated.collect_vec()))));
    }
    // Second opinions stand in the table.
    let scores = board.columns.iter().positions(|column| column.better.is_some()).collect_vec();
    let mut decisive = scores.iter().copied().filter(|&place| board.columns[place].companion.is_some()).collect_vec();
    if decisive.is_empty() {
        decisive.extend(scores.first());
    }
    let contrast = Contrast::among(cases);
    let label = |line: &Line| contrast.label(&line.case, &study.names);
    let mut sentences =
        decisive.iter().filter_map(|&place| winner(&board.columns[place], place, rivals, label)).collect_vec();
    if !sentences.is_empty() && rivals.lines.iter().all(|line| line.seeds() == 1) {
        sentences.push("With one seed, a lead cannot be told from chance.".to_owned());
    }
    (!sentences.is_empty()).then(|| Finding::new(lead, sentences.join(" ")))
}

fn winner(column: &Column, place: usize, rivals: &Rivals, label: impl Fn(&Line) -> String) -> Option<String> {
    let [(best_line, best), (next_line, next), ..] = rivals.ranked(place, column.better?)[..] else { return None };
    let (ours, theirs) = (label(best_line), label(next_line));
    let opening = format!("The best {} is {}", column.label, amount(column, &best.estimate));
    if best.estimate.value == next.estimate.value {
        return Some(format!("{opening}, which “{ours}” shares with “{theirs}”."));
    }
    let judgement = match Difference::between(&best.repeats, &next.repeats).p_value {
        p if p.is_nan() => format!("“{theirs}” follows with {}", amount(column, &next.estimate)),
        p if p < 0.001 => format!("it beats “{theirs}” beyond the scatter of seeds (p < 0.001)"),
        p if p < SIGNIFICANCE => format!("it beats “{theirs}” beyond the scatter of seeds (p = {p:.3})"),
        p => format!("“{theirs}” is within the scatter of seeds (p = {p:.2})"),
    };
    Some(format!("{opening}, for “{ours}”; {judgement}."))
}

/// Cases of one stage and size whose training left out the same interval.
#[derive(PartialEq, Eq, Hash)]
struct Blind<'a> {
    stage: &'a str,
    size: Option<&'a String>,
    gap: [u64; 2],
}

/// One case's mean scores inside its gap.
struct Inside<'a> {
    case: &'a Case,
    temperatures: usize,
    /// That of the first score.
    leading: Estimate,
    statements: Vec<String>,
}

/// How well the models did at the temperatures that their training left out.
fn unseen(study: &Study) -> Result<Vec<Finding>> {
    let mut groups = IndexMap::<Blind, Vec<&Case>>::new();
    for case in study.comparison.entries.iter().map(|entry| &entry.case).sorted_by_key(|case| largest_first(case)) {
        if let Some(gap) = study.manifest(case).and_then(|manifest| manifest.lineage.exclude) {
            let blind = Blind { stage: &case.stage, size: case.axes.get(SIZE), gap: gap.map(f64::to_bits) };
            groups.entry(blind).or_default().push(case);
        }
    }
    let mut findings = Vec::new();
    for (Blind { stage, gap, .. }, cases) in groups {
        let (results, [from, to]) = (study.results_of(stage), gap.map(f64::from_bits));
        let scores =
            results.summary.iter().filter(|column| column.better.is_some() && !column.is_secondary).collect_vec();
        let Some(first) = scores.first() else { continue };
        let draws_it = |plot: &Plot| plot.x.name == TEMPERATURE && plot.y.name == first.name;
        let Some(table) = results.tables.iter().find(|table| table.plots.iter().any(draws_it)) else { continue };
        let mut measured = Vec::new();
        for &case in &cases {
            let rows = Selection::read(study, &[case], Some(&table.file), &[])?;
            let rows = rows.filtered(TEMPERATURE, |values, row| {
                from + 1e-9 < values.numbers[row] && values.numbers[row] < to - 1e-9
            });
            measured.extend(inside(case, &rows, &scores)?);
        }
        let sign = if first.better == Some(Better::Higher) { -1.0 } else { 1.0 };
        measured.sort_by(|a, b| (sign * a.leading.value).total_cmp(&(sign * b.leading.value)));
        let [best, others @ ..] = &measured[..] else { continue };
        let mut text = format!(
            "“{}” never saw T between {from} and {to}. Over the {} temperatures inside, its {}.",
            study.names.common(&[best.case]),
            best.temperatures,
            listed(&best.statements)
        );
        if let Some(worst) = others.last().filter(|worst| worst.leading.value != best.leading.value) {
            let worst = amount(first, &worst.leading);
            text +=
                &format!(" It has the best {} of {} such rows; the worst has {worst}.", first.label, measured.len());
        }
        findings.push(Finding::new("The unseen region.".to_owned(), text));
    }
    Ok(findings)
}

fn inside<'a>(case: &'a Case, rows: &Selection, scores: &[&Column]) -> Result<Option<Inside<'a>>> {
    let Some(leading) = rows.mean(&scores[0].name, &Repeated::Mean)? else { return Ok(None) };
    let mut statements = Vec::new();
    for column in scores {
        let Some(estimate) = rows.mean(&column.name, &Repeated::Mean)? else { continue };
        let ceiling = column.ceiling.as_ref().map(|name| rows.mean(name, &Repeated::Mean)).transpose()?.flatten();
        // The error of one seed's samples would pass for that of the model.
        let estimate = if rows.readings.len() > 1 { estimate } else { Estimate { error: f64::NAN, ..estimate } };
        statements.push(statement(column, &estimate, ceiling.map(|ceiling| ceiling.value)));
    }
    let leading = Estimate { error: f64::NAN, ..leading };
    Ok(Some(Inside { case, temperatures: rows.levels(TEMPERATURE).len(), leading, statements }))
}
