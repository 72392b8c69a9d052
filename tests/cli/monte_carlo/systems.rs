//! Every system against exact values, and the ways in which a system is named or refused.

use std::f64::consts::TAU;

use itertools::{Itertools, iproduct, izip};
use xyexp::formats::Table;

use super::every_variant;
use crate::project::{Project, assert_within_4_sigma, estimates, read_npy, repository};

/// A row of values from Kaufman's formula, from transfer matrices, or from a separate Monte Carlo program.
pub struct Reference {
    pub system: String,
    pub size: f64,
    pub temperature: f64,
    pub free_energy: f64,
    pub energy: (f64, f64),
    pub specific_heat: (f64, f64),
}

pub fn references() -> Vec<Reference> {
    let table = Table::read(&repository().join("tests/data/systems.csv")).unwrap();
    let numbers = |column| table.numbers(column).unwrap();
    // The exact values are rounded to five and four decimals.
    let with_rounding = |(value, error): (f64, f64), rounding: f64| (value, error.hypot(rounding / 4.0));
    izip!(
        table.cells("system").unwrap(),
        numbers("size"),
        numbers("temperature"),
        numbers("free_energy"),
        estimates(&table, "energy"),
        estimates(&table, "specific_heat")
    )
    .map(|(system, size, temperature, free_energy, energy, heat)| Reference {
        system: system.to_string(),
        size,
        temperature,
        free_energy,
        energy: with_rounding(energy, 5e-6),
        specific_heat: with_rounding(heat, 5e-5),
    })
    .collect()
}

fn stages(rows: &[Reference], algorithm: &str) -> String {
    let stage = |(place, Reference { system, size, temperature, .. }): (usize, &Reference)| {
        let samples = if *size <= 4.0 { 60_000 } else { 2000 };
        let settings = format!("samples: {samples}, keep: false, algorithm: {algorithm}");
        format!("  s{place}: {{kind: mcmc, system: {system}, size: {size}, temperatures: {temperature}, {settings}}}\n")
    };
    format!("stages:\n{}", rows.iter().enumerate().map(stage).join(""))
}

fn assert_agree(variant: &str, project: &Project, rows: &[Reference]) {
    for (place, row) in rows.iter().enumerate() {
        let measured = project.table(&format!("s{place}"), "observables.csv");
        let temperature = (row.temperature, 0.0);
        for (column, expected) in
            [("energy", row.energy), ("specific_heat", row.specific_heat), ("measured_temperature", temperature)]
        {
            let what = format!("{variant}: {column} of {} at L = {}, T = {}", row.system, row.size, row.temperature);
            assert_within_4_sigma(&what, estimates(&measured, column)[0], expected);
        }
    }
}

#[test]
fn auto_agrees_with_every_reference() {
    let rows = references();
    assert_eq!(rows.len(), 16);
    let project = Project::new(&stages(&rows, "auto"));
    project.run("");
    assert_agree("auto", &project, &rows);
}

#[test]
fn every_algorithm_and_path_agrees_with_the_small_lattices() {
    let rows = references().into_iter().filter(|row| row.size <= 4.0).collect_vec();
    for (variant, project) in every_variant(&stages(&rows, "$algorithm")) {
        assert_agree(&variant, &project, &rows);
    }
}

#[test]
fn models_that_are_the_same_physics_agree() {
    // Sizes that end in part of a strip of 32 sites, so that clusters cross its seams. Two Potts states are Ising
    // spins at half the temperature, three clock states are three Potts states at 3/2 of it, and the second harmonic
    // alone is the XY model in 2θ. So is a fine clock, to within exp(-q²T/8).
    let project = Project::new(
        "
x-run: &run {kind: mcmc, size: 35, samples: 1500, keep: false}
stages:
  ising: {<<: *run, system: ising, temperatures: 2.5, algorithm: metropolis}
  potts2: {<<: *run, system: {model: potts, states: 2}, temperatures: 1.25, algorithm: wolff}
  potts3: {<<: *run, system: {model: potts, states: 3}, temperatures: 0.96}
  clock3: {<<: *run, system: {model: clock, states: 3}, temperatures: 1.44, algorithm: wolff}
  xy: {<<: *run, size: 7, temperatures: 0.44, samples: 20000}
  dial: {<<: *run, size: 7, system: {model: clock, states: 63}, temperatures: 0.44, samples: 20000}
  mixed: {<<: *run, size: 7, system: {model: xy, harmonics: [0.5, 0.2, 0.3]}, temperatures: 0.44, samples: 20000}
  nematic: {<<: *run, size: 7, system: {model: xy, harmonics: [0, 1]}, temperatures: 0.44, samples: 20000}",
    );
    project.run("");
    let read = |stage: &str, column: &str| estimates(&project.table(stage, "observables.csv"), column)[0];
    let mapped = |(value, error): (f64, f64), factor: f64, shift: f64| (factor * value + shift, factor * error);
    for (what, ours, theirs) in [
        ("two states, e", mapped(read("potts2", "energy"), 2.0, 2.0), read("ising", "energy")),
        ("two states, m", read("potts2", "magnetization"), read("ising", "magnetization")),
        ("three states, e", mapped(read("potts3", "energy"), 1.5, 1.0), read("clock3", "energy")),
        ("a fine dial", read("dial", "energy"), read("xy", "energy")),
        ("three harmonics", read("mixed", "measured_temperature"), (0.44, 0.0)),
        ("nematic e", read("nematic", "energy"), read("xy", "energy")),
        ("nematic order", read("nematic", "magnetization_2"), read("xy", "magnetization")),
        ("nematic helicity", read("nematic", "helicity"), mapped(read("xy", "helicity"), 4.0, 0.0)),
        // Each spin is as likely to point either way along the director.
        ("nematic chi", read("nematic", "chi"), (1.0, 0.0)),
    ] {
        assert_within_4_sigma(what, ours, theirs);
    }
}

