//! The autoregressive sampler, and the corrections that its density allows.

use std::f64::consts::TAU;

use itertools::{Itertools, iproduct};

use crate::project::{Project, STUDY, assert_within_4_sigma, estimates, reference};

const EXACT: &str = "
params: {size: 8, steps: 600, temperatures: [0.9, 1.1], samples: 30000, seed: 0}
sweep: {method: [metropolis, reweight]}
stages:
  data: {kind: mcmc, size: $size, temperatures: {from: 0.05, to: 2.05, count: 32}, samples: 1000}
  model: {kind: train, inputs: {data: data}, model: autoregressive, exclude: [0.75, 1.25], steps: $steps}
  raw: {kind: sample, inputs: {model: model}, temperatures: $temperatures, samples: $samples, seed: $seed}
  corrected: {kind: correct, inputs: {samples: raw}, method: $method, seed: $seed}
  measured: {kind: observables, inputs: {samples: corrected}}
  uncorrected: {kind: observables, inputs: {samples: raw}}
";

const COLUMNS: [&str; 5] = ["energy", "magnetization", "specific_heat", "helicity", "vortex_density"];

#[test]
fn corrected_samples_are_exact_even_from_an_undertrained_model() {
    let project = Project::new(EXACT);
    for steps in [600, 100] {
        project.run(&format!("--set steps={steps}"));
        let table = project.table("measured", "observables.csv");
        for column in COLUMNS {
            for (temperature, ours) in table.numbers("temperature").unwrap().into_iter().zip(estimates(&table, column))
            {
                assert_within_4_sigma(
                    &format!("{column} at T = {temperature} after {steps} steps"),
                    ours,
                    reference(column, 8.0, temperature),
                );
            }
        }
    }
    let (raw, error) = estimates(&project.table("uncorrected", "observables.csv"), "energy")[0];
    assert!(
        (raw - reference("energy", 8.0, 0.9).0).abs() > 10.0 * error,
        "the model is too good to test the correction"
    );
}

#[test]
fn the_errors_of_corrected_samples_cover_as_they_claim() {
    let project = Project::new(EXACT);
    project.run(&format!(
        "measured --set steps=200 --set temperatures=0.9 --set samples=4000 --sweep seed={}",
        (0..40).join(",")
    ));
    let table = project.table("measured", "observables.csv");
    for (method, column) in iproduct!(["metropolis", "reweight"], COLUMNS) {
        let (truth, rows) =
            (reference(column, 8.0, 0.9).0, table.filtered("method", |cell| cell.to_string() == method).unwrap());
        let pulls = estimates(&rows, column)
            .into_iter()
            .map(|(value, error)| (value - truth) / error)
            .filter(|pull| pull.is_finite())
            .collect_vec();
        let ratio = (pulls.iter().map(|pull| pull * pull).sum::<f64>() / pulls.len() as f64).sqrt();
        assert!(
            pulls.len() >= 36 && (0.55..1.5).contains(&ratio),
            "{column} by {method}: the scatter is {ratio} times the stated error"
        );
    }
}

#[test]
fn the_free_energy_agrees_with_thermodynamic_integration() {
    // ln Z / N = ln 2π - ∫ e dβ, by Simpson's rule from β = 0, where e = 0, to β = 1.
    const INTERVALS: usize = 20;
    let temperatures = (1..=INTERVALS).map(|step| INTERVALS as f64 / step as f64).join(", ");
    for size in [5, 6, 8] {
        let project = Project::new(&format!(
            "{EXACT}  ladder: {{kind: mcmc, size: $size, temperatures: [{temperatures}], samples: 40000, keep: false}}"
        ));
        project.run(&format!(
            "corrected ladder --set size={size} --set temperatures=1 --set method=reweight --set steps=300"
        ));
        let energies = estimates(&project.table("ladder", "observables.csv"), "energy");
        let weight =
            |step: usize| if step == INTERVALS { 1.0 } else { 2.0 + 2.0 * (step % 2) as f64 } / (3 * INTERVALS) as f64;
        let terms = energies
            .iter()
            .rev()
            .zip(1..)
            .map(|((value, error), step)| (value * weight(step), error * weight(step)))
            .collect_vec();
        let integrated = (
            terms.iter().map(|term| term.0).sum::<f64>() - TAU.ln(),
            terms.iter().map(|term| term.1.powi(2)).sum::<f64>().sqrt(),
        );
        let measured = estimates(&project.table("corrected", "efficiency.csv"), "free_energy")[0];
        assert!(measured.1 < 5e-4);
        assert_within_4_sigma(&format!("the free energy at L = {size}"), measured, integrated);
    }
}

#[test]
fn too_few_effective_samples_give_no_number() {
    let project = Project::new(EXACT);
    project.run("--set steps=1 --set size=32 --set temperatures=0.9 --set samples=2000 --set data.samples=10");
    assert!(
        project.table("corrected", "efficiency.csv").numbers("free_energy").unwrap().iter().all(|value| value.is_nan())
    );
    assert!(project.table("measured", "observables.csv").numbers("energy").unwrap().iter().all(|value| value.is_nan()));
    assert!(project.table("uncorrected", "observables.csv").numbers("energy").unwrap()[0].is_finite());
}

#[test]
fn metrics_honour_weights_and_repeats() {
    let scores = "  truth: {kind: mcmc, size: $size, temperatures: 0.9, samples: 20000}
  scores: {kind: metrics, inputs: {samples: corrected, reference: truth}}
  raw_scores: {kind: metrics, inputs: {samples: raw, reference: truth}}";
    let project = Project::new(&format!("{EXACT}{scores}"));
    project.run("scores raw_scores --set size=16 --set steps=1 --set temperatures=0.9");
    let column = |stage, column| project.table(stage, "metrics.csv").numbers(column).unwrap();
    for method in 0..2 {
        assert!(column("scores", "overlap_energy")[method] > column("scores", "ceiling_overlap_energy")[method] - 3.0);
        assert!(
            column("scores", "ceiling_overlap_energy")[method]
                < column("raw_scores", "ceiling_overlap_energy")[0] - 0.5
        );
    }
    assert!(column("raw_scores", "overlap_energy")[0] < column("raw_scores", "ceiling_overlap_energy")[0] - 6.0);
}

#[test]
fn what_cannot_be_corrected_or_cannot_take_weights_says_so() {
    Project::new(&format!("{STUDY}  c: {{kind: correct, inputs: {{samples: generated}}}}"))
        .xyexp("run e.yaml")
        .exits(2)
        .says(&["no density", "`refine`"]);
    for reader in ["{kind: refine, inputs: {samples: corrected}}", "{kind: train, inputs: {data: corrected}}"] {
        Project::new(&format!("{EXACT}  reader: {reader}")).xyexp("run e.yaml").exits(2).says(&["weighted samples"]);
    }
}
