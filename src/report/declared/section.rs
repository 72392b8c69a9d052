//! The page's section of the tables and figures that the experiment file asks for.

use anyhow::{Context, Result};

use super::Wishes;
use super::source::Empty;
use crate::report::catalogue::Catalogue;
use crate::report::plotting::Palette;
use crate::report::section::{Section, TableFiles};
use crate::report::study::Study;
use crate::report::tables::{Sheet, latex, missing_in_latex};
use crate::text;

pub fn section(wishes: &Wishes, study: &Study, palette: &mut Palette) -> Result<Section> {
    let mut section = Section::new("For the paper", "");
    let stages = wishes.drawn_stages();
    let catalogue = &Catalogue::of_results(study, &stages)?;
    for table in &wishes.tables {
        let Some(board) =
            unless_empty(table.fill(study, catalogue), &format!("the table `{}`", table.name.0), &mut section)?
        else {
            continue;
        };
        let csv = board.csv(&study.names)?;
        let sheet = Sheet::of(&board.with_short_labels(), &study.names, false);
        let files = TableFiles {
            name: text::file_name(&table.name.0),
            latex: latex(&sheet),
            missing_letters: missing_in_latex(&sheet),
            csv,
        };
        section.add_table(&table.title.as_ref().unwrap_or(&table.name).0, &sheet.how_to_read(), sheet).files =
            Some(files);
    }
    for figure in &wishes.figures {
        let drawn = unless_empty(
            figure.draw(study, catalogue, palette),
            &format!("the figure `{}`", figure.name.0),
            &mut section,
        )?;
        section.figures.extend(drawn);
    }
    Ok(section)
}

fn unless_empty<T>(made: Result<T>, what: &str, section: &mut Section) -> Result<Option<T>> {
    match made {
        Err(error) if error.is::<Empty>() => {
            section.notes.push(text::printable(&format!("{what} is left out: {error}")));
            Ok(None)
        }
        made => made.map(Some).with_context(|| format!("cannot make {what}")),
    }
}
