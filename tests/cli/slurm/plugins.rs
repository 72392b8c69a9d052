//! Plugins in tasks: their GPUs, their time limits, and stages that mix them with built-in jobs.

use std::fs;

use itertools::Itertools;

use super::{ON_SLURM, on_cluster, shell, tasks_of};
use crate::devices::{NOTE_DEVICE, with_nvidia_smi};
use crate::project::{Finished, Project, wait_until};

/// Its first two turns last until SIGTERM, on which it runs `save`. The third finishes.
fn resumable(save: &str) -> Option<Project> {
    let project = on_cluster("stages: {s: {kind: slow, resources: {time: 10min}}}")?;
    let script = format!(
        r#"checkpoint=$(sed -n 's/.*"checkpoint": "\(.*\)".*/\1/p' "$XYEXP_JOB")
        turn=${{SLURM_RESTART_COUNT:-0}}
        if [ $turn = 2 ]; then cp "$checkpoint/state" .; exit; fi
        trap '{save}; exit' TERM
        touch "$PROJECT/turn-$turn"
        while :; do sleep 0.1; done"#
    );
    project.plugin("slow", "resumable: true", &script);
    Some(project)
}

/// Sends the signal that Slurm sends before the time limit, in each of two turns.
fn run_out_of_time_twice(project: &Project) -> Finished {
    let mut run = project.start("run e.yaml --executor slurm");
    for turn in 0..2 {
        wait_until("the plugin runs", || {
            assert!(run.try_wait().unwrap().is_none(), "the run ended before turn {turn}");
            project.path(&format!("turn-{turn}")).exists()
        });
        shell(project, &format!("scancel --batch --signal=USR1 {}", tasks_of(project, "s")[0].id));
    }
    Finished::of(run)
}

#[test]
fn a_resumable_plugin_saves_before_the_time_limit_and_goes_on() {
    let Some(project) = resumable(r#"sleep 3; printf $turn >> "$checkpoint/state""#) else { return };
    run_out_of_time_twice(&project).exits(0);
    assert_eq!(fs::read_to_string(project.export("s").join("state")).unwrap(), "01");
}

#[test]
fn a_turn_that_leaves_the_checkpoint_as_it_was_is_the_last() {
    let Some(project) = resumable(r#"echo same > "$checkpoint/state""#) else { return };
    run_out_of_time_twice(&project).exits(1).says(&["time limit is too short", "resources.time"]);
}

#[test]
fn a_task_hands_its_card_to_the_plugin() {
    let Some(project) = on_cluster("stages: {s: {kind: note, resources: {device: 'cuda:3'}}}") else { return };
    project.plugin("note", "", NOTE_DEVICE);
    let project = with_nvidia_smi(project, "for n in 0 1; do echo \"GPU $n: Fake (UUID: GPU-$n)\"; done");
    project.write("slurm.yaml", "setup: [export CUDA_VISIBLE_DEVICES=]");
    project.xyexp("run e.yaml --executor slurm").exits(1).says(&["asks for cuda", "leaves no card"]);
    project.write("slurm.yaml", "setup: [export CUDA_VISIBLE_DEVICES=1]");
    project.run(ON_SLURM);
    assert_eq!(fs::read_to_string(project.export("s").join("device")).unwrap(), "cuda 1\n");
}

#[test]
fn one_stage_of_built_in_and_plugin_models_is_submitted_job_by_job() {
    let experiment = "
sweep: {model: [c-hg-vae, own], seed: [0, 1]}
stages:
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1.5], samples: 64}
  trained: {kind: train, model: $model, seed: $seed, steps: 5, inputs: {data: data}}
";
    let Some(project) = on_cluster(experiment) else { return };
    let declaration =
        "model: {train: [touch, weights], sample: ['false']}\nparams: {steps: 1}\nfingerprint: [echo, v1]";
    project.write("plugins/own/plugin.yaml", declaration);
    let shown = project.xyexp("run e.yaml --executor slurm --dry-run").exits(0).out;
    let scripts = shown.split("#!/bin/bash").filter(|script| script.contains("--job-name=xy-trained")).collect_vec();
    let [built_in, plugin] = scripts[..] else { panic!("{shown}") };
    assert!(built_in.contains("--array=0-0") && built_in.contains("--signal="), "{built_in}");
    assert!(plugin.contains("--array=0-1") && !plugin.contains("--signal="), "{plugin}");
    assert_eq!(project.run(ON_SLURM).len(), 5);
    assert!(project.run("").is_empty());
}
