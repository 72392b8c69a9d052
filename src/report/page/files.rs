//! The files of a report: the page, `figures/` and `tables/`.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;

use crate::report::drawing::{pdf, svg};
use crate::report::plotting::Figure;
use crate::report::section::TableFiles;
use crate::stage::Job;

pub struct Files<'a> {
    job: &'a Job<'a>,
    figures: HashSet<String>,
}

impl<'a> Files<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self { job, figures: HashSet::new() }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        self.job.continue_or_stop()?;
        let path = self.job.folder().join(name);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::write(path, content)?)
    }

    /// Returns the path of its files, without their endings. It is numbered if another figure has the name.
    pub fn write_figure(&mut self, figure: &Figure) -> Result<String> {
        let (mut path, mut number) = (format!("figures/{}", figure.name), 1);
        while !self.figures.insert(path.clone()) {
            number += 1;
            path = format!("figures/{}-{number}", figure.name);
        }
        self.write(&format!("{path}.svg"), svg::file(&figure.drawing))?;
        self.write(&format!("{path}.pdf"), pdf::file(&figure.drawing)?)?;
        figure.csv.iter().try_for_each(|csv| self.write(&format!("{path}.csv"), csv))?;
        Ok(path)
    }

    pub fn write_table(&self, TableFiles { name, latex, csv }: &TableFiles) -> Result<()> {
        self.write(&format!("tables/{name}.tex"), latex)?;
        self.write(&format!("tables/{name}.csv"), csv)
    }
}
