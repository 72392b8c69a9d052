//! Some rows of one table of some jobs, and their means over seeds.

use std::rc::Rc;

use anyhow::{Context, Result, bail};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

use super::frame::{Frame, Values};
use super::names::Case;
use super::plotting::Point;
use super::study::Study;
use crate::figures::{Reach, SIZE};
use crate::formats::Cell;
use crate::stage::{Artifact, SEED};
use crate::stats::Estimate;
use crate::text;

/// One job's rows.
#[derive(Clone)]
pub struct Reading<'a> {
    pub job: &'a Artifact,
    /// Its case, less the axes that have become columns.
    pub case: Case,
    pub frame: Rc<Frame>,
    pub rows: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Selection<'a> {
    pub readings: Vec<Reading<'a>>,
}

/// What to do where a job has several rows for one x.
#[derive(Clone)]
pub enum Repeated {
    Mean,
    /// Their mean, if they differ in this column. Otherwise they would be a mix of unlike things.
    MeanOver(String),
    Refused,
}

/// What a curve is made of.
#[derive(Clone, Copy)]
pub struct Quantity<'q> {
    /// Without it, all rows make one point.
    pub x: Option<&'q str>,
    /// If x holds words, they stand at their places in this list.
    pub categories: &'q [String],
    pub y: &'q str,
    pub reach: Reach,
    pub repeated: &'q Repeated,
    /// Whether a seed without a row at some x has zero there, as in a histogram.
    pub is_sparse: bool,
}

impl<'q> Quantity<'q> {
    /// One number for each job.
    pub fn single(y: &'q str, repeated: &'q Repeated) -> Self {
        Self { x: None, categories: &[], y, reach: Reach::Error, repeated, is_sparse: false }
    }
}

impl<'a> Selection<'a> {
    /// The table `file` of these cases, or else their summaries. Each of `as_columns` that is an axis becomes a column.
    pub fn read(study: &Study<'a>, cases: &[&Case], file: Option<&str>, as_columns: &[&str]) -> Result<Self> {
        let mut readings = Vec::new();
        for (&case, &job) in cases.iter().flat_map(|case| std::iter::repeat(case).zip(&study.results[*case])) {
            study.job.continue_or_stop()?;
            let mut frame = match file {
                None => Frame::of_summary(&job.summary),
                Some(file) => {
                    let Some(path) = job.files.get(file) else { continue };
                    study.frame(path).with_context(|| format!("cannot read {file} of {}", case.name()))?
                }
            };
            for (axis, label) in job.axes.iter().filter(|(axis, _)| as_columns.contains(&axis.as_str())) {
                frame.fill(axis, &Cell::parse(label));
            }
            // So that one figure serves a file whose size is a param, and the same file swept over it.
            if as_columns.contains(&SIZE)
                && frame.column(SIZE).is_none()
                && let Some(manifest) = study.manifest(case)
            {
                frame.fill(SIZE, &Cell::Number(manifest.size as f64));
            }
            let (case, rows) = (case.clone().without(as_columns), (0..frame.rows).collect());
            readings.push(Reading { job, case, frame: Rc::new(frame), rows });
        }
        Ok(Self { readings })
    }

    pub fn columns(&self) -> IndexSet<&String> {
        self.readings.iter().flat_map(|reading| reading.frame.columns.keys()).collect()
    }

    pub fn has(&self, column: &str) -> bool {
        self.readings.iter().any(|reading| reading.frame.column(column).is_some())
    }

    /// How many jobs have a value of this column that is not NaN.
    pub fn jobs_knowing(&self, column: &str) -> usize {
        self.filtered(column, |values, row| values.numbers[row].is_finite()).readings.len()
    }

    /// Whether some case has values of `y` from more than one seed, and `x` is not the seed.
    pub fn has_several_seeds(&self, x: &str, y: &str) -> bool {
        let knowing = self.filtered(y, |values, row| values.numbers[row].is_finite());
        x != SEED && !knowing.readings.iter().map(Reading::whole_case).all_unique()
    }

