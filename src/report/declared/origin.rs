//! Where a declared column or curve is read from: the summary, or one of the tables.

use indexmap::IndexSet;
use itertools::Itertools;

use super::words::{Filter, Words};
use crate::report::catalogue::{Catalogue, Offer};
use crate::stage::{Contents, Problem};
use crate::text;

/// A name, with the key under which the file has it.
#[derive(Clone, Copy)]
pub struct Mention<'a> {
    pub key: &'static str,
    pub name: &'a str,
}

impl<'a> Mention<'a> {
    pub fn all(key: &'static str, names: impl IntoIterator<Item = &'a String>) -> impl Iterator<Item = Self> {
        names.into_iter().map(move |name| Self { key, name })
    }
}

/// What a table's column or a figure's panel asks for.
pub struct Query<'a> {
    pub column: Mention<'a>,
    pub file: Option<&'a String>,
    pub mean_over: Option<&'a String>,
    /// The axes and columns that its other keys name.
    pub mentions: Vec<Mention<'a>>,
    /// Those that its whole table is filtered on or laid out along. Only some of the table's columns need have them.
    pub inherited: Vec<&'a String>,
}

pub struct Origin {
    /// None for the summary.
    pub file: Option<String>,
    /// The columns of that file, or the numbers of the summary.
    pub names: IndexSet<String>,
}

impl Origin {
    /// Whether it is a file with this column.
    pub fn has_rows_of(&self, column: &str) -> bool {
        self.file.is_some() && self.names.contains(column)
    }
}

impl Query<'_> {
    /// Refuses every name that is not there. Without an answer, only the results can tell.
    pub fn origin(&self, offer: &Offer) -> Result<Option<Origin>, Problem> {
        let Some(contents) = &offer.contents else { return Ok(None) };
        let origin = self.holder(offer, contents)?;
        for &mention in self.mentions.iter().filter(|mention| !offer.is_like_axis(mention.name)) {
            self.require(mention, &origin, offer.axes.iter().chain(&origin.names), "neither an axis nor a column")?;
        }
        // Only rows are averaged. The labels of an axis are different cases.
        for mention in Mention::all("mean_over", self.mean_over) {
            self.require(mention, &origin, origin.names.iter(), "no column")?;
        }
        Ok(Some(origin))
    }

    /// The summary comes first, unless another key needs a table's rows.
    fn holder(&self, offer: &Offer, contents: &Contents) -> Result<Origin, Problem> {
        let (Mention { key, name }, stages) = (self.column, &offer.stages);
        if let Some(file) = self.file.filter(|file| !contents.tables.contains_key(*file)) {
            let advice = text::suggest(file, contents.tables.keys());
            return Err(Problem::new("file", format!("{stages} has no table {file}"), advice));
        }
        let tables = contents.tables.iter().filter(|(file, _)| self.file.is_none_or(|named| named == *file));
        let holders = tables.clone().filter(|(_, columns)| columns.contains(name)).collect_vec();
        let needs_rows = holders.iter().any(|(_, columns)| self.needs_rows(offer, columns));
        if self.file.is_none() && contents.summary.contains(name) && !needs_rows {
            return Ok(Origin { file: None, names: contents.summary.clone() });
        }
        match holders[..] {
            [(file, columns)] => Ok(Origin { file: Some(file.clone()), names: columns.clone() }),
            [] => {
                let summary = contents.summary.iter().filter(|_| self.file.is_none());
                let advice = suggest(name, tables.flat_map(|(_, columns)| columns).chain(summary));
                let place = self.file.map(|file| format!(" in {file}")).unwrap_or_default();
                Err(Problem::new(key, format!("{stages} has no column `{name}`{place}"), advice))
            }
            _ => {
                let files = holders.iter().map(|(file, _)| file).join(" and ");
                Err(Problem::new(key, format!("{stages} has `{name}` in {files}"), "choose one with `file`"))
            }
        }
    }

    /// Whether a key speaks of the rows of a table with these columns.
    fn needs_rows(&self, offer: &Offer, columns: &IndexSet<String>) -> bool {
        self.mean_over.is_some()
            || self.mentions.iter().any(|mention| !offer.is_like_axis(mention.name))
            || self.inherited.iter().any(|name| !offer.is_like_axis(name) && columns.contains(*name))
    }

    fn require<'k>(
        &self,
        Mention { key, name }: Mention,
        origin: &Origin,
        choices: impl Iterator<Item = &'k String>,
        what_it_is: &str,
    ) -> Result<(), Problem> {
        if origin.names.contains(name) {
            return Ok(());
        }
        let place = match &origin.file {
            Some(file) => format!("of {file}"),
            None => format!("of the summary, where `{}` is one number for each job", self.column.name),
        };
        Err(Problem::new(key, format!("`{key}` names `{name}`, which is {what_it_is} {place}"), suggest(name, choices)))
    }
}

/// An error is hardly ever what was meant, and would crowd the other choices out.
pub fn suggest<'k>(name: &str, known: impl Iterator<Item = &'k String>) -> String {
    text::suggest(name, known.filter(|known| !known.ends_with("_error") || name.contains("_err")).unique())
}

/// Refuses a label in `where` that its axis lacks.
pub fn check_labels(filter: &Filter, offer: &Offer, catalogue: &Catalogue) -> Result<(), Problem> {
    for (axis, Words(kept)) in filter.iter().filter(|(axis, _)| offer.axes.contains(*axis)) {
        kept.iter().try_for_each(|label| catalogue.check_label("where", axis, label))?;
    }
    Ok(())
}
