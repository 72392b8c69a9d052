//! `validation` on `train`, and `pick`.

use std::path::Path;

use crate::project::{Project, read_npy};

const VALIDATED: &str = "
sweep: {steps: [1, 300]}
stages:
  data: {kind: mcmc, size: 8, temperatures: [1.5, 2, 2.5], samples: 500}
  held_out: {kind: mcmc, size: 8, temperatures: [1.5, 2.5], samples: 200}
  model: {kind: train, inputs: {data: data, validation: held_out}, model: autoregressive, steps: $steps}
  unwatched: {kind: train, inputs: {data: data}, model: autoregressive, steps: $steps}
  generated: {kind: sample, inputs: {model: model}, temperatures: [1.5, 2.5], samples: 200}
  scores: {kind: metrics, inputs: {samples: generated, reference: held_out}}
  best: {kind: pick, inputs: {candidates: model, scores: scores}, gather: [steps], best: overlap_energy}
  final: {kind: sample, inputs: {model: best}, temperatures: 2}
  corrected: {kind: correct, inputs: {samples: final}}
  report: {kind: report, inputs: {results: [model]}}
";

#[test]
fn validation_scores_as_metrics_does_and_leaves_the_weights_alone() {
    let project = Project::new(VALIDATED);
    project.run("");
    let weights = |stage| project.bytes(stage)[Path::new("steps=300/model.safetensors")].clone();
    assert_eq!(weights("model"), weights("unwatched"));
    let table = project.table("model", "validation.csv").filtered("steps", |cell| cell.number() == 300.0).unwrap();
    assert_eq!(table.numbers("step").unwrap(), [30.0, 60.0, 90.0, 120.0, 150.0, 180.0, 210.0, 240.0, 270.0, 300.0]);
    let (last, scored) = (&project.comparison("model")[1], &project.comparison("scores")[1]);
    for column in ["overlap_energy", "distance_magnetization", "ceiling_overlap_energy"] {
        assert_eq!(last[format!("validation_{column}")], scored[column]);
        assert_eq!(table.numbers(column).unwrap()[9], scored[column]);
    }
    assert!(project.read("results/e/report.html").contains("Validation during training"));
    project.xyexp("run e.yaml --set model.inputs.validation=data").exits(2).says(&["repeats the training data"]);
    project
        .xyexp("run e.yaml --set held_out.size=5 --set model.model=c-gan")
        .exits(2)
        .says(&["validation set is of xy at L = 5"]);
}

#[test]
fn only_the_winner_goes_downstream_whichever_way_is_better() {
    let project = Project::new(VALIDATED);
    let winner = |best: &str| {
        project.run(&format!("--set best.best={best}"));
        let picked = project.bytes(&format!("best --set best.best={best}"));
        let same = |steps: &u32| {
            let candidate = project.bytes(&format!("model --set steps={steps}"));
            candidate.values().eq(picked.values())
        };
        [1, 300].into_iter().find(same)
    };
    assert_eq!(
        ["overlap_energy", "distance_energy", "emd_energy", "-overlap_energy"].map(winner),
        [300, 300, 300, 1].map(Some)
    );
    project
        .xyexp("run e.yaml best")
        .exits(0)
        .says(&["best: candidate[steps=300] wins, with the highest overlap_energy"]);
    project.xyexp("plan e.yaml --set best.best=final_loss").exits(2).says(&["`-final_loss` for the lowest"]);
    assert_eq!(read_npy::<f32>(&project.export("corrected").join("angles.npy")).0, [1, 500, 8, 8]);
    assert_eq!(project.run("corrected --sweep steps=1,2,300"), ["best", "generated[2]", "model[2]", "scores[2]"]);
    project.xyexp("run e.yaml --set best.best=overlap_enrgy").exits(1).says(&["did you mean `overlap_energy`?"]);
}

#[test]
fn candidates_of_different_sizes_are_refused_before_any_job() {
    let sized = VALIDATED.replace("size: 8", "size: $size").replace("sweep: {", "sweep: {size: [8, 5], ");
    Project::new(&sized.replace("[steps]", "[steps, size]"))
        .xyexp("run e.yaml")
        .exits(2)
        .says(&["share their system and size"]);
}