    /// The rows whose cell in `column` passes. A job without that column keeps all its rows, and one without rows goes.
    pub fn filtered(&self, column: &str, passes: impl Fn(&Values, usize) -> bool) -> Self {
        let mut readings = Vec::new();
        for reading in &self.readings {
            let values = reading.frame.column(column);
            let rows = reading.rows.iter().copied().filter(|&row| values.is_none_or(|values| passes(values, row)));
            readings.push(reading.with_rows(rows.collect()));
        }
        readings.retain(|reading| !reading.rows.is_empty());
        Self { readings }
    }

    pub fn only(&self, column: &str, wanted: &[Cell]) -> Self {
        self.filtered(column, |values, row| wanted.iter().any(|cell| values.is(row, cell)))
    }

    /// The values of a column, each once: the numbers rising, and then the words.
    pub fn levels(&self, column: &str) -> Vec<Cell> {
        let (mut numbers, mut words) = (Vec::new(), IndexSet::new());
        for reading in &self.readings {
            let Some(values) = reading.frame.column(column) else { continue };
            for &row in &reading.rows {
                let number = values.numbers[row];
                // A long table mostly has its levels in runs, which need no sorting.
                numbers.extend((number.is_finite() && numbers.last() != Some(&number)).then_some(number));
                words.extend(values.word(row));
            }
        }
        numbers.sort_by(f64::total_cmp);
        numbers.dedup_by(|next, kept| (*next - *kept).abs() <= 1e-9 * kept.abs());
        numbers.into_iter().map(Cell::Number).chain(words.into_iter().cloned().map(Cell::Text)).collect()
    }

    /// Each case with its own rows.
    pub fn by_case(&self) -> IndexMap<Case, Self> {
        let mut cases = IndexMap::<Case, Self>::new();
        for reading in &self.readings {
            cases.entry(reading.case.clone()).or_default().readings.push(reading.clone());
        }
        cases
    }

    /// Each value of a column, as a [`level_label`], with its own rows.
    pub fn by_level(&self, column: &str) -> IndexMap<String, Self> {
        let mut levels = IndexMap::<String, Self>::new();
        for reading in &self.readings {
            let Some(values) = reading.frame.column(column) else { continue };
            let mut own = IndexMap::<String, Vec<usize>>::new();
            for &row in &reading.rows {
                own.entry(level_label(&values.cell(row))).or_default().push(row);
            }
            for (label, rows) in own {
                levels.entry(label).or_default().readings.push(reading.with_rows(rows));
            }
        }
        levels
    }

    /// The mean over the jobs at each x, where it is known, and the most jobs behind one of those means.
    pub fn points(&self, quantity: Quantity) -> Result<(Vec<Point>, usize)> {
        let mut all = Vec::new();
        for reading in &self.readings {
            all.extend(reading.points(quantity)?);
        }
        all.sort_by(|a, b| a.x.total_cmp(&b.x));
        let (mut points, mut most_seeds) = (Vec::new(), 0);
        for seeds in all.chunk_by(|a, b| a.x == b.x) {
            let (x, values) = (seeds[0].x, seeds.iter().map(|point| point.y).collect_vec());
            let own_reach = seeds.iter().map(|point| point.reach).sum::<f64>() / seeds.len() as f64;
            let Estimate { value, error } = Estimate::mean_of(&values);
            points.push(match quantity.reach {
                _ if quantity.is_sparse => {
                    Point { x, y: values.iter().sum::<f64>() / self.readings.len() as f64, reach: 0.0 }
                }
                // Seeds that share one result have no scatter, and still have its error.
                _ if values.iter().all_equal() => Point { x, y: values[0], reach: own_reach },
                Reach::Spread => Point { x, y: value, reach: own_reach },
                Reach::Error => Point { x, y: value, reach: error },
            });
            most_seeds = most_seeds.max(seeds.len());
        }
        points.retain(|point| !quantity.is_sparse || point.y != 0.0);
        Ok((points, most_seeds))
    }

    /// One number for all the rows, with its error.
    pub fn mean(&self, y: &str, repeated: &Repeated) -> Result<Option<Estimate>> {
        let (points, _) = self.points(Quantity::single(y, repeated))?;
        Ok(points
            .first()
            .map(|point| Estimate { value: point.y, error: if point.reach > 0.0 { point.reach } else { f64::NAN } }))
    }
}

