//! The autoregressive model without data, and at sizes that it was not trained at.

use std::f64::consts::{PI, TAU};

use itertools::{Itertools, iproduct};
use rustix::process::Signal;

use crate::monte_carlo::systems::references;
use crate::project::{Finished, Project, assert_within_4_sigma, estimates, read_npy, reference, signal, wait_until};

const SMALL: &str = "
stages:
  model: {kind: train, model: autoregressive, size: [4, 6], temperatures: [0.8, 1.2], steps: 8, batch: 2, width: 16}
  raw: {kind: sample, inputs: {model: model}, temperatures: 1, samples: 5}
";

/// Stages that train at one size and temperature, and measure corrected samples there.
pub fn corrected(name: &str, system: &str, size: f64, temperature: f64) -> String {
    format!(
        "  model_{name}: {{kind: train, model: autoregressive, system: {system}, size: {size}, temperatures: {temperature},
    steps: 150, batch: 4, width: 24, layers: 2}}
  raw_{name}: {{kind: sample, inputs: {{model: model_{name}}}, temperatures: {temperature}, samples: 30000}}
  corrected_{name}: {{kind: correct, inputs: {{samples: raw_{name}}}, method: reweight}}
  measured_{name}: {{kind: observables, inputs: {{samples: corrected_{name}}}}}\n"
    )
}

#[test]
fn every_system_gives_its_exact_free_energy_and_observables() {
    let rows = references().into_iter().filter(|row| row.size <= 4.0).collect_vec();
    assert_eq!(rows.len(), 8);
    let stages = rows
        .iter()
        .enumerate()
        .map(|(place, row)| corrected(&place.to_string(), &row.system, row.size, row.temperature));
    let project = Project::new(&format!("stages:\n{}", stages.format("")));
    project.run("");
    for (place, row) in rows.iter().enumerate() {
        let what = |column: &str| format!("{column} of {} at T = {}", row.system, row.temperature);
        let efficiency = project.table(&format!("corrected_{place}"), "efficiency.csv");
        assert_within_4_sigma(&what("free energy"), estimates(&efficiency, "free_energy")[0], (row.free_energy, 0.0));
        let ess = efficiency.numbers("ess").unwrap()[0];
        assert!(ess > 0.9, "{} is {ess}", what("the ESS"));
        let measured = project.table(&format!("measured_{place}"), "observables.csv");
        for (column, expected) in [("energy", row.energy), ("specific_heat", row.specific_heat)] {
            assert_within_4_sigma(&what(column), estimates(&measured, column)[0], expected);
        }
    }
}

#[test]
fn the_free_energy_covers_where_hardly_a_sample_is_excited() {
    let project = Project::new(
        "
sweep: {seed: [0, 1, 2, 3, 4, 5, 6, 7]}
stages:
  model: {kind: train, model: autoregressive, system: ising, size: 4, temperatures: [2, 3], steps: 100, batch: 4, width: 16}
  raw: {kind: sample, inputs: {model: model}, temperatures: [0.7, 0.8, 0.9, 1], seed: $seed}
  corrected: {kind: correct, inputs: {samples: raw}, method: reweight}
",
    );
    project.run("");
    let table = project.table("corrected", "efficiency.csv");
    let disagree = |spins: u32, site: u32, other: u32| (spins >> site ^ spins >> other) & 1;
    let broken_bonds = |spins: u32| -> u32 {
        (0..16)
            .map(|site| disagree(spins, site, site / 4 * 4 + (site + 1) % 4) + disagree(spins, site, (site + 4) % 16))
            .sum()
    };
    let counts = (0..1 << 16).map(broken_bonds).counts();
    for (temperature, ours) in table.numbers("temperature").unwrap().into_iter().zip(estimates(&table, "free_energy")) {
        let sum: f64 =
            counts.iter().map(|(&broken, &count)| count as f64 * (-2.0 * f64::from(broken) / temperature).exp()).sum();
        assert_within_4_sigma(&format!("T = {temperature}"), ours, (-2.0 - temperature * sum.ln() / 16.0, 0.0));
    }
}

