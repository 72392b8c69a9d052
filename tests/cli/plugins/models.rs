//! A plugin as a model of `train` and `sample`.

use super::abilities::{KEY, exported_job};
use crate::project::{Project, files_in, npy, read_npy};

const STUDY: &str = "
sweep:
  variant:
    gan: {model: implicit-gan, depth: null}
    own: {model: own, depth: 3}
stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1, 1.5], samples: 40}
  held_out: {kind: mcmc, size: 4, temperatures: [1, 1.5], samples: 45}
  truth: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 50}
  model:
    {kind: train, inputs: {data: data, validation: held_out}, model: $variant.model, exclude: [0.75, 1.25], seed: 7,
     steps: 2, lambda: 1, depth: $variant.depth}
  generated: {kind: sample, inputs: {model: model}, temperatures: [1, 0.5], samples: 30, seed: 8}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  refined: {kind: refine, inputs: {samples: generated}, sweeps: 1}
  corrected: {kind: correct, inputs: {samples: generated}, only: {variant: own}}
  report: {kind: report, inputs: {results: [scores, corrected]}}
";
const OWN: &str = "--set variant=own";

fn angles(shape: &[u64]) -> Vec<u8> {
    npy(shape, (0..shape.iter().product::<u64>()).map(|place| (place as f32 * 0.731).sin() * 0.2))
}

/// A model whose training keeps all that it is handed, and whose sampler hands on the files in the project's `made/`.
fn project() -> Project {
    let project = Project::new(STUDY);
    project.write(
        "plugins/own/plugin.yaml",
        "model: {train: [sh, train.sh], sample: [sh, sample.sh], sample_only: [sample.sh], density: true}
params: {steps: 2000, depth: 1, noise: 0.5}",
    );
    let train = "test ! -e \"$(dirname \"$0\")/sample.sh\" || exit 9
        cp \"$XYEXP_JOB\" job.json; cp -r \"$(key data)\" data; cp -r \"$(key validation)\" validation; sleep 0.4";
    project.write("plugins/own/train.sh", format!("{KEY}{train}"));
    let sample =
        "test -e \"$(key model)/job.json\" && cp \"$XYEXP_JOB\" job.json && cp \"$PROJECT\"/made/* . && sleep 0.2";
    project.write("plugins/own/sample.sh", format!("{KEY}{sample}"));
    project.write("made/angles.npy", angles(&[2, 30, 4, 4]));
    project.write("made/log_density.npy", npy(&[2, 30], [0.0; 60]));
    project
}

#[test]
fn a_plugin_model_is_one_more_variant_and_never_sees_the_excluded_interval() {
    let project = project();
    project.run("");
    assert_eq!(project.comparison("scores").len(), 2);
    let (training, sampling) = (format!("model {OWN}"), format!("generated {OWN}"));
    let [training, sampling] = [training, sampling].map(|stage| project.export(&stage).join("variant=own"));
    let job = |folder: &std::path::Path| -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(folder.join("job.json")).unwrap()).unwrap()
    };
    let (trained, sampled) = (job(&training), job(&sampling));
    let params = serde_json::json!({"steps": 2, "depth": 3, "noise": 0.5});
    assert!(trained["params"] == params && trained["seed"] == 7 && trained["size"] == 4, "{trained}");
    assert!(trained["system"]["model"] == "xy" && trained["device"] == "cpu", "{trained}");
    assert!(sampled["params"] == params && sampled["seed"] == 8 && sampled["samples"] == 30, "{sampled}");
    assert_eq!(sampled["temperatures"], serde_json::json!([0.5, 1.0]));

    assert_eq!(files_in(&training.join("data")).len(), 2);
    assert_eq!(read_npy::<f64>(&training.join("data/temperatures.npy")).1, [0.5, 1.5]);
    assert_eq!(read_npy::<f64>(&training.join("validation/temperatures.npy")).1, [1.5]);
    let all = read_npy::<f32>(&project.export("data").join("angles.npy")).1;
    assert_eq!(read_npy::<f32>(&training.join("data/angles.npy")).1, [&all[..640], &all[1280..]].concat());
    assert!(project.read("results/e/report.html").contains("left out of training"));
}

#[test]
fn an_edit_to_the_sampler_reruns_no_training_and_an_unused_parameter_nothing() {
    let project = project();
    project.run(&format!("generated {OWN}"));
    assert!(project.run(&format!("generated {OWN} --set model.lambda=5")).is_empty());
    for (file, rerun) in [("sample.sh", &["generated[own]"][..]), ("train.sh", &["generated[own]", "model[own]"])] {
        let file = format!("plugins/own/{file}");
        project.write(&file, project.read(&file) + "\n# edited");
        assert_eq!(project.run(&format!("generated {OWN}")), rerun);
    }
}

