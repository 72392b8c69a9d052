//! The names that a report's declarations may use. The same checks serve twice: before any job starts, on what the
//! kinds foresee, and when the report runs, on the results, which alone tell of a plugin's.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexSet;
use itertools::Itertools;

use super::study::Study;
use crate::figures::{Results, SIZE};
use crate::formats::Table;
use crate::stage::{Contents, ListedStage, Listing, Problem, SUMMARY, SweepLabels, summary};
use crate::text;

/// What one stage has, or any of several.
#[derive(Clone, Default)]
pub struct Offer {
    /// What messages call it.
    pub stages: String,
    pub axes: IndexSet<String>,
    /// Whether its jobs have one lattice size each, which then serves like an axis even if it is not swept.
    has_size: bool,
    /// None while it is not known.
    pub contents: Option<Contents>,
    /// What its kinds say of their summaries.
    pub described: Results,
}

pub struct Catalogue<'a> {
    /// All that the report lists.
    listed: Vec<&'a str>,
    /// Only of the stages that a declaration names, since each costs a look at all its jobs.
    offers: BTreeMap<&'a str, Offer>,
    /// None where a missing label need not be a slip, or is found out by the jobs themselves.
    labels: Option<&'a SweepLabels>,
}

impl<'a> Catalogue<'a> {
    /// Before any job starts.
    pub fn foreseen(listing: &Listing<'a>, named: &IndexSet<String>) -> Self {
        let mut offers = BTreeMap::new();
        for (&name, stage) in listing.stages.iter().filter(|(name, _)| named.contains(**name)) {
            let offer = Offer::foreseen(stage);
            offers.insert(name, if listing.is_overridden { offer.widened(listing.sweep) } else { offer });
        }
        let labels = (!listing.is_overridden).then_some(listing.sweep);
        Self { listed: listing.stages.keys().copied().collect(), offers, labels }
    }

    pub fn of_results(study: &Study, named: &'a IndexSet<String>) -> Result<Self> {
        let mut offers = BTreeMap::new();
        for stage in named {
            offers.insert(stage.as_str(), Offer::of_results(study, stage)?);
        }
        Ok(Self { listed: offers.keys().copied().collect(), offers, labels: None })
    }

    /// What any of these stages has.
    pub fn offer(&self, stages: &[String]) -> Result<Offer, Problem> {
        if stages.is_empty() {
            return Err(Problem::new("stage", "`stage` names no stage", "name one, or a list of them"));
        }
        let names = stages.iter().map(|stage| format!("`{stage}`")).join(", ");
        let names = if stages.len() > 1 { format!("the list {names}") } else { names };
        let mut all = Offer { stages: names, contents: Some(Contents::default()), ..Offer::default() };
        for stage in stages {
            let Some(own) = self.offers.get(stage.as_str()) else {
                let advice = format!("add it to `inputs.results`; or {}", text::suggest(stage, &self.listed));
                return Err(Problem::new("stage", format!("`{stage}` is not among the report's inputs"), advice));
            };
            all.axes.extend(own.axes.iter().cloned());
            all.has_size |= own.has_size;
            all.contents = all.contents.zip(own.contents.as_ref()).map(|(all, own)| all.union(own));
            all.described.summary.extend(own.described.summary.iter().cloned());
        }
        Ok(all)
    }

    /// Refuses a label under the key `field` that its axis lacks.
    pub fn check_label(&self, field: &str, axis: &str, label: &str) -> Result<(), Problem> {
        match self.labels.and_then(|sweep| sweep.get(axis)) {
            Some(labels) if !labels.contains(label) => {
                Err(Problem::new(field, format!("no job has {axis} = {label}"), text::suggest(label, labels)))
            }
            _ => Ok(()),
        }
    }
}

impl Offer {
    fn foreseen(stage: &ListedStage) -> Self {
        Self {
            stages: String::new(),
            axes: stage.axes.iter().cloned().collect(),
            // After a plugin, the size may show only once that has run.
            has_size: true,
            contents: stage.contents(),
            described: stage.kind.about().results.clone(),
        }
    }

    /// With all that the stage might have had but for the command line: any axis, and whatever its kind describes.
    fn widened(mut self, sweep: &SweepLabels) -> Self {
        self.axes.extend(sweep.keys().cloned());
        self.contents = self.contents.map(|mut contents| {
            for table in &self.described.tables {
                contents = contents.columns(&table.file, table.plots.iter().map(|plot| &plot.y.name));
            }
            contents.numbers(self.described.summary.iter().map(|column| &column.name))
        });
        self
    }

    fn of_results(study: &Study, stage: &str) -> Result<Self> {
        let (mut offer, mut contents) = (Self::default(), Contents::default());
        for (case, seeds) in study.results.iter().filter(|(case, _)| case.stage == stage) {
            study.job.continue_or_stop()?;
            offer.axes.extend(seeds[0].axes.keys().cloned());
            offer.has_size = offer.has_size || study.manifest(case).is_some();
            contents = contents.numbers(seeds.iter().flat_map(|seed| seed.summary.keys()));
            for (file, path) in &seeds[0].files {
                if file.ends_with(".csv") {
                    contents = contents.columns(file, Table::open(path)?.columns);
                } else if file == SUMMARY {
                    // A plugin's NaN is not in the summary that its job's record holds.
                    contents = contents.numbers(summary::read(path)?.into_keys());
                }
            }
        }
        // A built-in kind leaves a NaN out of its file too.
        offer.described = study.results_of(stage).clone();
        let mut prefixes = offer.prefixes_in(&contents.summary);
        if prefixes.is_empty() {
            prefixes.insert(String::new());
        }
        let described = prefixes.iter().cartesian_product(&offer.described.summary);
        let contents = contents.numbers(described.map(|(prefix, column)| format!("{prefix}{}", column.name)));
        Ok(Self { contents: Some(contents), ..offer })
    }

    /// What stands before the names of described numbers, such as `critical_`.
    fn prefixes_in(&self, summary: &IndexSet<String>) -> IndexSet<String> {
        summary.iter().filter_map(|name| Some(self.described.summary_column(name)?.0.to_owned())).collect()
    }

    /// The zones that its summary's numbers are known in.
    pub fn zones(&self) -> Vec<String> {
        let prefixes = self.contents.iter().flat_map(|contents| self.prefixes_in(&contents.summary));
        prefixes.filter_map(|prefix| prefix.strip_suffix('_').map(str::to_owned)).collect()
    }

    /// Whether a name tells whole jobs apart, and not the rows of one.
    pub fn is_like_axis(&self, name: &str) -> bool {
        self.axes.contains(name) || (self.has_size && name == SIZE)
    }

    /// Refuses a name under the key `field` that is no number of its summary.
    pub fn check_number(&self, field: &str, name: &str) -> Result<(), Problem> {
        let Some(contents) = self.contents.as_ref().filter(|contents| !contents.summary.contains(name)) else {
            return Ok(());
        };
        let cause = format!("the summary of {} has no number `{name}`", self.stages);
        let advice = match contents.tables.iter().find(|(_, columns)| columns.contains(name)) {
            Some((file, _)) => format!("it is a column of {file}, which only `tables` and `figures` can read"),
            None => text::suggest(name, &contents.summary),
        };
        Err(Problem::new(field, cause, advice))
    }
}