#[test]
fn the_coldest_lattice_has_the_harmonic_free_energy() {
    const T: f64 = 0.01;
    for size in [3, 4] {
        let project = Project::new(&format!("stages:\n{}", corrected("cold", "xy", size.into(), T)));
        project.run("corrected_cold");
        let (sites, cosine) = (f64::from(size * size), |k: i32| (TAU * f64::from(k) / f64::from(size)).cos());
        let modes =
            iproduct!(0..size, 0..size).skip(1).map(|(kx, ky)| TAU * T / (4.0 - 2.0 * cosine(kx) - 2.0 * cosine(ky)));
        let harmonic = -2.0 - T / sites * ((TAU * sites.sqrt()).ln() + modes.map(f64::ln).sum::<f64>() / 2.0);
        let ours = project.table("corrected_cold", "efficiency.csv").numbers("free_energy").unwrap()[0];
        assert!((ours - harmonic).abs() < 2e-5, "L = {size}: {ours} against {harmonic}");
    }
}

#[test]
fn a_short_training_carries_over_to_other_sizes_and_knows_how_good_it_is() {
    let project = Project::new(
        "
params: {critical: [0.9, 1.1]}
sweep: {size: [8, 13, 24]}
stages:
  truth: {kind: mcmc, size: 24, temperatures: $critical, samples: 500}
  model:
    {kind: train, inputs: {validation: truth}, model: autoregressive, size: [8, 12], temperatures: [0.8, 1.2], steps: 1000, batch: 8}
  raw: {kind: sample, inputs: {model: model}, size: $size, temperatures: $critical, samples: 2000}
  corrected: {kind: correct, inputs: {samples: raw}, method: reweight}
  measures: {kind: transition, inputs: {model: model}, size: 8, temperatures: $critical, samples: 20000}
",
    );
    project.run("");
    let ess = project.table("corrected", "efficiency.csv").numbers("ess").unwrap();
    let [at_8, at_13, at_24] = [0, 1, 2].map(|size| ess[2 * size].midpoint(ess[2 * size + 1]));
    assert!(at_8 > 0.93 && at_13 > 0.6 && at_24 > 0.5, "{ess:?}");

    let shown = project.table("model", "losses.csv").numbers("ess_8").unwrap();
    assert!(shown[0] < 0.9 && (shown[shown.len() - 1] - at_8).abs() < 0.05, "{shown:?} against {at_8}");
    let on_true_samples = project.table("model", "validation.csv").numbers("ess").unwrap();
    assert!((on_true_samples[9] - at_24).abs() < 0.15, "{on_true_samples:?} against {at_24}");

    let measures = project.table("measures", "transition.csv");
    for (row, temperature) in [0.9, 1.1].into_iter().enumerate() {
        let (heat, error) = reference("specific_heat", 8.0, temperature);
        let truth = (64.0 * heat / temperature.powi(2), 64.0 * error / temperature.powi(2));
        assert_within_4_sigma("N c / T²", estimates(&measures, "true_fisher")[row], truth);
        let (fisher, error) = estimates(&measures, "fisher")[row];
        assert!((fisher / truth.0 - 1.0).abs() < 0.15 && error < 0.03 * fisher, "{fisher} ± {error} against {truth:?}");
    }
}

