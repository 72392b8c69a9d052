//! Pairs the rows of different seeds, for a curve whose x is itself measured.
//!
//! Curves are averaged at equal x. But in m against e, say, each seed has an e of its own at every T. The rows that
//! belong together are then those that agree on all that was not measured.

use std::rc::Rc;

use itertools::Itertools;

use super::frame::{Frame, Values};
use super::selection::{Reading, Selection};

/// The same rows, where those that belong together all have their mean of `x`.
pub fn with_common_x<'a>(selection: &Selection<'a>, x: &str, y: &str) -> Selection<'a> {
    let mut readings = selection.readings.clone();
    for seeds in readings.chunk_by_mut(|a, b| a.whole_case() == b.whole_case()) {
        let is_measured = !seeds[0].job.axes.contains_key(x) && !agree_on(seeds, x);
        if is_measured && have_like_rows(seeds) {
            average_x(seeds, x, y);
        }
    }
    Selection { readings }
}

fn agree_on(seeds: &[Reading], column: &str) -> bool {
    let (first, Some(ours)) = (&seeds[0], seeds[0].frame.column(column)) else { return false };
    seeds[1..].iter().all(|other| {
        let Some(theirs) = other.frame.column(column) else { return false };
        let mut pairs = first.rows.iter().zip(&other.rows);
        first.rows.len() == other.rows.len() && pairs.all(|(&our, &their)| theirs.is(their, &ours.cell(our)))
    })
}

/// Whether the columns on which all seeds agree tell each row from the others.
fn have_like_rows(seeds: &[Reading]) -> bool {
    let first = &seeds[0];
    let settings = first.frame.columns.iter().filter(|(name, _)| agree_on(seeds, name)).collect_vec();
    let setting_of = |&row: &usize| settings.iter().map(|(_, values)| values.cell(row).to_string()).collect_vec();
    seeds.iter().map(|seed| seed.rows.len()).all_equal() && first.rows.iter().map(setting_of).all_unique()
}

/// A seed counts in a point only with both its coordinates.
fn average_x(seeds: &mut [Reading], x: &str, y: &str) {
    let known_x = |seed: &Reading, place: usize| {
        let [x, y] = [x, y].map(|name| seed.frame.column(name).map(|values| values.numbers[seed.rows[place]]));
        x.filter(|x| x.is_finite() && y.is_some_and(f64::is_finite))
    };
    let mut means = Vec::new();
    for place in 0..seeds[0].rows.len() {
        let known = seeds.iter().filter_map(|seed| known_x(seed, place)).collect_vec();
        means.push(known.iter().sum::<f64>() / known.len() as f64);
    }
    for seed in seeds {
        let mut numbers = vec![f64::NAN; seed.frame.rows];
        for (place, &row) in seed.rows.iter().enumerate().filter(|(place, _)| known_x(seed, *place).is_some()) {
            numbers[row] = means[place];
        }
        let mut frame = Frame::clone(&seed.frame);
        frame.columns.insert(x.to_owned(), Rc::new(Values::of_numbers(numbers)));
        seed.frame = Rc::new(frame);
    }
}
