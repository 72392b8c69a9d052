//! Curves whose x is measured like their y, as in m against e. Each seed has an x of its own at every T, so the curve
//! runs along T, and both coordinates are means over the seeds.

use anyhow::Result;
use itertools::Itertools;

use crate::figures::{SIZE, TEMPERATURE};
use crate::report::plotting::Point;
use crate::report::selection::{Quantity, Reading, Repeated, Selection};

/// Whether `x` is a result and no setting: its table has one row for each T, or it is a number of the summary.
pub fn is_measured(rows: &Selection, x: &str) -> bool {
    let is_result = |Reading { job, frame, .. }: &Reading| {
        let temperatures = frame.column(TEMPERATURE).map(|values| values.numbers.iter().map(|value| value.to_bits()));
        !job.axes.contains_key(x) && temperatures.map_or(frame.rows == 1, |mut all| all.all_unique())
    };
    x != TEMPERATURE && x != SIZE && rows.readings.iter().all(is_result)
}

/// As [`Selection::points`], but by rising T. With `mean_over`, there is one point.
pub fn points(rows: &Selection, x: &str, quantity: Quantity) -> Result<(Vec<Point>, usize)> {
    let mut rows = rows.clone();
    // A seed counts in a point only with both its coordinates.
    for column in [x, quantity.y] {
        rows.readings.retain(|reading| reading.frame.column(column).is_some());
        rows = rows.filtered(column, |values, row| values.numbers[row].is_finite());
    }
    let runs_along_temperature = rows.has(TEMPERATURE) && !matches!(quantity.repeated, Repeated::MeanOver(_));
    let along = Quantity { x: runs_along_temperature.then_some(TEMPERATURE), ..quantity };
    let ((xs, _), (ys, seeds)) = (rows.points(Quantity { y: x, ..along })?, rows.points(along)?);
    // Adding zero turns −0 into 0, which sorts apart from it.
    Ok((xs.iter().zip(ys).map(|(across, up)| Point { x: across.y + 0.0, ..up }).collect(), seeds))
}
