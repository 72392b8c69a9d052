//! Puts the sections together into `report.html`, and writes each panel as an SVG file too.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Figure;
use super::cases::{Group, MOST_FIGURES, cases_with};
use super::claims::{self, Claim};
use super::comparison::{Comparison, Entry, without_seed};
use super::curves::{self, Charts, Drawn, TOPICS};
use super::literature::{self, Published, Sheet};
use super::overview::Overview;
use super::{cost, heat_map, spins};
use crate::formats::{ANGLES, Table};
use crate::stage::{Artifact, NOTES, job_name};

#[derive(Default, Serialize)]
struct Section {
    /// The start of its figures' file names.
    #[serde(skip)]
    stem: String,
    title: String,
    caption: String,
    sheets: Vec<Sheet>,
    figures: Vec<Figure>,
    /// What could not be drawn, and why.
    notes: Vec<String>,
}

impl Section {
    fn new(stem: &str, title: &str, caption: &str) -> Self {
        Self { stem: stem.to_owned(), title: title.to_owned(), caption: caption.to_owned(), ..Self::default() }
    }

    /// Adds a figure for each of the first items. A plugin's odd table costs its own figure, not the report.
    fn draw<T>(mut self, items: &[T], figure: impl Fn(&T) -> Result<Figure>) -> Self {
        for item in items.iter().take(MOST_FIGURES) {
            match figure(item) {
                Ok(figure) => self.figures.extend((!figure.panels.is_empty()).then_some(figure)),
                Err(error) => self.notes.push(format!("Not drawn: {error:#}.")),
            }
        }
        if items.len() > MOST_FIGURES {
            self.notes.push(format!(
                "Only the first {MOST_FIGURES} of {} figures are drawn; `only` on the report picks others.",
                items.len()
            ));
        }
        self
    }

    fn chart(self, inputs: &[Artifact], file: &str, charts: fn(&Drawn) -> Result<Charts>) -> Self {
        self.draw(&Group::split(cases_with(inputs, file)), |group| {
            let charts = charts(&Drawn::read(group, file)?)?.into_iter().filter(|(_, chart)| !chart.curves.is_empty());
            Ok(Figure {
                title: group.title.clone(),
                panels: charts.map(|(name, chart)| anyhow::Ok((name, chart.render()?))).try_collect()?,
            })
        })
    }
}

/// Writes the report on `inputs` into `folder`. `experiment` is the engine's description of them.
pub fn write(
    inputs: &[Artifact],
    experiment: &Value,
    published: &[Published],
    claims: &[Claim],
    folder: &Path,
) -> Result<()> {
    let overview = Overview::deserialize(experiment)?;
    let comparison = Comparison::new(inputs.iter().map(|input| (input.stage.as_str(), &input.axes, &input.summary)));
    let size_of = |entry: &Entry| {
        let job = inputs.iter().find(|input| input.stage == entry.stage && without_seed(&input.axes) == entry.axes)?;
        let table = job
            .files
            .iter()
            .filter(|(name, _)| name.ends_with(".csv"))
            .find_map(|(_, path)| Table::read(path).ok()?.numbers("size").ok())?;
        table.first().map(|&size| size as usize)
    };
    let caption = "Means over seeds, with their standard error. A ceiling is what a perfect sampler would score with as many samples.";
    let sheets =
        comparison.blocks().iter().flat_map(|block| literature::with_published(block, published, size_of)).collect();
    let mut sections = vec![
        Section {
            sheets: claims::verdicts(claims, &comparison).into_iter().collect(),
            ..Section::new("claims", "Claims", claims::CAPTION)
        },
        Section { sheets, ..Section::new("comparison", "Comparison", caption) },
        Section {
            notes: unknowns(inputs)?,
            ..Section::new("unknown", "What could not be measured", "Why some numbers are NaN or missing.")
        },
        Section {
            figures: heat_map::heat_maps(&comparison)?,
            ..Section::new("heatmap", "Over two axes", "All maps of one column share their colour scale.")
        },
        Section {
            sheets: cost::per_sample(inputs, &overview)?.into_iter().collect(),
            ..Section::new(
                "cost",
                "Cost of an independent sample",
                "From the measured time of each job and the cores that it held. Making the training data is not counted.",
            )
        },
    ];
    let stem = |file: &str| file.trim_end_matches(".csv").to_owned();
    sections.extend(TOPICS.iter().map(|topic| {
        Section::new(&stem(topic.file), topic.title, topic.caption).chart(inputs, topic.file, topic.charts)
    }));
    let is_other_table = |file: &&String| {
        file.ends_with(".csv") && *file != "diagnostics.csv" && TOPICS.iter().all(|topic| topic.file != *file)
    };
    for file in inputs.iter().flat_map(|input| input.files.keys()).filter(is_other_table).unique().take(MOST_FIGURES) {
        let sheets = inputs.iter().find_map(|input| preview(input.files.get(file)?)).into_iter().collect();
        sections.push(
            Section { sheets, ..Section::new(&stem(file), file, "The first rows of the first job's table.") }.chart(
                inputs,
                file,
                curves::any_table,
            ),
        );
    }
    let caption = "The first sample at each temperature. A filled circle is a vortex, an open one an antivortex.";
    sections.push(
        Section::new("spins", "Configurations", caption).draw(&cases_with(inputs, ANGLES), spins::configurations),
    );
    sections.retain(|section| !(section.sheets.is_empty() && section.figures.is_empty() && section.notes.is_empty()));

    let graph = overview.graph()?;
    fs::write(folder.join("graph.svg"), &graph)?;
    write_panels(&mut sections, folder)?;
    let context =
        json!({"experiment": overview, "sections": sections, "graph": graph, "timings": cost::timings(inputs)});
    // The template's name ends in .html, which turns on escaping.
    let page = minijinja::Environment::new().render_named_str(
        "report.html",
        include_str!("report.html"),
        minijinja::value::Serde(context),
    )?;
    Ok(fs::write(folder.join("report.html"), page)?)
}

/// The notes of all jobs. One that several jobs share stands once.
fn unknowns(inputs: &[Artifact]) -> Result<Vec<String>> {
    let mut notes = Vec::new();
    for input in inputs {
        if let Some(path) = input.files.get(NOTES) {
            notes.push((job_name(&input.stage, &input.axes), path.clone()));
        }
    }
    super::notes::digest(notes)
}

fn preview(path: &Path) -> Option<Sheet> {
    const ROWS: usize = 8;
    let table = Table::read(path).ok()?;
    let rows = table.rows.iter().take(ROWS).map(|row| ("", row.iter().map(ToString::to_string).collect()));
    Some(Sheet { rows: rows.collect(), header: table.columns, naming: 0 })
}

/// Writes each panel to a file of a plain, distinct name, and gives the panel that name.
fn write_panels(sections: &mut [Section], folder: &Path) -> Result<()> {
    let mut taken = HashSet::from(["graph.svg".to_owned()]);
    for section in sections {
        for figure in &mut section.figures {
            for (name, svg) in &mut figure.panels {
                let words = format!("{} {} {name}", section.stem, figure.title).to_lowercase();
                let plain = words
                    .split(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter))
                    .filter(|word| !word.is_empty())
                    .join("-");
                let plain = plain.trim_start_matches('.').chars().take(150).collect::<String>();
                let numbered = (2..).map(|number| format!("{plain}-{number}.svg"));
                *name = [format!("{plain}.svg")]
                    .into_iter()
                    .chain(numbered)
                    .find(|file| taken.insert(file.clone()))
                    .unwrap_or_default();
                fs::write(folder.join(&name), &svg)?;
            }
        }
    }
    Ok(())
}
