//! Puts the sections together into `report.html`, and writes each panel as an SVG file too.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Figure;
use super::cases::{Group, MOST_FIGURES, cases_with};
use super::claims::{self, Claim};
use super::comparison::{Comparison, Entry, Summarised, without_seed};
use super::curves::{Drawn, Panel};
use super::literature::{self, Published, Sheet};
use super::overview::Overview;
use super::{Picturing, cost, heat_map, lattice};
use crate::figures::{Column, TableDescription};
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

    /// Adds a figure for each group of the cases that have the table `file`.
    fn chart(self, inputs: &[Artifact], file: &str, panels: impl Fn(&Drawn) -> Result<Vec<Panel>>) -> Self {
        self.draw(&Group::split(cases_with(inputs, file)), |group| {
            let mut figure = Figure { title: group.title.clone(), panels: Vec::new() };
            for Panel { name, chart } in panels(&Drawn::read(group, file)?)? {
                if !chart.curves.is_empty() {
                    figure.panels.push((name, chart.render()?));
                }
            }
            Ok(figure)
        })
    }

    fn is_empty(&self) -> bool {
        self.sheets.is_empty() && self.figures.is_empty() && self.notes.is_empty()
    }
}

/// All that a report is made from.
pub struct Page<'a> {
    pub inputs: &'a [Artifact],
    /// The engine's description of the stages behind the inputs.
    pub experiment: &'a Value,
    pub published: &'a [Published],
    pub claims: &'a [Claim],
    pub picturing: Picturing<'a>,
}

impl Page<'_> {
    /// Writes `report.html` and its figures into `folder`.
    pub fn write(&self, folder: &Path) -> Result<()> {
        let overview = Overview::deserialize(self.experiment)?;
        let mut sections = self.summary_sections(&overview)?;
        sections.extend(self.table_sections(&overview));
        let lattices = Section::new("spins", "Configurations", self.picturing.caption);
        sections.push(
            lattices.draw(&cases_with(self.inputs, ANGLES), |case| lattice::configurations(case, &self.picturing)),
        );
        sections.retain(|section| !section.is_empty());

        let graph = overview.graph()?;
        fs::write(folder.join("graph.svg"), &graph)?;
        write_panels(&mut sections, folder)?;
        let timings = cost::timings(self.inputs);
        let context = json!({"experiment": overview, "sections": sections, "graph": graph, "timings": timings});
        // The template's name ends in .html, which turns on escaping.
        let page = minijinja::Environment::new().render_named_str(
            "report.html",
            include_str!("report.html"),
            minijinja::value::Serde(context),
        )?;
        Ok(fs::write(folder.join("report.html"), page)?)
    }

    /// The sections that come from the jobs' summaries, notes and timings.
    fn summary_sections(&self, overview: &Overview) -> Result<Vec<Section>> {
        let comparison = Comparison::new(self.inputs.iter().map(|job| Summarised {
            stage: &job.stage,
            axes: &job.axes,
            summary: &job.summary,
            key: None,
        }));
        let mut claims = Section::new("claims", "Claims", claims::CAPTION);
        claims.sheets.extend(claims::verdicts(self.claims, &comparison, overview));

        let caption = "Means over seeds, with their standard error. A ceiling is what a perfect sampler would score \
                       with as many samples.";
        let mut summaries = Section::new("comparison", "Comparison", caption);
        for block in comparison.blocks() {
            summaries.sheets.extend(literature::with_published(&block, self.published, |entry| self.size_of(entry)));
        }

        let mut unknown = Section::new("unknown", "What could not be measured", "Why some numbers are NaN or missing.");
        unknown.notes = unknowns(self.inputs)?;

        let mut maps = Section::new("heatmap", "Over two axes", "All maps of one column share their colour scale.");
        maps.figures = heat_map::heat_maps(&comparison, overview)?;

        let caption = "From the measured time of each job and the cores that it held. Making the training data is not \
                       counted.";
        let mut costs = Section::new("cost", "Cost of an independent sample", caption);
        costs.sheets.extend(cost::per_sample(self.inputs, overview)?);
        Ok(vec![claims, summaries, unknown, maps, costs])
    }

    /// A section for each table that a kind describes, then for each that none does.
    fn table_sections(&self, overview: &Overview) -> Vec<Section> {
        let (described, mut sections) = (overview.tables(), Vec::new());
        let mut undescribed = IndexMap::<&String, Vec<Artifact>>::new();
        for input in self.inputs {
            for (file, path) in input.files.iter().filter(|(file, _)| file.ends_with(".csv")) {
                if !described.iter().any(|table| table.file == *file && fits(table, path)) {
                    undescribed.entry(file).or_default().push(input.clone());
                }
            }
        }
        for table in described.iter().filter(|table| !table.plots.is_empty() || table.other_columns.is_some()) {
            let section = Section::new(table.file.trim_end_matches(".csv"), &table.title, &table.caption);
            sections.push(section.chart(self.inputs, &table.file, |drawn| drawn.described(table)));
        }
        for (file, inputs) in undescribed.into_iter().take(MOST_FIGURES) {
            let mut section =
                Section::new(file.trim_end_matches(".csv"), file, "The first rows of the first job's table.");
            section.sheets.extend(inputs.iter().find_map(|input| preview(input.files.get(file)?)));
            sections.push(section.chart(&inputs, file, |drawn| drawn.guessed()));
        }
        sections
    }

    /// The lattice size of a row of the comparison: from its manifest, or else from its tables.
    fn size_of(&self, entry: &Entry) -> Option<usize> {
        let job = self.inputs.iter().find(|job| job.stage == entry.stage && without_seed(&job.axes) == entry.axes)?;
        let from_tables = || {
            let mut tables = job.files.iter().filter(|(name, _)| name.ends_with(".csv"));
            let sizes = tables.find_map(|(_, path)| Table::read(path).ok()?.numbers("size").ok())?;
            sizes.first().map(|&size| size as usize)
        };
        job.manifest().ok().flatten().map(|manifest| manifest.size).or_else(from_tables)
    }
}

/// Whether a table is the described one. A plugin may give a file of other columns the same name.
fn fits(described: &TableDescription, path: &Path) -> bool {
    let Ok(table) = Table::open(path) else { return true };
    let has = |column: &Column| table.columns.contains(&column.name);
    let draws_nothing = described.plots.is_empty() && described.other_columns.is_none();
    draws_nothing
        || described.plots.iter().any(|plot| has(&plot.x) && has(&plot.y))
        || described.other_columns.as_ref().is_some_and(|plot| has(&plot.x))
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
