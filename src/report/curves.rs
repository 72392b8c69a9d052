//! The charts of each table that the built-in kinds write, and of any other table.

use anyhow::Result;
use itertools::{Itertools, izip};

use super::cases::{Group, Reach, a_few, points};
use super::chart::{Chart, Curve, MOST_CURVES, Mark};
use crate::formats::{Cell, Table};

const T: &str = "temperature";

/// Charts by the name that their file ends in.
pub type Charts = Vec<(String, Chart)>;

/// A table's file, with its section of the report.
pub struct Topic {
    pub file: &'static str,
    pub title: &'static str,
    pub caption: &'static str,
    pub charts: fn(&Drawn) -> Result<Charts>,
}

pub const TOPICS: [Topic; 8] = [
    Topic {
        file: "metrics.csv",
        title: "Models against Monte Carlo",
        caption: "Means against T. Bands are one standard deviation over samples; for the scores, one standard error. The ceiling is what a perfect sampler would score.",
        charts: against_reference,
    },
    Topic {
        file: "histograms.csv",
        title: "Histograms",
        caption: "The share of samples in each of the scored bins, averaged over seeds.",
        charts: histograms,
    },
    Topic {
        file: "observables.csv",
        title: "Observables",
        caption: "Bars are one standard error.",
        charts: observables,
    },
    Topic {
        file: "transition.csv",
        title: "Transition measures",
        caption: "Bands are one standard error over seeds or, for one seed, over samples.",
        charts: transition,
    },
    Topic {
        file: "relaxation.csv",
        title: "Relaxation under Monte Carlo",
        caption: "Chains started from the samples, from random spins and from ordered spins.",
        charts: relaxation,
    },
    Topic {
        file: "efficiency.csv",
        title: "Efficiency of the exact sampler",
        caption: "The effective share of samples after reweighting, the acceptance of the Metropolis chain, and the free energy per site.",
        charts: efficiency,
    },
    Topic {
        file: "bkt.csv",
        title: "The BKT transition",
        caption: "In an infinite system the helicity modulus jumps to zero where it meets 2T/π.",
        charts: helicity,
    },
    Topic {
        file: "losses.csv",
        title: "Training losses",
        caption: "Means over runs of steps; bands are one standard error over seeds.",
        charts: losses,
    },
];

/// A group with its tables read.
pub struct Drawn<'a> {
    group: &'a Group<'a>,
    /// For each case, the table of each seed.
    tables: Vec<Vec<Table>>,
}

impl<'a> Drawn<'a> {
    pub fn read(group: &'a Group<'a>, file: &str) -> Result<Self> {
        Ok(Self { group, tables: group.cases.iter().map(|(_, case)| case.tables(file)).try_collect()? })
    }

    /// The same cases, with only the rows whose `column` is `wanted`.
    fn only(&self, column: &str, wanted: &Cell) -> Result<Self> {
        let filter =
            |seeds: &Vec<Table>| seeds.iter().map(|table| table.filtered(column, |cell| cell == wanted)).try_collect();
        Ok(Self { group: self.group, tables: self.tables.iter().map(filter).try_collect()? })
    }

    /// The values of a column in the first case, rising, each once.
    fn levels(&self, column: &str) -> Result<Vec<f64>> {
        Ok(self.tables[0][0].numbers(column)?.into_iter().sorted_by(f64::total_cmp).dedup().collect())
    }

    /// A curve for each case that has these columns.
    fn curves(&self, x: &str, y: &str, reach: Reach, mark: Mark) -> Vec<Curve> {
        let curve = |(place, ((label, _), seeds)): (usize, (&(String, _), &Vec<Table>))| {
            Some(Curve { label: label.clone(), points: points(seeds, x, y, reach).ok()?, mark, colour: Some(place) })
        };
        self.group.cases.iter().zip(&self.tables).enumerate().filter_map(curve).collect()
    }

    /// Like [`Self::curves`], in black and each distinct one once, since cases often share their reference.
    fn references(&self, label: &str, x: &str, y: &str, reach: Reach, mark: Mark) -> Vec<Curve> {
        let outline = |curve: &Curve| curve.points.iter().map(|point| format!("{:.6}", point.1)).join(" ");
        let distinct = self.curves(x, y, reach, mark).into_iter().unique_by(outline).enumerate();
        distinct
            .map(|(place, curve)| Curve {
                label: if place == 0 { label.to_owned() } else { String::new() },
                colour: None,
                ..curve
            })
            .collect()
    }

    fn against_temperature(&self, column: &str, y_label: &str, curves: Vec<Curve>) -> (String, Chart) {
        (column.to_owned(), Chart { shaded: self.group.excluded(), ..Chart::new("temperature T", y_label, curves) })
    }

