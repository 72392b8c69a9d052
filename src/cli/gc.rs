//! `xyexp cache gc`.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;

use anyhow::Result;
use bytesize::ByteSize;

use super::needs::needs;
use super::{past, print, say};
use crate::engine::slurm;
use crate::stage::Registry;
use crate::store::{Garbage, Hash, Run, Store};
use crate::text;

#[derive(clap::Args)]
pub struct Gc {
    /// Only list
    #[arg(long, short = 'n')]
    dry_run: bool,
    /// Delete without asking; without a terminal, nothing is deleted otherwise
    #[arg(long, short)]
    yes: bool,
}

impl Gc {
    pub fn run(&self, store: &Store, kinds: &Registry) -> Result<()> {
        // Old submissions' scripts and logs are not listed, so they go only once the user has agreed to delete.
        slurm::retire(store, self.yes && !self.dry_run);
        let garbage = store.garbage(needs(store, kinds)?)?;
        if garbage.is_empty() {
            return print("nothing to delete\n");
        }
        print(listing(store, &garbage, kinds)?)?;
        if self.dry_run || !(self.yes || user_agrees()?) {
            return Ok(());
        }
        if !self.yes {
            slurm::retire(store, true);
        }
        print(format!("freed {}\n", ByteSize(store.collect(&garbage, || needs(store, kinds))?)))
    }
}

fn user_agrees() -> Result<bool> {
    if !std::io::stdin().is_terminal() {
        say("nothing was deleted, since there is no terminal to ask on; `xyexp cache gc --yes` deletes");
        return Ok(false);
    }
    say("Delete? [y/N]");
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    Ok(answer.trim().to_lowercase().starts_with('y'))
}

#[derive(Default)]
struct Tally {
    jobs: usize,
    bytes: u64,
}

/// The unused jobs by the run that they came from, and by kind.
fn listing(store: &Store, garbage: &Garbage, kinds: &Registry) -> Result<String> {
    let runs = store.history()?.runs;
    let origins = Origins::read(store, &runs, kinds);
    let mut tallies = BTreeMap::<Option<usize>, BTreeMap<&str, Tally>>::new();
    for job in &garbage.jobs {
        let tally = tallies.entry(origins.of(job.key, job.content)).or_default().entry(&job.kind).or_default();
        tally.jobs += 1;
        tally.bytes += job.bytes;
    }
    let mut listing = String::new();
    for (origin, by_kind) in tallies {
        listing += &match origin.map(|place| &runs[place]) {
            Some(run) => format!("from {} of {}:\n", past::describe(run), text::printable(&run.started)),
            None => "from no run that the history still has:\n".to_owned(),
        };
        for (kind, Tally { jobs, bytes }) in by_kind {
            listing += &format!("  {}: {jobs} unused jobs, {}\n", text::printable(kind), ByteSize(bytes));
        }
    }
    Ok(format!("{listing}{} would be freed, with logs and without files that are shared\n", ByteSize(garbage.bytes())))
}

/// For each key and result, the place in the history of the first run that had it. No result means any.
struct Origins(HashMap<(Hash, Option<Hash>), usize>);

impl Origins {
    fn read(store: &Store, runs: &[Run], kinds: &Registry) -> Self {
        let (mut first, mut read) = (HashMap::new(), HashSet::new());
        for (place, run) in runs.iter().enumerate().filter(|(_, run)| read.insert(past::jobs_identity(run))) {
            for job in past::jobs_of(store, run, kinds).unwrap_or_default() {
                if let Some(key) = job.key {
                    first.entry((key, job.content)).or_insert(place);
                    first.entry((key, None)).or_insert(place);
                }
            }
        }
        Self(first)
    }

    fn of(&self, key: Hash, content: Option<Hash>) -> Option<usize> {
        self.0.get(&(key, content)).or(self.0.get(&(key, None))).copied()
    }
}
