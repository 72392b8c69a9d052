//! Puts the sections together into `report.html`, and writes the files of its figures and tables.

mod files;
mod jobs;
mod letters;
mod pictures;
mod view;

use std::collections::HashMap;

use anyhow::Result;
use itertools::Itertools;
use serde_json::json;

use super::declared::{self, Wishes};
use super::plotting::{Figure, Palette, graph};
use super::section::Section;
use super::study::{StageOverview, Study};
use super::tables::{Sheet, Shown};
use super::{PAGE, Picturing, automatic, claims, configurations, cost, findings, maps, notes};
use crate::stage::{Artifact, Job, NOTES, job_name};
use files::Files;

pub use pictures::is_picture;

/// Writes the report on `inputs` into the job's folder.
pub fn write(job: &Job, inputs: &[Artifact], wishes: &Wishes, picturing: &Picturing) -> Result<()> {
    let study = &Study::new(job, inputs, wishes.names(), &wishes.published)?;
    let claims = wishes.claims.iter().map(|claim| claim.judge(study)).collect_vec();
    // The user's own figures come first, and so get the colours that differ most.
    let mut palette = Palette::default();
    let mut declared = declared::section(wishes, study, &mut palette)?;
    let mut notes = declared.notes.clone();
    notes.extend(claims::note_on_untested(&claims));
    let mut drawn = automatic::sections(study, &mut palette)?;

    let opening = opening(&mut declared, &mut drawn);

    let mut sections = vec![declared, verdicts(&claims), comparison(study), unknowns(inputs)?, maps::section(study)?];
    sections.push(costs(study)?);
    sections.extend(drawn);
    sections.extend([pictures::section(study)?, configurations::section(study, picturing)]);
    sections.retain(|section| !section.is_empty());

    let (mut files, jobs) = (Files::new(job), jobs::listed(study));
    let mut show = |section: Section| view::section(section, &jobs, &mut files);
    let context = json!({
        "name": study.overview.name,
        "description": study.overview.description,
        "findings": findings::findings(study, &claims)?,
        "opening": show(opening)?,
        "sections": sections.into_iter().map(&mut show).collect::<Result<Vec<_>>>()?,
        "experiment": show(experiment(study))?,
        "version": study.overview.version,
        "overrides": study.overview.overrides,
        "jobs": jobs,
        "style": include_str!("report.css"),
        "script": include_str!("report.js"),
    });
    // The template's name ends in .html, which turns on escaping.
    let page = minijinja::Environment::new().render_named_str(
        PAGE,
        include_str!("report.html"),
        minijinja::value::Serde(context),
    )?;
    notes.extend(files.notes());
    job.write_notes(&notes)?;
    files.write(PAGE, page)
}

/// Takes the main figure from its section: the user's first, or else one that states a result, or else the first.
fn opening(declared: &mut Section, drawn: &mut [Section]) -> Section {
    let mut opening = Section::default();
    if !declared.figures.is_empty() {
        opening.figures.push(declared.figures.remove(0));
    } else if let Some(section) =
        drawn.iter_mut().filter(|one| !one.figures.is_empty()).min_by_key(|one| !one.is_conclusive)
    {
        let figure = section.figures.remove(0);
        opening.caption.clone_from(&section.caption);
        opening.figures.push(Figure { title: format!("{} ({})", section.title, figure.title), ..figure });
    }
    opening
}

fn verdicts(claims: &[claims::Judged]) -> Section {
    let mut section = Section::new("Claims", claims::CAPTION);
    if !claims.is_empty() {
        section.add_table("", "", claims::sheet(claims));
    }
    section
}

fn comparison(study: &Study) -> Section {
    let mut section = Section::new("Comparison", "");
    for mut board in study.scoreboards(Shown::All) {
        study.add_published(&mut board);
        let stages =
            board.lines.iter().map(|line| &line.case.stage).unique().map(|stage| study.names.word(stage)).join(", ");
        let sheet = Sheet::of(&board, &study.names, false);
        section.add_table(&stages, &sheet.how_to_read(), sheet);
    }
    section
}

/// The notes of all jobs. One that several jobs share stands once.
fn unknowns(inputs: &[Artifact]) -> Result<Section> {
    let mut section = Section::new("What could not be measured", "Why some numbers are NaN or missing.");
    let noted =
        inputs.iter().filter_map(|input| Some((job_name(&input.stage, &input.axes), input.files.get(NOTES)?.clone())));
    section.notes = notes::digest(noted)?;
    Ok(section)
}

fn costs(study: &Study) -> Result<Section> {
    let caption =
        "From the measured time of each job and the cores that it held. Making the training data is not counted.";
    let mut section = Section::new("Cost of an independent sample", caption);
    if let Some(sheet) = cost::per_sample(study)? {
        section.add_table("", "", sheet);
    }
    Ok(section)
}

/// The graph of the stages, and the time that each took.
fn experiment(study: &Study) -> Section {
    let (mut section, stages) = (Section::new("The experiment", ""), &study.overview.stages);
    let counts = study.jobs.iter().counts_by(|job| &job.stage);
    let places: HashMap<_, _> = stages.keys().zip(0..).collect();
    let node = |(name, stage): (&String, &StageOverview)| graph::Node {
        name: name.clone(),
        detail: format!("{} × {}", stage.kind, counts.get(name).unwrap_or(&0)),
        inputs: stage.inputs.iter().map(|input| places[input]).collect(),
    };
    match graph::figure(&stages.iter().map(node).collect_vec()) {
        Some(figure) => section.add_figure("graph", "The stages", figure),
        None => section.notes.push("The graph is too large to draw here; `xyexp graph` prints it.".to_owned()),
    }
    section.add_table("", "", cost::timings(study.jobs));
    section
}