    fn plain(&self, columns: &[(&str, &str)], mark: Mark) -> Charts {
        columns
            .iter()
            .map(|(column, label)| self.against_temperature(column, label, self.curves(T, column, Reach::Error, mark)))
            .collect()
    }
}

fn against_reference(drawn: &Drawn) -> Result<Charts> {
    let compare = |(column, label): (&str, &str)| {
        let mut curves = drawn.references("Monte Carlo", T, &format!("reference_{column}"), Reach::Spread, Mark::Band);
        curves.extend(drawn.curves(T, column, Reach::Spread, Mark::Band));
        drawn.against_temperature(column, label, curves)
    };
    let score = |(column, label): (&str, &str)| {
        let mut curves = drawn.references("ceiling", T, &format!("ceiling_{column}"), Reach::Error, Mark::Dashed);
        curves.extend(drawn.curves(T, column, Reach::Error, Mark::Band));
        drawn.against_temperature(column, label, curves)
    };
    let means = [
        ("magnetization", "magnetisation m"),
        ("energy", "energy per site e"),
        ("vorticity", "vorticity"),
        ("kappa", "correlation between samples κ"),
    ];
    let scores = [
        ("overlap_magnetization", "%OL of m"),
        ("overlap_energy", "%OL of e"),
        ("distance_magnetization", "distance of m, in σ"),
        ("distance_energy", "distance of e, in σ"),
    ];
    Ok(means.map(compare).into_iter().chain(scores.map(score)).collect())
}

fn histograms(drawn: &Drawn) -> Result<Charts> {
    let mut charts = Charts::new();
    for ((observable, label), temperature) in [("magnetization", "magnetisation m"), ("energy", "energy per site e")]
        .into_iter()
        .cartesian_product(a_few(&drawn.levels(T)?, 3))
    {
        let here = drawn.only("observable", &Cell::Text(observable.to_owned()))?.only(T, &Cell::Number(temperature))?;
        let outline = |seeds: &[Table], column: &str| {
            // Empty bins have no row, so they are put back.
            let (mut shares, mut width) = (std::collections::BTreeMap::<i64, f64>::new(), 1.0);
            for table in seeds {
                for (centre, bin_width, share) in
                    izip!(table.numbers("centre")?, table.numbers("width")?, table.numbers(column)?)
                {
                    width = bin_width;
                    *shares.entry((centre / width).floor() as i64).or_default() += share / seeds.len() as f64;
                }
            }
            shares.retain(|_, share| *share > 0.0);
            let (first, last) = shares.keys().copied().minmax().into_option().unwrap_or((0, -1));
            let share = |bin| shares.get(&bin).copied().unwrap_or(0.0);
            anyhow::Ok(
                (first..=(last + 1).min(first + 1000))
                    .flat_map(|bin| [share(bin - 1), share(bin)].map(|share| (bin as f64 * width, share, 0.0)))
                    .collect(),
            )
        };
        let mut curves = vec![Curve {
            label: "Monte Carlo".to_owned(),
            points: outline(&here.tables[0], "reference")?,
            mark: Mark::Area,
            colour: None,
        }];
        for (place, ((label, _), seeds)) in drawn.group.cases.iter().zip(&here.tables).enumerate() {
            curves.push(Curve {
                label: label.clone(),
                points: outline(seeds, "samples")?,
                mark: Mark::Band,
                colour: Some(place),
            });
        }
        charts.push((
            format!("{observable}-{temperature:.3}"),
            Chart { title: format!("T = {temperature:.3}"), ..Chart::new(label, "share of samples", curves) },
        ));
    }
    Ok(charts)
}

fn observables(drawn: &Drawn) -> Result<Charts> {
    let columns = [
        ("energy", "energy per site e"),
        ("magnetization", "magnetisation m"),
        ("specific_heat", "specific heat"),
        ("helicity", "helicity modulus"),
        ("vortex_density", "vortex density"),
        ("vorticity", "vorticity"),
        ("binder", "Binder cumulant"),
        ("measured_temperature", "measured temperature"),
    ];
    Ok(drawn.plain(&columns, Mark::Bars))
}

fn transition(drawn: &Drawn) -> Result<Charts> {
    Ok(drawn.plain(
        &[
            ("divergence", "divergence of the guessed T"),
            ("fidelity", "GAN fidelity"),
            ("discriminator", "mean D of generated samples"),
        ],
        Mark::Band,
    ))
}

fn efficiency(drawn: &Drawn) -> Result<Charts> {
    Ok(drawn.plain(
        &[("ess", "effective share of samples"), ("acceptance", "acceptance"), ("free_energy", "free energy per site")],
        Mark::Bars,
    ))
}

