//! The Fisher information of an autoregressive model, beside what it is for the true distribution.

use std::sync::Mutex;

use anyhow::Result;
use itertools::Itertools;

use super::TRANSITION;
use crate::figures::{Column, Mark, Plot, Reference};
use crate::formats::{Row, TEMPERATURE_TOLERANCE, Table};
use crate::models::{Autoregressive, Request, Response, Samples, Trained};
use crate::stage::{Contents, Job};
use crate::stages::counter::Counter;
use crate::stages::notes::Notes;
use crate::stats::{BLOCKS, Estimate, Worth, block_of, relative_weights};
use crate::system::System;

const FISHER: &str = "fisher";
/// N × specific heat / T², from the same samples with their weights.
const TRUE_FISHER: &str = "true_fisher";
/// Temperatures are measured together as long as they have no more samples than this.
const SAMPLES_AT_ONCE: usize = 1 << 20;

pub fn contents() -> Contents {
    Contents::default().columns(TRANSITION, ["size", "temperature"]).estimates(TRANSITION, [FISHER, TRUE_FISHER])
}

pub fn plot() -> Plot {
    let label = "N × specific heat / T²".into();
    Plot {
        references: vec![Reference { label, y: TRUE_FISHER.into(), rows: None, mark: Mark::Dashed }],
        ..Plot::against_temperature(Column::new(FISHER, "Fisher information"), Mark::Band)
    }
}

fn variance(values: &[f64], weights: &[f64], worth: &Worth) -> Estimate {
    let mut blocks = [[0.0; 3]; BLOCKS];
    for (sample, (value, weight)) in values.iter().zip(weights).enumerate() {
        let (block, excess) = (&mut blocks[block_of(sample, values.len())], value - values[0]);
        *block = [block[0] + weight, block[1] + weight * excess, block[2] + weight * excess * excess];
    }
    let unbiased = worth.effective / (worth.effective - 1.0);
    worth.jackknife(&blocks, |means| (means[2] - means[1].powi(2)) * unbiased)
}

fn row(system: &System, size: usize, temperature: f64, responses: &[Response], notes: &mut Notes) -> Row {
    let strains = responses.iter().map(|one| one.strain).collect_vec();
    let even = Worth::of_runs(responses.len(), BLOCKS);
    let mut own = variance(&responses.iter().map(|one| one.score).collect_vec(), &vec![1.0; responses.len()], &even);

    let (weights, _) =
        relative_weights(&responses.iter().map(|one| -one.strain / temperature - one.log_density).collect_vec());
    let energies =
        strains.iter().map(|strain| system.physics().ground_energy() + strain / size.pow(2) as f64).collect_vec();
    let worth = system.worth_of_weights(&weights, &energies);
    let mut exact =
        variance(&strains.iter().map(|strain| strain / temperature.powi(2)).collect_vec(), &weights, &worth);

    if let Some(doubt) = worth.doubt {
        notes.add(doubt, temperature);
    } else if system.is_nearly_frozen(&energies) {
        notes.add("nearly all samples are the ground state, so the errors are NaN; draw more", temperature);
        (own.error, exact.error) = (f64::NAN, f64::NAN);
    }
    Row::default()
        .count("size", size)
        .number("temperature", temperature)
        .with_error(FISHER, own.value, own.error)
        .with_error(TRUE_FISHER, exact.value, exact.error)
}

pub fn measure(job: &Job, request: &Request) -> Result<Table> {
    let (model, card) = Trained::<Autoregressive>::read(&job.input("model")?.files)?;
    let counter = Counter::new(job, request.temperatures.len() * request.samples);
    let (mut rows, mut notes) = (Vec::new(), Notes::default());
    let (lowest, highest) = card.temperatures.iter().copied().minmax().into_option().unwrap_or_default();
    for &temperature in request.temperatures {
        if lowest == highest
            || !(lowest - TEMPERATURE_TOLERANCE..=highest + TEMPERATURE_TOLERANCE).contains(&temperature)
        {
            notes.add(
                "the model was not trained on an interval that holds it, so `fisher` need not be near `true_fisher`",
                temperature,
            );
        }
    }
    for temperatures in request.temperatures.chunks(SAMPLES_AT_ONCE.div_ceil(request.samples)) {
        let all = Mutex::new(vec![Response::default(); temperatures.len() * request.samples]);
        let keep = |samples: &Samples, responses: Vec<Response>| {
            let mut all = all.lock().expect("no code panics while it holds the responses");
            all[samples.temperature * request.samples + samples.first..][..responses.len()].copy_from_slice(&responses);
            counter.add(responses.len())
        };
        model.measure_responses(&Request { temperatures, ..*request }, job.order.device, &keep)?;
        for (&temperature, responses) in temperatures.iter().zip(all.into_inner()?.chunks(request.samples)) {
            rows.push(row(&model.system, request.size, temperature, responses, &mut notes));
        }
    }
    notes.write(job)?;
    Ok(Table::from_iter(rows))
}
