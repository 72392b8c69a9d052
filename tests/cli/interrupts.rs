//! Ctrl-C ends every job, however long it would have run.

use rustix::process::Signal;

use crate::project::{Finished, Project, signal, wait_until};

/// Interrupts a run once `stage` is under way. The job would run for hours, so only a run that stops passes.
fn interrupted(project: &Project, stage: &str) -> Finished {
    let mut run = project.start(&format!("run e.yaml {stage}"));
    wait_until("the job is under way", || project.xyexp(&format!("logs e.yaml {stage}")).out.contains("cpus="));
    std::thread::sleep(std::time::Duration::from_millis(300));
    signal(&run, Signal::INT);
    wait_until("the run ends", || run.try_wait().unwrap().is_some());
    Finished::of(run).exits(130).says(&["run again to go on"])
}

#[test]
fn endless_jobs_end_even_within_one_step() {
    let project = Project::new(
        "
stages:
  data: {kind: mcmc, size: 128, temperatures: 0.9, samples: 16, burn_in: 0, thin: 1}
  refined: {kind: refine, inputs: {samples: data}, sweeps: 100000}
  model: {kind: train, inputs: {data: data}, width: 1024, batch: 4}",
    );
    interrupted(&project, "refined").says(&["1 skipped"]);
    interrupted(&project, "model");
    assert_eq!(project.xyexp("plan e.yaml --json").with_status("cached"), ["data"]);
}

#[test]
fn a_plugin_has_time_to_stop_until_a_second_interrupt() {
    let project = Project::new("stages: {s: {kind: deaf}}");
    // It answers the first request after longer than any built-in job may take, and then goes on for ever.
    let script =
        "trap 'sleep 2.5; touch \"$PROJECT/saved\"' TERM; echo $$ > \"$PROJECT/pid\"; while :; do sleep 0.05; done";
    project.plugin("deaf", "", script);
    let run = project.start("run e.yaml");
    wait_until("the plugin runs", || project.path("pid").metadata().is_ok_and(|file| file.len() > 0));
    signal(&run, Signal::INT);
    wait_until("the plugin has saved", || project.path("saved").exists());
    signal(&run, Signal::INT);
    let run = Finished::of(run).exits(130).says(&["plugins have 15 s to stop"]);
    assert!(!run.err.contains("skipped"), "the run waited for the plugin's time to end:\n{}", run.err);
    let command_line = format!("/proc/{}/cmdline", project.read("pid").trim());
    wait_until("the plugin is gone", || std::fs::read(&command_line).unwrap_or_default().is_empty());
}
