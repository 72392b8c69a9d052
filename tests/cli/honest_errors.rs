//! Errors cover the truth, ceilings are a perfect sampler's score, and equal things get no verdict: over many seeds.

use itertools::{Itertools, iproduct};
use xyexp::formats::Table;

use crate::project::{Project, estimates, npy, read_npy, reference};

fn seeds(count: usize) -> String {
    format!("[{}]", (1..=count).join(", "))
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

/// How many errors each known value of a column lies from the truth.
fn pulls(table: &Table, column: &str, (truth, truths_error): (f64, f64)) -> Vec<f64> {
    let known = estimates(table, column).into_iter().filter(|(_, error)| !error.is_nan());
    known.map(|(value, error)| (value - truth) / error.hypot(truths_error)).collect()
}

/// Honest errors leave 5% of the values beyond two errors. This allows 10%, and three times the noise of that count.
#[track_caller]
fn assert_cover(what: &str, pulls: &[f64]) {
    let (outside, expected) = (pulls.iter().filter(|pull| pull.abs() > 2.0).count(), 0.05 * pulls.len() as f64);
    let allowed = (2.0 * expected).max(expected + 3.0 * expected.sqrt());
    println!("{what}: {outside} of {} beyond two errors", pulls.len());
    assert!(outside as f64 <= allowed, "{what}: {outside} of {} lie beyond two errors", pulls.len());
}

const COLUMNS: [&str; 6] = ["energy", "magnetization", "specific_heat", "chi", "helicity", "vortex_density"];

#[test]
fn errors_of_short_and_correlated_runs_cover() {
    let project = Project::new(&format!(
        "sweep:
  seed: {}
  run: {{few: {{samples: 16, thin: null}}, close: {{samples: 64, thin: 1}}, long: {{samples: 1000, thin: 1}}}}
stages:
  own: {{kind: mcmc, size: 8, temperatures: 1.1, samples: $run.samples, thin: $run.thin, seed: $seed}}
  again: {{kind: observables, inputs: {{samples: own}}}}",
        seeds(200)
    ));
    project.run("");
    for (stage, run, column) in iproduct!(["own", "again"], ["few", "close", "long"], COLUMNS) {
        let rows = project.table(stage, "observables.csv").filtered("run", |cell| cell.to_string() == run).unwrap();
        let pulls = pulls(&rows, column, reference(column, 8.0, 1.1));
        assert!(pulls.len() >= 150, "{stage}, {run}: only {} errors of {column} are known", pulls.len());
        assert_cover(&format!("{column} of {stage}, {run}"), &pulls);
    }
}

#[test]
fn no_error_is_zero_for_what_was_never_seen_to_vary() {
    let project = Project::new("stages: {s: {kind: mcmc, size: 8, temperatures: [0.1, 50, 60, 70, 80, 90, 100]}}");
    project.run("");
    let table = project.table("s", "observables.csv");
    assert_eq!(table.numbers("vortex_density").unwrap()[0], 0.0);
    assert!(table.numbers("correlation_length").unwrap().contains(&0.0));
    for column in ["vortex_density", "vorticity", "correlation_length"] {
        assert!(estimates(&table, column).iter().all(|&(_, error)| error > 0.0), "{column}");
    }
}

#[test]
fn what_too_few_samples_cannot_tell_is_nan_and_the_run_and_the_report_say_why() {
    let project = Project::new(
        "
sweep: {samples: [1, 2]}
stages:
  few: {kind: mcmc, size: 4, temperatures: 1, samples: $samples}
  truth: {kind: mcmc, size: 4, temperatures: 1}
  stuck: {kind: import, path: stuck.npy, temperatures: 1, unit: radians}
  scores: {kind: metrics, inputs: {samples: stuck, reference: truth}}
  report: {kind: report, inputs: {results: [few, scores]}}",
    );
    project.write("stuck.npy", npy(&[100, 4, 4], (0..1600).map(|site| (site % 16) as f32 * 0.13 - 1.0)));
    let reasons =
        ["few[samples=1] and 1 more: at T = 1, fewer than 8 samples", "scores: at T = 1, for the scored samples"];
    for _ in ["computed", "cached"] {
        project.xyexp("run e.yaml").exits(0).says(&reasons);
    }
    assert!(reasons.iter().all(|reason| project.read("results/e/report.html").contains(reason)));
    let (few, scores) = (project.table("few", "observables.csv"), project.table("scores", "metrics.csv"));
    assert!(few.numbers("specific_heat").unwrap()[0].is_nan() && few.numbers("energy").unwrap()[0].is_finite());
    for table in [few, scores] {
        for column in table.columns.iter().filter(|column| column.ends_with("_error")) {
            assert!(table.numbers(column).unwrap().iter().all(|error| error.is_nan()), "{column}");
        }
    }
}

#[test]
fn errors_after_correcting_a_barely_trained_model_cover_or_are_nan() {
    let project = Project::new(&format!(
        "sweep:
  seed: {}
  method: [metropolis, reweight]
  case: {{small: {{size: 4, samples: 4000}}, large: {{size: 8, samples: 4000}}}}
stages:
  data: {{kind: mcmc, size: $case.size, temperatures: {{from: 0.05, to: 2.05, count: 32}}}}
  truth: {{kind: mcmc, size: $case.size, temperatures: 1.6, samples: 200000, keep: false}}
  model: {{kind: train, inputs: {{data: data}}, model: autoregressive, steps: 10}}
  raw: {{kind: sample, inputs: {{model: model}}, temperatures: 1.6, samples: $case.samples, seed: $seed}}
  corrected: {{kind: correct, inputs: {{samples: raw}}, method: $method, seed: $seed}}
  measured: {{kind: observables, inputs: {{samples: corrected}}}}",
        seeds(40)
    ));
    project.run("");
    for (case, fewest_known) in [("small", 180), ("large", 0)] {
        let [measured, truth] = ["measured", "truth"].map(|stage| {
            project.table(stage, "observables.csv").filtered("case", |cell| cell.to_string() == case).unwrap()
        });
        let all =
            COLUMNS[..3].iter().flat_map(|column| pulls(&measured, column, estimates(&truth, column)[0])).collect_vec();
        assert!(all.len() >= fewest_known, "{case}: {} errors are known", all.len());
        assert_cover(case, &all);
    }
}

#[test]
fn the_ceiling_is_what_monte_carlo_scores_even_against_a_small_reference() {
    let project = Project::new(&format!(
        "params: {{critical: {{from: 0.75, to: 1.25, count: 15}}}}
sweep: {{seed: {}, count: [20, 50, 100, 500]}}
stages:
  perfect: {{kind: mcmc, size: 8, temperatures: $critical, samples: 501, seed: $seed}}
  truth: {{kind: mcmc, size: 8, temperatures: $critical, samples: $count, seed: $seed}}
  scores: {{kind: metrics, inputs: {{samples: perfect, reference: truth}}}}",
        seeds(24)
    ));
    project.run("");
    let table = project.table("scores", "metrics.csv");
    for (count, observable) in iproduct!([20.0, 50.0, 100.0, 500.0], ["magnetization", "energy"]) {
        let rows = table.filtered("count", |cell| cell.number() == count).unwrap();
        let [overlap, ceiling, distance, distance_ceiling] =
            ["overlap", "ceiling_overlap", "distance", "ceiling_distance"]
                .map(|score| mean(&rows.numbers(&format!("{score}_{observable}")).unwrap()));
        let what = format!(
            "{observable} against {count}: {overlap:.2} and {ceiling:.2}, {distance:.4} and {distance_ceiling:.4}"
        );
        println!("{what}");
        if count < 50.0 {
            assert!(ceiling.is_nan() && distance_ceiling.is_nan(), "{what}");
        } else {
            assert!((overlap - ceiling).abs() < 1.0 && (distance / distance_ceiling - 1.0).abs() < 0.1, "{what}");
        }
    }
}

#[test]
fn the_distance_sees_what_one_bin_hides_and_its_error_covers() {
    let project = Project::new(&format!(
        "sweep: {{seed: {}}}
stages:
  truth: {{kind: mcmc, size: 16, temperatures: 0.03, samples: 200, seed: $seed}}
  warmer: {{kind: mcmc, size: 16, temperatures: 0.036, samples: 200}}
  mislabelled: {{kind: import, path: warmer/angles.npy, temperatures: 0.03, unit: radians}}
  frozen: {{kind: import, path: frozen.npy, temperatures: 0.03, unit: radians}}
  scores: {{kind: metrics, inputs: {{samples: mislabelled, reference: truth}}, zones: {{cold: 0.03}}}}
  frozen_scores: {{kind: metrics, inputs: {{samples: frozen, reference: truth}}}}
  reversed: {{kind: metrics, inputs: {{samples: truth, reference: frozen}}}}",
        seeds(60)
    ));
    project.write("frozen.npy", npy(&[50, 16, 16], vec![0.0; 50 * 256]));
    project.write("warmer/angles.npy", npy(&[1, 1, 16, 16], vec![0.0; 256]));
    project.run("warmer");
    project.xyexp("export e.yaml warmer --to warmer").exits(0);
    project.xyexp("run e.yaml").exits(0).says(&["the reference's energy does not vary"]);

    // When cold, e + 2 has the mean T (N - 1) / 2N and the standard deviation T √((N - 1) / 2) / N.
    let frozen_distance = (255.0f64 / 2.0).sqrt();
    let frozen = &project.comparison("frozen_scores")[0];
    assert_eq!(frozen["overlap_energy"].as_f64().unwrap().round(), 100.0);
    assert!((frozen["distance_energy"].as_f64().unwrap() / frozen_distance - 1.0).abs() < 0.03, "{frozen}");
    let scores = &project.comparison("scores")[0];
    assert!(
        scores["overlap_energy"].as_f64().unwrap() > 99.9
            && scores["cold_distance_energy"] == scores["distance_energy"]
    );
    assert_cover(
        "distance",
        &pulls(&project.table("scores", "metrics.csv"), "distance_energy", (0.2 * frozen_distance, 0.0)),
    );
    assert!(project.comparison("reversed")[0]["distance_energy"].is_null());

    // For two sets of one size, the distance is the mean difference of their sorted values.
    let [ours, theirs] = ["warmer", "truth --set seed=1"].map(|stage| {
        let file =
            crate::project::files_in(&project.export(stage)).into_iter().find(|file| file.ends_with("angles.npy"));
        let angles = read_npy::<f32>(&file.unwrap()).1;
        angles
            .chunks(256)
            .map(|one| crate::monte_carlo::Plain::new(one).energy())
            .sorted_by(f64::total_cmp)
            .collect_vec()
    });
    let spread = mean(&theirs.iter().map(|one| (one - mean(&theirs)).powi(2)).collect_vec()).sqrt();
    let expected = mean(&ours.iter().zip(&theirs).map(|(a, b)| (a - b).abs()).collect_vec()) / spread;
    let measured = project.table("scores", "metrics.csv").numbers("distance_energy").unwrap()[0];
    assert!((measured - expected).abs() < 1e-3, "{measured} against {expected}");
}

#[test]
fn a_claim_about_equal_things_gets_a_verdict_one_time_in_twenty() {
    const PAIRS: usize = 150;
    let claim = |higher: usize, lower: usize, says: &str| {
        format!("      - {{says: {says}, stage: scores, higher: {{samples: {higher}}}, lower: {{samples: {lower}}}}}\n")
    };
    // Sets of 400 to 700 samples against 50 score alike, and each count draws other samples.
    let equal = (0..PAIRS).map(|pair| claim(400 + 2 * pair + pair % 2, 401 + 2 * pair - pair % 2, "equal")).join("");
    let project = Project::new(&format!(
        "sweep: {{seed: [0, 1, 2], samples: [2, {}]}}
stages:
  truth: {{kind: mcmc, size: 4, temperatures: 1, samples: 50}}
  other: {{kind: mcmc, size: 4, temperatures: 1, samples: $samples, seed: $seed, burn_in: 50, thin: 5}}
  scores: {{kind: metrics, inputs: {{samples: other, reference: truth}}}}
  report:
    kind: report
    inputs: {{results: [scores]}}
    claims:\n{equal}{}{}",
        (400..400 + 2 * PAIRS).join(", "),
        claim(400, 2, "better"),
        claim(2, 400, "worse"),
    ));
    project.run("");
    let rows = crate::report::rows(&project.read("results/e/report.html"));
    let count = |class: &str, says: &str| rows.iter().filter(|row| row.class == class && row.cells[0] == says).count();
    let verdicts = count("holds", "equal") + count("fails", "equal");
    let tests = verdicts + count("plain", "equal");
    println!("{verdicts} verdicts in {tests} tests");
    assert!(tests == 4 * PAIRS && (1..=tests * 8 / 100).contains(&verdicts), "{verdicts} verdicts in {tests} tests");
    assert!(count("holds", "better") >= 2 && count("fails", "better") == 0 && count("fails", "worse") >= 2);
}

/// The fits of `bkt` over seeds, each in errors from the accepted value, and the reasons of those that were refused.
fn transition_pulls(sizes: &str, temperatures: &str, samples: usize, seed_count: usize) -> (Vec<f64>, Vec<String>) {
    let project = Project::new(&format!(
        "sweep: {{seed: {}, size: {sizes}}}
stages:
  s: {{kind: mcmc, size: $size, temperatures: {temperatures}, samples: {samples}, keep: false, seed: $seed}}
  fit: {{kind: bkt, inputs: {{observables: s}}, gather: [size]}}",
        seeds(seed_count)
    ));
    let (mut pulls, mut refusals) = (Vec::new(), Vec::new());
    for job in project.xyexp("run e.yaml --json --keep-going").jobs().iter().filter(|job| job["stage"] == "fit") {
        if job["status"] == "failed" {
            refusals.push(job["reason"].as_str().unwrap().to_owned());
            continue;
        }
        let fit = &project.comparison(&format!("--set seed={}", job["axes"]["seed"].as_str().unwrap()))[0];
        pulls.push((fit["t_bkt"].as_f64().unwrap() - 0.8929) / fit["t_bkt_error"].as_f64().unwrap());
    }
    println!("{temperatures} at {sizes}: {pulls:.1?}, {} refused", refusals.len());
    (pulls, refusals)
}

#[test]
fn the_transition_temperature_is_within_three_errors_or_refused() {
    let fitted = [
        ("[8, 12, 16]", "{from: 0.8, to: 1, count: 11}", 2000),
        ("[8, 12, 16]", "{from: 0.7, to: 1.1, count: 5}", 4000),
        ("[4, 6, 8]", "{from: 0.7, to: 1.1, count: 7}", 40000),
    ];
    for (sizes, temperatures, samples) in fitted {
        let (pulls, _) = transition_pulls(sizes, temperatures, samples, 6);
        assert!(pulls.len() >= 4 && pulls.iter().all(|pull| pull.abs() < 3.0), "{temperatures}: {pulls:?}");
    }
    for temperatures in
        ["32, exclude: [0.75, 1.25]", "5", "3"].map(|count| format!("{{from: 0.05, to: 2.05, count: {count}}}"))
    {
        let (_, refusals) = transition_pulls("[8, 12, 16]", &temperatures, 1000, 2);
        let names_temperatures = |reason: &String| reason.contains("add the temperatures {from: 0.75, to: 1.05");
        assert!(refusals.len() == 2 && refusals.iter().all(names_temperatures), "{temperatures}: {refusals:?}");
    }
}

#[test]
fn the_transition_fit_averages_seeds_and_monte_carlo_but_not_models() {
    let project = Project::new(
        "
sweep: {size: [8, 12, 16], seed: [1, 2], sweeps: [0, 1]}
stages:
  s: {kind: mcmc, size: $size, temperatures: {from: 0.75, to: 1.05, count: 4}, samples: 3000, seed: $seed}
  finer: {kind: mcmc, size: $size, temperatures: [0.85, 0.9, 0.95], samples: 2000}
  moved: {kind: refine, inputs: {samples: s}, sweeps: $sweeps}
  measured: {kind: observables, inputs: {samples: moved}}
  monte_carlo: {kind: bkt, inputs: {observables: [s, finer]}, gather: all}
  seeds: {kind: bkt, inputs: {observables: measured}, gather: [size, seed]}
  mixed: {kind: bkt, inputs: {observables: measured}, gather: all}",
    );
    let run = project.xyexp("run e.yaml --json --keep-going").exits(1).says(&["not seeds of one sampler"]);
    assert_eq!(run.with_status("failed"), ["mixed"]);
}
