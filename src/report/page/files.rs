//! The files of a report: the page, `figures/` and `tables/`.

use std::collections::HashSet;
use std::fs;

use anyhow::Result;

use super::letters::MissingLetters;
use crate::report::drawing::{pdf, svg};
use crate::report::plotting::Figure;
use crate::report::section::TableFiles;
use crate::stage::Job;

pub struct Files<'a> {
    job: &'a Job<'a>,
    figures: HashSet<String>,
    missing_in_pdf: MissingLetters,
    missing_in_latex: MissingLetters,
}

impl<'a> Files<'a> {
    pub fn new(job: &'a Job<'a>) -> Self {
        Self {
            job,
            figures: HashSet::new(),
            missing_in_pdf: MissingLetters::default(),
            missing_in_latex: MissingLetters::default(),
        }
    }

    /// What the files that have been written cannot show.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let of_pdf = self.missing_in_pdf.note("the typeface has only an empty box");
        of_pdf.into_iter().chain(self.missing_in_latex.note("pdfLaTeX gets only the code"))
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
        let (pdf, pdf_path) = (pdf::file(&figure.drawing)?, format!("{path}.pdf"));
        self.write(&pdf_path, pdf.bytes)?;
        self.missing_in_pdf.add(&pdf_path, pdf.missing_letters);
        figure.csv.iter().try_for_each(|csv| self.write(&format!("{path}.csv"), csv))?;
        Ok(path)
    }

    pub fn write_table(&mut self, TableFiles { name, latex, missing_letters, csv }: &TableFiles) -> Result<()> {
        let latex_path = format!("tables/{name}.tex");
        self.write(&latex_path, latex)?;
        self.missing_in_latex.add(&latex_path, missing_letters.clone());
        self.write(&format!("tables/{name}.csv"), csv)
    }
}
