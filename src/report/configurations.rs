//! Pictures of configurations, a model's beside true ones.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use super::names::{Case, Contrast};
use super::plotting::lattice::Lattice;
use super::plotting::{Figure, Layout};
use super::section::{MOST_FIGURES, Section};
use super::selection::a_few;
use super::study::Study;
use crate::figures::Picture;
use crate::formats::{ANGLES, Configurations, Manifest, Source, position_of};

const TEMPERATURES: usize = 3;
const COLUMNS: usize = 4;

/// How the physics wants configurations drawn.
pub struct Picturing<'a> {
    pub caption: &'a str,
    /// From a set of configurations and the angles of one of them.
    pub picture: &'a dyn Fn(&Configurations, &[f32]) -> Picture,
}

/// A column of the figure.
struct Set {
    label: String,
    data: Configurations,
}

pub fn section(study: &Study, picturing: &Picturing) -> Section {
    let mut section = Section::new("Configurations", picturing.caption);
    let cases = study.cases_with(ANGLES);
    if cases.len() > MOST_FIGURES {
        section.note_left_out(cases.len() - MOST_FIGURES);
    }
    let mut alike = IndexMap::<_, Vec<&Case>>::new();
    for case in cases.into_iter().take(MOST_FIGURES) {
        let lattice = |manifest: Manifest| {
            (
                manifest.system.to_string(),
                manifest.size,
                manifest.temperatures.iter().map(|one| one.to_bits()).collect_vec(),
            )
        };
        alike.entry(study.manifest(case).map(lattice)).or_default().push(case);
    }
    for cases in alike.values().flat_map(|cases| cases.chunks(COLUMNS - 1)) {
        match figure(study, cases, picturing) {
            Ok(figure) => section.add_figure_of("spins", cases, &study.names, figure),
            Err(error) => section.notes.push(format!("Not drawn: {error:#}.")),
        }
    }
    section
}

/// A row for each of a few temperatures, and a column for each case after one of true samples.
fn figure(study: &Study, cases: &[&Case], picturing: &Picturing) -> Result<Figure> {
    let (contrast, mut sets) = (Contrast::among(cases.iter().copied()), Vec::new());
    for case in cases {
        let data = Configurations::open(&study.results[*case][0].files)?;
        sets.push(Set { label: contrast.label(case, &study.names), data });
    }
    let mut temperatures = sets[0].data.temperatures.iter().copied().sorted_by(f64::total_cmp).collect_vec();
    let is_derived = |case: &&Case| study.manifest(case).is_none_or(|manifest| manifest.source == Source::Derived);
    if let Some(truth) = true_set(study, &sets[0].data)?.filter(|_| cases.iter().all(is_derived)) {
        let is_shared = |temperature: &f64| position_of(*temperature, &truth.data.temperatures).is_some();
        if temperatures.iter().any(is_shared) {
            temperatures.retain(is_shared);
        }
        sets.insert(0, truth);
    }
    let mut lattices = Vec::new();
    for (temperature, set) in a_few(&temperatures, TEMPERATURES).into_iter().cartesian_product(&sets) {
        lattices.push(set.lattice(temperature, picturing)?);
    }
    // A set that is alone has its temperatures side by side.
    let columns = if sets.len() == 1 { lattices.len() } else { sets.len() };
    let layout = Layout { millimetres: Layout::DOUBLE * columns as f64 / COLUMNS as f64, columns };
    let width = layout.panel_width();
    let title_lines = lattices.iter().map(|lattice| lattice.title_lines(width).len()).max().unwrap_or(0);
    let scenes = lattices.iter().map(|lattice| (lattice.scene(width, title_lines), lattice.title.replace('\n', ", ")));
    let mut figure = Figure::of_scenes(scenes.collect(), layout);
    if let Some(lattice) = lattices.iter().find(|lattice| lattice.shown() < lattice.size) {
        figure.remarks.push(format!("A corner of {0} × {0} sites, of L = {1}.", lattice.shown(), lattice.size));
    }
    Ok(figure)
}

/// Samples in equilibrium of the same system and size, if the report comes from any.
fn true_set(study: &Study, like: &Configurations) -> Result<Option<Set>> {
    for job in study.jobs {
        let Some(files) = &job.true_samples else { continue };
        let data = Configurations::open(files)?;
        if data.system == like.system && data.size() == like.size() {
            let is_ours =
                Manifest::stored(files)?.is_some_and(|manifest| matches!(manifest.source, Source::MonteCarlo(_)));
            return Ok(Some(Set { label: study.names.word(if is_ours { "Monte Carlo" } else { &job.stage }), data }));
        }
    }
    Ok(None)
}

impl Set {
    /// Its first sample at the nearest temperature that it has.
    fn lattice(&self, wanted: f64, picturing: &Picturing) -> Result<Lattice> {
        let distances = self.data.temperatures.iter().map(|temperature| (temperature - wanted).abs());
        let nearest = distances.position_min_by(f64::total_cmp).unwrap_or(0);
        let angles = self.data.read(nearest, 0..1)?;
        Ok(Lattice {
            title: format!("{}\nT = {:.3}", self.label, self.data.temperatures[nearest]),
            size: self.data.size(),
            picture: (picturing.picture)(&self.data, &angles),
            angles,
        })
    }
}