#[test]
fn a_plugin_model_gets_the_early_checks_and_the_leak_guard() {
    let project = project();
    let refused =
        |arguments: &str, words: &str| project.xyexp(&format!("run e.yaml {OWN} {arguments}")).exits(2).says(&[words]);
    refused("--set scores.inputs.reference=data", "repeats the training data");
    refused("--set truth.size=5", "the reference has size 5");
    refused("--set model.depth=deep", "whole number");
    refused("--set model.model=onw", "`autoregressive`, `own`");
    assert!(!project.path("cache").exists());

    project.run("data");
    project.xyexp("export e.yaml data --to copy").exits(0);
    project.write(
        "e.yaml",
        STUDY.replace(
            "truth: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 50}",
            "truth: {kind: import, path: copy/angles.npy, temperatures: [0.5, 1, 1.5], unit: radians}",
        ),
    );
    project.xyexp(&format!("run e.yaml {OWN}")).exits(1).says(&["repeats the training data"]);
    let declaration = project.read("plugins/own/plugin.yaml");
    project.write("plugins/own/plugin.yaml", declaration.replace("density: true", "density: false"));
    refused("", "no density");
    project.write("plugins/own/plugin.yaml", declaration.replace("density: true", "systems: [ising]"));
    refused("", "learns only ising");
    project.write("plugins/own/plugin.yaml", declaration.replace("density", "densty"));
    refused("", "the plugin `own` cannot be used");
}

#[test]
fn wrong_samples_fail_the_models_own_job_with_the_file_and_what_was_expected() {
    let cases = [
        ("angles.npy", Some(angles(&[60, 4, 4])), ["angles.npy has the shape [60, 4, 4]", "[2, 30, 4, 4]"]),
        ("angles.npy", Some(npy(&[2, 30, 4, 4], [f32::NAN; 960])), ["angles.npy holds NaN", "expected finite angles"]),
        ("angles.npy", Some(npy(&[2, 30, 4, 4], [170.0; 960])), ["angles.npy holds 170", "radians"]),
        ("log_weight.npy", Some(npy(&[2, 30], [0.0; 60])), ["left log_weight.npy", "declares no weights"]),
        ("angles.npy", None, ["left no angles.npy", "[2, 30, 4, 4]"]),
        ("log_density.npy", None, ["left no log_density.npy", "[2, 30]"]),
        ("log_density.npy", Some(npy(&[60], [0.0; 60])), ["log_density.npy", "[2, 30]"]),
        ("log_density.npy", Some(npy(&[2, 30], [f32::NAN; 60])), ["log_density.npy holds NaN", "finite"]),
        ("temperatures.npy", Some(npy(&[2], [1.0, 0.5])), ["temperatures.npy holds [1.0, 0.5]", "[0.5, 1.0]"]),
    ];
    for (file, content, words) in cases {
        let (project, file) = (project(), format!("made/{file}"));
        match content {
            Some(content) => project.write(&file, content),
            None => std::fs::remove_file(project.path(&file)).unwrap(),
        }
        let run = project.xyexp(&format!("run e.yaml --json {OWN}")).exits(1).says(&words);
        assert_eq!(run.with_status("failed"), ["generated[own]"]);
    }
}

#[test]
fn a_plugin_does_not_lose_a_pick_for_want_of_a_score() {
    let pick =
        "  best: {kind: pick, inputs: {candidates: model, scores: model}, gather: all, best: validation_emd_energy}";
    let project = project();
    project.write("e.yaml", format!("{STUDY}{pick}"));
    let run = project.xyexp("run e.yaml best").exits(1);
    run.says(&["candidate[variant=own] has no `validation_emd_energy`", "not handed the validation samples inside"]);
}

#[test]
fn null_reaches_a_plugin_unless_it_asks_the_built_in_models_for_a_default_too() {
    let project = project();
    let nulls = format!("model {OWN} --set model.noise=null --set model.steps=null");
    project.xyexp(&format!("run e.yaml {nulls}")).exits(0).says(&["has no such parameter: lambda"]);
    let job = std::fs::read(project.export(&nulls).join("variant=own/job.json")).unwrap();
    let params = &serde_json::from_slice::<serde_json::Value>(&job).unwrap()["params"];
    assert_eq!(*params, serde_json::json!({"steps": 2000, "depth": 3, "noise": null}));
}

#[test]
fn a_plugins_own_columns_are_drawn_under_the_names_of_built_in_tables() {
    let project = project();
    let tables =
        "printf 'epoch,surprise\\n1,2\\n2,1\\n' > losses.csv; printf 'step,nll\\n1,2\\n2,1\\n' > validation.csv";
    project.write("plugins/own/train.sh", tables);
    project.run("report --set report.inputs.results=[model]");
    let figures = files_in(&project.path("results/e/figures"));
    let drawn = figures.iter().filter_map(|path| std::fs::read_to_string(path).ok()).collect::<String>();
    assert!(drawn.contains(">surprise<") && drawn.contains(">nll<"), "{figures:?}");
}