fn relaxation(drawn: &Drawn) -> Result<Charts> {
    let mut charts = Charts::new();
    for ((column, label), temperature) in [("energy", "energy per site e"), ("magnetization", "magnetisation m")]
        .into_iter()
        .cartesian_product(a_few(&drawn.levels(T)?, 3))
    {
        let from =
            |start: &str| drawn.only(T, &Cell::Number(temperature))?.only("start", &Cell::Text(start.to_owned()));
        let mut curves = from("generated")?.curves("sweep", column, Reach::Error, Mark::Band);
        for (start, mark) in [("hot", Mark::Dashed), ("cold", Mark::Band)] {
            curves.extend(
                from(start)?
                    .references(&format!("{start} start"), "sweep", column, Reach::Error, mark)
                    .into_iter()
                    .take(1),
            );
        }
        charts.push((
            format!("{column}-{temperature:.3}"),
            Chart { title: format!("T = {temperature:.3}"), ..Chart::new("sweeps", label, curves) },
        ));
    }
    Ok(charts)
}

/// For each case, a chart of `y` against `x` with a curve for a few levels of the column `by`.
fn families(drawn: &Drawn, x: &str, y: &str, by: &str) -> Result<Charts> {
    let chart = |((label, _), seeds): (&(String, _), &Vec<Table>)| {
        let one = Drawn { group: drawn.group, tables: vec![seeds.clone()] };
        let mut curves = Vec::new();
        for (place, level) in a_few(&one.levels(by)?, MOST_CURVES).into_iter().enumerate() {
            let points = points(&one.only(by, &Cell::Number(level))?.tables[0], x, y, Reach::Error)?;
            let symbol = if by == T { "T" } else { "L" };
            curves.push(Curve {
                label: format!("{symbol} = {}", (level * 1e3).round() / 1e3),
                points,
                mark: Mark::Bars,
                colour: Some(place),
            });
        }
        Ok((format!("{y}-{label}"), Chart { title: label.clone(), ..Chart::new(x, y, curves) }))
    };
    drawn.group.cases.iter().zip(&drawn.tables).map(chart).collect()
}

fn helicity(drawn: &Drawn) -> Result<Charts> {
    let mut charts = families(drawn, T, "helicity", "size")?;
    for ((_, chart), (_, case)) in charts.iter_mut().zip(&drawn.group.cases) {
        let line = chart
            .curves
            .iter()
            .flat_map(|curve| &curve.points)
            .map(|point| point.0)
            .minmax()
            .into_option()
            .unwrap_or_default();
        let points =
            [line.0, line.1].map(|temperature| (temperature, std::f64::consts::FRAC_2_PI * temperature, 0.0)).to_vec();
        chart.curves.push(Curve { label: "2T/π".to_owned(), points, mark: Mark::Dashed, colour: None });
        (chart.x_label, chart.y_label) = ("temperature T".to_owned(), "helicity modulus".to_owned());
        if let [only] = case.seeds[..]
            && let Some((value, error)) = only.summary.get("t_bkt").zip(only.summary.get("t_bkt_error"))
        {
            chart.title = format!("fitted transition: T = {value:.4} ± {error:.4}");
        }
    }
    Ok(charts)
}

fn losses(drawn: &Drawn) -> Result<Charts> {
    let columns = drawn.tables.iter().flat_map(|seeds| &seeds[0].columns).filter(|column| *column != "step").unique();
    let chart = |column: &String| {
        (
            column.clone(),
            Chart::new("step", &format!("{column} loss"), drawn.curves("step", column, Reach::Error, Mark::Band)),
        )
    };
    Ok(columns.map(chart).collect())
}

/// A table of unknown meaning: its numeric columns against the first, with a curve for each T if rows repeat that.
pub fn any_table(drawn: &Drawn) -> Result<Charts> {
    const MOST_COLUMNS: usize = 6;
    let table = &drawn.tables[0][0];
    let is_numeric =
        |column: &&String| table.cells(column).is_ok_and(|mut cells| cells.all(|cell| matches!(cell, Cell::Number(_))));
    let mut columns = table
        .columns
        .iter()
        .filter(is_numeric)
        .filter(|column| *column != "size" && !column.ends_with("_error"))
        .collect_vec();
    let has_temperature = columns.iter().any(|column| *column == T);
    let by_temperature = has_temperature && drawn.levels(T)?.len() < table.rows.len();
    columns.retain(|column| *column != T);
    let (x, ys) = match columns.split_first() {
        _ if has_temperature && !by_temperature => (T, &columns[..]),
        Some((x, ys)) => (x.as_str(), ys),
        None => return Ok(Charts::new()),
    };
    let charts = |y: &&String| match by_temperature {
        true => families(drawn, x, y, T),
        false => Ok(vec![(y.to_string(), Chart::new(x, y, drawn.curves(x, y, Reach::Error, Mark::Bars)))]),
    };
    ys.iter().take(MOST_COLUMNS).map(charts).flatten_ok().collect()
}