/// A row of a table as a point.
struct Numbered {
    row: usize,
    point: Point,
}

impl Reading<'_> {
    fn with_rows(&self, rows: Vec<usize>) -> Self {
        Self { job: self.job, case: self.case.clone(), frame: self.frame.clone(), rows }
    }

    /// The case under which the report lists its job.
    pub fn whole_case(&self) -> Case {
        Case::of_job(&self.job.stage, &self.job.axes)
    }

    fn points(&self, quantity: Quantity) -> Result<Vec<Point>> {
        let (xs, Some(ys)) = (quantity.x.map(|x| self.frame.column(x)), self.frame.column(quantity.y)) else {
            return Ok(Vec::new());
        };
        let suffix = if quantity.reach == Reach::Spread { "spread" } else { "error" };
        let reaches = self.frame.column(&format!("{}_{suffix}", quantity.y));
        let mut rows = Vec::new();
        for &row in &self.rows {
            let x = match xs {
                None => 0.0,
                Some(None) => f64::NAN,
                Some(Some(xs)) if quantity.categories.is_empty() => xs.numbers[row],
                Some(Some(xs)) => {
                    let word = xs.cell(row).to_string();
                    quantity.categories.iter().position(|known| *known == word).map_or(f64::NAN, |place| place as f64)
                }
            };
            let reach = reaches.map(|reaches| reaches.numbers[row].abs()).filter(|reach| *reach < 1e100);
            if x.is_finite() && ys.numbers[row].is_finite() {
                // Adding zero turns −0 into 0, which sorts apart from it.
                rows.push(Numbered {
                    row,
                    point: Point { x: x + 0.0, y: ys.numbers[row], reach: reach.unwrap_or(0.0) },
                });
            }
        }
        rows.sort_by(|a, b| a.point.x.total_cmp(&b.point.x));
        rows.chunk_by(|a, b| a.point.x == b.point.x).map(|same| self.mean_of_rows(same, quantity)).collect()
    }

    fn mean_of_rows(&self, rows: &[Numbered], quantity: Quantity) -> Result<Point> {
        if let [only] = rows {
            return Ok(only.point);
        }
        let cells = |values: &'_ Values| rows.iter().map(|one| values.cell(one.row).to_string()).collect_vec();
        let are_alike = match quantity.repeated {
            Repeated::Mean => true,
            Repeated::MeanOver(column) => {
                self.frame.column(column).is_some_and(|values| cells(values).iter().all_unique())
            }
            Repeated::Refused => false,
        };
        if !are_alike {
            let varying = self.frame.columns.iter().filter(|(_, values)| !cells(values).iter().all_equal());
            bail!(
                "{} has {} values of `{}` where one is needed, in rows that differ in {}; choose one with `where`, \
                 show all with `for_each`, or average with `mean_over`",
                text::printable(&self.whole_case().name()),
                rows.len(),
                quantity.y,
                varying.take(4).map(|(name, _)| format!("`{name}`")).pad_using(1, |_| "nothing".into()).join(", ")
            );
        }
        let count = rows.len() as f64;
        let reaches = rows.iter().map(|one| one.point.reach);
        let reach = match quantity.reach {
            Reach::Spread => reaches.sum::<f64>() / count,
            Reach::Error => reaches.map(|error| error * error).sum::<f64>().sqrt() / count,
        };
        Ok(Point { x: rows[0].point.x, y: rows.iter().map(|one| one.point.y).sum::<f64>() / count, reach })
    }
}

/// What a value is known by in all tables. One that went through single precision differs beyond seven digits.
pub fn level_label(value: &Cell) -> String {
    match value {
        Cell::Number(number) => text::rounded(number + 0.0, 7).to_string(),
        Cell::Text(word) => word.clone(),
    }
}

/// Up to `count` of `values`, spread evenly and away from the ends.
pub fn a_few<T: Clone>(values: &[T], count: usize) -> Vec<T> {
    let count = count.min(values.len());
    (0..count).map(|place| values[(2 * place + 1) * values.len() / (2 * count)].clone()).collect()
}