#[test]
fn a_model_of_discrete_spins_must_write_their_states() {
    let project = project();
    project.write("e.yaml", STUDY.replace("kind: mcmc,", "kind: mcmc, system: ising,"));
    let line = format!("run e.yaml scores --json {OWN}");
    let run = project.xyexp(&line).exits(1).says(&["angles.npy", "no state of the system ising"]);
    assert_eq!(run.with_status("failed"), ["generated[own]"]);
    project.write(
        "made/angles.npy",
        npy(&[2, 30, 4, 4], (0..960).map(|site| (site % 7 / 6) as f32 * std::f32::consts::PI)),
    );
    project.xyexp(&line).exits(0);
}

#[test]
fn the_cost_of_a_sample_counts_its_training_and_sampling_though_the_report_lists_neither() {
    let project = project();
    // With the Boltzmann factor as their density, all samples weigh alike.
    let angles = read_npy::<f32>(&project.path("made/angles.npy")).1;
    let log_density =
        |(place, sample)| (-16.0 * crate::monte_carlo::Plain::new(sample).energy() / [0.5, 1.0][place / 30]) as f32;
    project.write(
        "made/log_density.npy",
        npy(&[2, 30], angles.chunks(16).enumerate().map(|one: (usize, _)| log_density(one))),
    );
    project.run(&format!("{OWN} --set corrected.method=reweight"));
    let rows = crate::report::rows(&project.read("results/e/report.html"));
    let row = &rows.iter().find(|row| row.cells[..2] == ["corrected[variant=own]", "yes"]).unwrap().cells;
    let numbers: Vec<f64> = row.iter().filter_map(|cell| cell.parse().ok()).collect();
    // The sampler sleeps for 0.2 s and the training for 0.4 s.
    assert!(numbers[0] == 60.0 && numbers[1] > 0.2e6 / 60.0 && numbers[2] - numbers[1] > 0.4e6 / 60.0, "{row:?}");

    // Where one sample outweighs all others, nothing is known, and so nothing is exact.
    project.write("made/log_density.npy", npy(&[2, 30], (0..60).map(|place| -100.0 * place as f32)));
    project.run(&format!("{OWN} --set corrected.method=reweight --force generated"));
    let rows = crate::report::rows(&project.read("results/e/report.html"));
    assert!(rows.iter().any(|row| row.cells[..2] == ["corrected[variant=own]", "too few effective samples"]));
}

#[test]
fn a_pick_between_a_built_in_model_and_a_plugin_can_be_sampled() {
    let project = project();
    let more =
        "  best: {kind: pick, inputs: {candidates: model, scores: scores}, gather: [variant], best: distance_energy}
  again: {kind: sample, inputs: {model: best}, temperatures: [1, 0.5], samples: 30}";
    project.write("e.yaml", format!("{STUDY}{more}"));
    let is_plugin = |best: &str| {
        let again = format!("again --set best.best={best}");
        project.run(&again);
        project.export(&again).join("job.json").exists()
    };
    assert_ne!(is_plugin("overlap_magnetization"), is_plugin("-overlap_magnetization"));
}

#[test]
fn the_same_data_give_the_same_default_steps_from_any_source() {
    let project = Project::new(
        "stages:
  data: {kind: mcmc, size: 3, temperatures: 1, samples: 40}
  copied: {kind: copier, inputs: {samples: data}}
  imported: {kind: import, path: copy/angles.npy, temperatures: 1, unit: radians}
  a: &train {kind: train, inputs: {data: data}, batch: 1, width: 1, discriminator_width: 1, head_width: 1}
  b: {<<: *train, inputs: {data: copied}}
  c: {<<: *train, inputs: {data: imported}}",
    );
    project.plugin(
        "copier",
        "inputs: {samples: configurations}",
        &format!("{KEY}cp \"$(key samples)\"/*.npy .; cp \"$XYEXP_JOB\" job.json"),
    );
    project.write("copy/angles.npy", angles(&[1, 1, 3, 3]));
    project.run("data");
    project.xyexp("export e.yaml data --to copy").exits(0);
    project.run("");
    assert_eq!(exported_job(&project, "copied")["system"]["model"], "xy");
    let weights = |stage| project.bytes(stage)[std::path::Path::new("model.safetensors")].clone();
    assert!(weights("a") == weights("b") && weights("a") == weights("c"));
    assert_eq!(project.table("b", "losses.csv").numbers("step").unwrap().last(), Some(&5000.0));
}
