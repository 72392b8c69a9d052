//! Why some of a job's numbers are NaN.

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;

use crate::stage::Job;

/// The temperatures at which each reason holds.
#[derive(Default)]
pub struct Notes(IndexMap<String, Vec<f64>>);

impl Notes {
    pub fn add(&mut self, reason: impl ToString, temperature: f64) {
        self.0.entry(reason.to_string()).or_default().push(temperature);
    }

    /// One reason, if there is one, for all temperatures.
    pub fn everywhere(reason: Option<impl ToString>, temperatures: &[f64]) -> Self {
        Self(reason.map(|reason| (reason.to_string(), temperatures.to_vec())).into_iter().collect())
    }

    pub fn merge(&mut self, other: Self) {
        for (reason, temperatures) in other.0 {
            self.0.entry(reason).or_default().extend(temperatures);
        }
    }

    /// Stores a line for each reason, which the run and the report then show.
    pub fn write(self, job: &Job) -> Result<()> {
        const MOST_LISTED: usize = 4;
        let line = |(reason, temperatures): (String, Vec<f64>)| {
            let listed = temperatures.iter().take(MOST_LISTED).map(|one| (one * 1e4).round() / 1e4).join(", ");
            match temperatures.len().saturating_sub(MOST_LISTED) {
                0 => format!("at T = {listed}, {reason}"),
                more => format!("at T = {listed} and {more} more, {reason}"),
            }
        };
        job.write_notes(&self.0.into_iter().map(line).collect_vec())
    }
}