#[test]
fn a_sample_depends_on_its_own_temperature_and_number_alone() {
    let project = Project::new(SMALL);
    for size in [3, 17, 256] {
        let drawn = |settings: &str| {
            let settings = format!("raw --set raw.size={size} {settings}");
            project.run(&settings);
            let folder = project.export(&settings);
            (read_npy::<f32>(&folder.join("angles.npy")), read_npy::<f64>(&folder.join("log_density.npy")).1)
        };
        let ((shape, alone), density_alone) = drawn("--set raw.samples=1");
        let ((_, among_others), densities) = drawn("--set raw.samples=2 --set raw.temperatures=[0.2,0.9,1]");
        assert_eq!(shape, [1, 1, size, size]);
        assert!(alone.iter().all(|angle| f64::from(angle.abs()) <= PI + 1e-6));
        assert!(alone == among_others[4 * alone.len()..][..alone.len()] && density_alone[0] == densities[4]);
    }
}

#[test]
fn neither_threads_nor_a_stop_change_a_byte() {
    for system in ["xy", "ising"] {
        let settings =
            format!("--set model.system={system} --set model.steps=130 --set model.batch=12 --set model.size=[6,16]");
        let (undisturbed, stopped) =
            (Project::new(SMALL), Project::new(SMALL).with("XYEXP_CHECKPOINT_SECONDS", "0.05"));
        undisturbed.run(&format!("{settings} --jobs 2"));
        let run = stopped.start(&format!("run e.yaml {settings} --jobs 1"));
        wait_until("there is a checkpoint", || crate::crashes::has_checkpoint(&stopped));
        signal(&run, Signal::INT);
        Finished::of(run).exits(130);
        stopped.run(&format!("{settings} --jobs 1"));
        assert!(stopped.xyexp(&format!("logs e.yaml model {settings}")).out.contains("resuming from a checkpoint"));
        for stage in ["model", "raw"].map(|stage| format!("{stage} {settings}")) {
            assert_eq!(stopped.bytes(&stage), undisturbed.bytes(&stage), "{system}");
        }
    }
}

#[test]
fn only_the_ends_of_the_temperatures_and_the_set_of_sizes_are_in_the_key() {
    let project = Project::new(SMALL);
    project.run("");
    assert!(
        project.run("--set 'model.temperatures={from: 1.2, to: 0.8, count: 9}' --set model.size=[6,4,4]").is_empty()
    );
    assert_eq!(project.run("--set model.temperatures=[0.8,1.3]"), ["model", "raw"]);
}

#[test]
fn what_cannot_work_is_refused_before_any_job_starts() {
    let project = Project::new(&format!(
        "{SMALL}  data: {{kind: mcmc, size: 4, temperatures: [0.5, 1.5], samples: 20}}
  gan: {{kind: train, inputs: {{data: data}}, steps: 1}}
  generated: {{kind: sample, inputs: {{model: gan}}, temperatures: 1, size: 4}}
  further: {{kind: train, inputs: {{data: data, start: model}}, model: autoregressive, width: 16, steps: 1}}
  pupil: {{kind: train, inputs: {{data: raw}}, steps: 1}}"
    ));
    for (setting, words) in [
        ("model.model=c-gan", "needs the input `data`"),
        ("model.size=null", "`size` is missing"),
        ("model.size=[16,2]", "2 is not a whole number from 3 to 256"),
        ("'model.temperatures={from: 0.5, to: 1.5, count: 11, exclude: [0.8, 1.2]}'", "move `exclude` out"),
        ("model.exclude=[0.5,1.5]", "leaves none"),
        ("model.system=potts", "states"),
        ("model.system=ising", "ising"),
        ("gan.size=4", "without `data`"),
        ("generated.size=8", "only at L = 4"),
        ("raw.size=257", "at most 256"),
        // The model has learned all between its two temperatures.
        ("further.exclude=[0.9,1.1]", "trained at T = 1, inside `exclude`"),
        ("pupil.exclude=[0.85,0.95]", "trained at T = 0.9, inside `exclude`"),
    ] {
        project.xyexp(&format!("run e.yaml --set {setting}")).exits(2).says(&[words]);
    }
    assert!(!project.path("cache").exists());
    project.run("--set further.exclude=[0.9,1.1] --set model.exclude=[0.9,1.1]");
}