#[test]
fn stored_states_give_the_table_and_point_every_way() {
    let project = Project::new(
        "
sweep: {system: {ising: ising, clock: {model: clock, states: 5}, potts: {model: potts, states: 5}}}
stages:
  s: {kind: mcmc, system: $system, size: 5, temperatures: 0.75, samples: 400}
  again: {kind: observables, inputs: {samples: s}}",
    );
    project.run("");
    for (name, states) in [("ising", 2), ("clock", 5), ("potts", 5)] {
        let files = crate::project::files_in(&project.export("s"));
        let is_wanted = |file: &&std::path::PathBuf| {
            file.ends_with("angles.npy") && file.parent().unwrap().file_name().unwrap().to_string_lossy().contains(name)
        };
        let angles = read_npy::<f32>(files.iter().find(is_wanted).unwrap()).1;
        let steps = angles.iter().map(|&angle| f64::from(angle) / TAU * states as f64).collect_vec();
        assert!(steps.iter().all(|step| (step - step.round()).abs() < 1e-5 && (0.0..states as f64).contains(step)));
        let spins = steps.iter().map(|step| step.round() as usize).collect_vec();
        let first_sites = spins.iter().step_by(25).counts();
        assert!((0..states).all(|state| first_sites[&state] > 200 / states), "{name}: {first_sites:?}");

        let bond = |a: usize, b: usize| match name {
            "potts" => -f64::from(a == b),
            _ => -(TAU * (a as f64 - b as f64) / states as f64).cos(),
        };
        let energy = |one: &[usize]| {
            let bonds = |site: usize| {
                bond(one[site], one[(site + 5) % 25]) + bond(one[site], one[site / 5 * 5 + (site + 1) % 5])
            };
            (0..25).map(bonds).sum::<f64>() / 25.0
        };
        let magnetization = |one: &[usize]| match name {
            "potts" => (5.0 * *one.iter().counts().values().max().unwrap() as f64 / 25.0 - 1.0) / 4.0,
            _ => iproduct!(one, one).map(|(&a, &b)| -bond(a, b)).sum::<f64>().max(0.0).sqrt() / 25.0,
        };
        let mean = |of: &dyn Fn(&[usize]) -> f64| spins.chunks(25).map(of).sum::<f64>() / 400.0;
        for (stage, (column, expected)) in
            iproduct!(["s", "again"], [("energy", mean(&energy)), ("magnetization", mean(&magnetization))])
        {
            let rows = project.table(stage, "observables.csv").filtered("system", |cell| cell.to_string() == name);
            let measured = rows.unwrap().numbers(column).unwrap()[0];
            assert!((measured - expected).abs() < 1e-6, "{column} of {name} in {stage}: {measured}, not {expected}");
        }
    }
    let columns = project.table("s", "observables.csv").columns;
    assert!(["helicity", "vortex_density", "kappa"].iter().all(|name| !columns.contains(&name.to_string())));
}

#[test]
fn a_system_has_one_key_however_it_is_written_and_a_wrong_one_is_refused() {
    let project = Project::new("stages: {s: {kind: mcmc, size: 4, temperatures: 1, samples: 16}}");
    project.run("");
    for same in ["xy", "{model: xy}", "{model: xy, harmonics: [1, 0]}"] {
        assert!(project.run(&format!("--set 's.system={same}'")).is_empty(), "{same}");
    }
    for (wrong, says) in [
        ("heisenberg", "the models are xy, ising, clock, potts"),
        ("potts", "missing field `states`"),
        ("{states: 3}", "`model` is missing"),
        ("{model: clock, states: 65}", "from 2 to 64"),
        ("{model: potts, states: 1}", "from 2 to 64"),
        ("{model: ising, states: 2}", "unknown field `states`"),
        ("{model: xy, harmonics: [1, -0.1]}", "negative"),
        ("{model: xy, harmonics: [0]}", "needs a positive number"),
    ] {
        project.xyexp(&format!("run e.yaml --set 's.system={wrong}'")).exits(2).says(&[says]);
    }
}

#[test]
fn kinds_refuse_mixed_systems_and_those_that_they_cannot_serve_before_any_job() {
    let sizes = |system: &str| format!("{{kind: mcmc, system: {system}, size: $size, temperatures: 1}}");
    for (first, second, stage, says) in [
        ("ising", "xy", "{kind: metrics, inputs: {samples: a, reference: b}}", "the reference is of the system xy"),
        ("ising", "ising", "{kind: bkt, inputs: {observables: a}, gather: [size]}", "plain XY model only"),
        ("{model: xy, harmonics: [2]}", "xy", "{kind: bkt, inputs: {observables: a}, gather: [size]}", "plain XY"),
        ("xy", "xy", "{kind: crossing, inputs: {observables: a}, gather: [size]}", "use `bkt`"),
        ("ising", "xy", "{kind: crossing, inputs: {observables: [a, b]}, gather: [size]}", "different systems"),
    ] {
        let (a, b) = (sizes(first), sizes(second));
        let project = Project::new(&format!("sweep: {{size: [4, 6, 8]}}\nstages: {{a: {a}, b: {b}, c: {stage}}}"));
        project.xyexp("run e.yaml").exits(2).says(&[says]);
        assert!(!project.path("results").exists());
    }
}
