//! What a run says of tasks that do not start, or that end before xyexp runs in them.

use super::{CHAIN, HELD, on_cluster, slurm, tasks_of, wait_to_hear};
use crate::project::{Finished, wait_until};

const WAITING: &str = "run e.yaml --executor slurm --json";

#[test]
fn a_held_task_is_shown_with_slurms_reason_and_the_cure() {
    let Some(project) = on_cluster("stages: {only: {kind: mcmc, size: 4, temperatures: 1, samples: 20}}") else {
        return;
    };
    project.write("slurm.yaml", HELD);
    let mut run = project.start(WAITING);
    wait_to_hear(&mut run, "1 pending");
    let id = tasks_of(&project, "only")[0].id.replace("_0", "");
    slurm(&format!("scontrol release {id}"));
    Finished::of(run).exits(0).says(&["waits with JobHeldUser", &format!("`scontrol release {id}`")]);
}

#[test]
fn a_task_cancelled_while_pending_is_reported_so_and_without_a_log() {
    let Some(project) = on_cluster("sweep: {x: [0, 1, 2]}\nstages: {idle: {kind: idle, x: $x}}") else { return };
    project.plugin("idle", "params: {x: 0}", "true");
    project.write("slurm.yaml", HELD);
    let mut run = project.start(WAITING);
    wait_until("all are queued", || tasks_of(&project, "idle").len() == 3);
    // Slurm forgets a single task at once, and keeps one line without an index for a whole array.
    let id = tasks_of(&project, "idle")[0].id.replace("_0", "");
    slurm(&format!("scancel {id}_1"));
    wait_to_hear(&mut run, "failed");
    slurm(&format!("scancel {id}"));
    let jobs = Finished::of(run).exits(1).jobs();
    assert_eq!(jobs[1]["reason"], "its task was cancelled before it started");
    assert_eq!(jobs[2]["reason"], "Slurm ended its task as CANCELLED before it started");
}

#[test]
fn an_array_cancelled_as_a_whole_is_reported_so() {
    let Some(project) = on_cluster(CHAIN) else { return };
    project.write("slurm.yaml", HELD);
    let mut run = project.start(WAITING);
    wait_to_hear(&mut run, "pending");
    project.xyexp("cancel e.yaml").exits(0);
    for job in Finished::of(run).exits(1).jobs() {
        assert_eq!(job["reason"], "Slurm ended its task as CANCELLED before it started");
    }
}

#[test]
fn a_failing_line_of_setup_is_quoted() {
    let Some(project) = on_cluster(CHAIN) else { return };
    project.write("slurm.yaml", "setup: [no-such-command]");
    project.xyexp(WAITING).exits(1).says(&["`setup` failed", "no-such-command: command not found", "log: "]);
}
