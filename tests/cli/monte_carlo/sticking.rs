//! Where a chain can stick, the defaults reach equilibrium or say why they cannot.

use itertools::{Itertools, izip};

use crate::project::{Project, assert_within_4_sigma, estimates};

fn one_stage(settings: &str) -> Project {
    Project::new(&format!("stages: {{s: {{kind: mcmc, {settings}}}}}"))
}

#[test]
fn phases_that_never_mix_are_refused_with_the_cause() {
    // T_c = 1/ln(1 + √64).
    let project = one_stage("system: {model: potts, states: 64}, size: 14, temperatures: 0.45512, samples: 100");
    project.xyexp("run e.yaml").exits(1).says(&["no equilibrium at L = 14", "first-order", "`burn_in`"]);
    project.xyexp("run e.yaml --set s.burn_in=10 --set s.thin=1").exits(0).says(&["two phases may coexist"]);
}

#[test]
fn beside_a_first_order_transition_the_stable_phase_is_stored() {
    // Either phase would last for ever at both temperatures. Their energies at T_c are -1.95 and -0.30.
    let project = one_stage("system: {model: potts, states: 64}, size: 24, temperatures: [0.445, 0.465], samples: 64");
    project.run("");
    let energy = project.table("s", "observables.csv").numbers("energy").unwrap();
    assert!(energy[0] < -1.9 && energy[1] > -0.35, "{energy:?}");
}

#[test]
fn a_cold_clock_is_rid_of_twists_and_domains_with_every_algorithm() {
    let project = Project::new(
        "sweep: {algorithm: [auto, metropolis, wolff]}
stages: {s: {kind: mcmc, system: {model: clock, states: 6}, size: 24, temperatures: 0.2, algorithm: $algorithm}}",
    );
    project.run("");
    // One spin turns by a step either way at the cost 2, and a pair of neighbours at the cost 3.
    let single = 2.0 * 2.0 * (-2.0f64 / 0.2).exp();
    let pairs = 3.0 * 4.0 * (-3.0f64 / 0.2).exp();
    for energy in estimates(&project.table("s", "observables.csv"), "energy") {
        assert_within_4_sigma("the energy", energy, (-2.0 + single + pairs, pairs / 10.0));
    }
    assert!(
        project.table("s", "diagnostics.csv").cells("start").unwrap().all(|cell| cell.to_string() == "hot and cold")
    );
}

#[test]
fn a_frozen_phase_has_errors_that_cover_and_no_nan() {
    let project = Project::new(&format!(
        "sweep: {{seed: [{}]}}
stages:
  s: {{kind: mcmc, system: ising, size: 8, temperatures: [0.01, 0.6, 0.7, 0.8, 0.9], seed: $seed}}
  again: {{kind: observables, inputs: {{samples: s}}}}",
        (0..20).join(", ")
    ));
    project.xyexp("run e.yaml").exits(0).says(&["no spin was seen above its lowest energy"]);
    for stage in ["s", "again"] {
        let table = project.table(stage, "observables.csv");
        for column in &table.columns {
            let values = table.numbers(column).unwrap();
            assert!(values.iter().all(|value| value.is_finite()), "{column} of {stage}");
            assert!(!column.ends_with("_error") || values.iter().all(|&error| error > 0.0), "{column} of {stage}");
        }
        let mut beyond_two = 0;
        for (temperature, energy, heat, measured) in izip!(
            table.numbers("temperature").unwrap(),
            estimates(&table, "energy"),
            estimates(&table, "specific_heat"),
            estimates(&table, "measured_temperature")
        ) {
            // Lone flips cost 8, and pairs 12.
            let (lone, pairs) = ((-8.0 / temperature).exp(), 2.0 * (-12.0 / temperature).exp());
            let true_heat = (64.0 * lone + 144.0 * pairs) / temperature.powi(2);
            for (ours, truth) in
                [(energy, -2.0 + 8.0 * lone + 12.0 * pairs), (heat, true_heat), (measured, temperature)]
            {
                assert_within_4_sigma(&format!("{stage} at T = {temperature}"), ours, (truth, 0.0));
                beyond_two += usize::from((ours.0 - truth).abs() > 2.0 * ours.1);
            }
        }
        assert!(beyond_two <= 30, "{stage}: {beyond_two} of 300");
    }
}

#[test]
fn a_run_that_stores_nothing_is_worth_as_many_samples_as_it_says() {
    const SEEDS: usize = 200;
    let project = Project::new(&format!(
        "sweep: {{seed: [{}]}}
stages: {{s: {{kind: mcmc, system: ising, size: 4, temperatures: 2, samples: 2000, algorithm: metropolis, keep: false, seed: $seed}}}}",
        (0..SEEDS).join(", ")
    ));
    project.run("");
    let (exact_energy, variance) = (-1.75538, 0.6055 * 4.0 / 16.0);
    let energies = estimates(&project.table("s", "observables.csv"), "energy");
    let worths = project.table("s", "diagnostics.csv").numbers("independent_samples").unwrap();
    assert!(worths.iter().sum::<f64>() > 1.3 * 2000.0 * SEEDS as f64);
    let root_mean = |squares: Vec<f64>| (squares.iter().sum::<f64>() / SEEDS as f64).sqrt();
    let by_error = root_mean(energies.iter().map(|(value, error)| ((value - exact_energy) / error).powi(2)).collect());
    let squares =
        izip!(&energies, &worths).map(|((value, _), worth)| (value - exact_energy).powi(2) * worth / variance);
    let by_worth = root_mean(squares.collect());
    // The jackknife's errors are a sharper yardstick than the scatter, although 2% wide by design.
    let sharper =
        root_mean(izip!(&energies, &worths).map(|((_, error), worth)| error * error * worth / variance).collect());
    assert!((0.9..1.06).contains(&sharper), "{sharper}");
    // Either ratio has a noise of 0.05.
    assert!((0.8..1.15).contains(&by_error) && (0.8..1.15).contains(&by_worth), "{by_error} and {by_worth}");
}

#[test]
fn the_cumulants_error_covers_rare_visits_to_the_ordered_phase() {
    let stage = "kind: mcmc, system: {model: potts, states: 10}, size: 12, temperatures: 0.755, samples: 1000";
    let seeds = (0..60).join(", ");
    let project = Project::new(&format!("sweep: {{seed: [{seeds}]}}\nstages: {{s: {{{stage}, seed: $seed}}}}"));
    project.run("");
    let cumulants = estimates(&project.table("s", "observables.csv"), "binder");
    let mean = cumulants.iter().map(|(value, _)| value).sum::<f64>() / 60.0;
    // Honest errors would leave 2.7 of them outside, and more than 6 once in fifty times.
    let outside = cumulants.iter().filter(|(value, error)| (value - mean).abs() > 2.0 * error).count();
    assert!(outside <= 6, "{outside} of 60 are beyond two errors");
}
