//! An `xyexp` with one more stage kind and its figure, written in Rust.
//!
//! `cargo run --release --example custom_kind -- kinds nematic`

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use xyexp::figures::{Column, Mark, Plot, Results, TableDescription};
use xyexp::formats::{Configurations, Row, Table};
use xyexp::stage::{About, Contents, Job, Outlook, Port, Problem, Sort, Stage, Surroundings};

/// The struct is the single source of the parameters' defaults, ranges, help and cache key.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Nematic {
    /// The multiple of each angle: 1 gives the magnetisation, 2 the nematic order.
    #[schemars(range(min = 1, max = 12))]
    order: u32,
}

impl Default for Nematic {
    fn default() -> Self {
        Self { order: 2 }
    }
}

impl Stage for Nematic {
    fn about() -> About {
        About {
            name: "nematic".into(),
            version: 1,
            description: "The mean length of exp(i order θ) over the lattice".into(),
            inputs: vec![Port::one("samples", Sort::Configurations)],
            files: "nematic.csv".into(),
            // The report draws what the kind describes.
            results: Results::of_table(TableDescription {
                file: "nematic.csv".into(),
                title: "Nematic order".into(),
                plots: vec![Plot::against_temperature(Column::new("order", "nematic order"), Mark::Band)],
                ..TableDescription::default()
            }),
            ..About::default()
        }
    }

    fn check(&mut self, _: &Surroundings) -> Result<Outlook, Problem> {
        Ok(Outlook { provides: vec![Sort::Table], ..Outlook::default() })
    }

    /// Optional: with this, a report that asks for any other column is refused before the run.
    fn contents(&self, _: &Outlook) -> Option<Contents> {
        Some(Contents::default().columns("nematic.csv", ["temperature", "order"]))
    }

    fn run(&self, job: &Job) -> anyhow::Result<()> {
        let data = Configurations::open(&job.input("samples")?.files)?;
        data.refuse_weights("nematic")?;
        let (sites, mut rows) = (data.size().pow(2), Vec::new());
        for (index, &temperature) in data.temperatures.iter().enumerate() {
            let mut total = 0.0;
            for stretch in data.stretches() {
                for angles in data.read(index, stretch)?.chunks(sites) {
                    let phases = angles.iter().map(|&angle| f64::from(angle) * f64::from(self.order));
                    total += f64::hypot(phases.clone().map(f64::cos).sum(), phases.map(f64::sin).sum());
                }
                job.continue_or_stop()?;
            }
            let order = total / (sites * data.samples()) as f64;
            rows.push(Row::default().number("temperature", temperature).number("order", order));
        }
        Table::from_iter(rows).write(&job.folder().join("nematic.csv"))
    }
}

fn main() -> std::process::ExitCode {
    xyexp::cli::main(xyexp::stages::registry().with::<Nematic>())
}
