//! Limits on a task's time, and on the number of tasks in the queue.

use itertools::Itertools;
use rustix::process::Signal;

use super::{
    DETACHED, GATED, HELD, ON_SLURM, active_tasks, arrays, assert_granted, intercept, on_cluster, submitted_files,
    tasks, tasks_of, wait_to_hear,
};
use crate::project::{Finished, Project, signal};

/// Jobs so short that only their `time` keeps them from sharing one task.
fn short_jobs(count: usize, time: &str) -> Option<Project> {
    let seeds = (0..count).join(", ");
    let stage =
        format!("{{kind: mcmc, size: 3, temperatures: 1, samples: 4, seed: $seed, resources: {{time: {time}}}}}");
    on_cluster(&format!("sweep: {{seed: [{seeds}]}}\nstages: {{data: {stage}}}"))
}

#[test]
fn jobs_are_packed_within_the_partitions_time_limit() {
    let Some(project) = short_jobs(7, "3min") else { return };
    project.write("slurm.yaml", "partition: short\nmax_tasks: 2");
    project.xyexp(DETACHED).exits(0);
    assert_granted(&project, "data", &["TimeLimit=00:09:00"]);
    assert_eq!([arrays(&project), tasks(&project).len()], [2, 3]);
    project.run(ON_SLURM);
    assert_eq!(project.xyexp("plan e.yaml --json").with_status("cached").len(), 7);
}

#[test]
fn a_job_longer_than_the_limit_takes_turns_unless_it_is_a_plugin() {
    let Some(project) = short_jobs(1, "2h") else { return };
    let project = project.with("SBATCH_PARTITION", "short");
    project.write("slurm.yaml", HELD);
    project.xyexp(DETACHED).exits(0);
    assert_granted(&project, "data", &["TimeLimit=00:10:00"]);
    project.xyexp("cancel e.yaml").exits(0);

    project.plugin("idle", "", "true");
    project.write("e.yaml", "stages: {long: {kind: idle, resources: {time: 2h}}}");
    project.xyexp(DETACHED).exits(2).says(&["`long` asks for 2h", "allows 10m", "resources.time"]);
    assert!(tasks_of(&project, "long").is_empty());
}

/// Rows in the shapes that sacctmgr prints.
const DATABASE: &str = r#"
case "$*" in
    *qos\ name=quick*) echo '00:07:00|DenyOnLimit';;
    *qos\ name=long*) echo '1-00:00:00|';;
    *qos\ name=free*) echo '|OverPartQOS,PartitionTimeLimit';;
    *cluster=test\ onlydefaults*) echo '|||normal,quick,long,free';;
    *account=tight*) printf '|00:04:00||normal,long\neast|00:13:00||normal\n';;
    *account=guest*) echo '||quick|normal,quick';;
    *account=visitor*) echo '|||quick';;
esac
"#;

#[test]
fn a_qos_or_an_association_lowers_or_lifts_the_time_limit() {
    let Some(project) = short_jobs(7, "3min") else { return };
    let project = intercept(project, "sacctmgr", DATABASE);
    for (options, minutes) in [
        ("-p short --qos=quick", 6),
        ("-p short --qos=long", 9),
        ("-p short --qos=free", 21),
        ("-A tight", 3),
        ("-A tight -p east", 12),
        ("-A tight --qos=long", 21),
        ("-A guest", 6),
        ("-A visitor", 6),
    ] {
        project.write("slurm.yaml", format!("options: [{options}]"));
        let shown = project.xyexp("run e.yaml --executor slurm --dry-run").exits(0).out;
        assert!(shown.contains(&format!("--time={minutes}\n")), "{options}: {shown}");
    }
}

/// An sbatch that refuses with Slurm's words for `limit`, if the shell's `condition` on the `$script` holds.
fn refusing(project: Project, limit: &str, condition: &str) -> Project {
    let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
    let refuse = format!("printf 'sbatch: error: %s\\n' {limit} \"Batch job submission failed: {policy}\" >&2; exit 1");
    let script =
        format!("for script; do :; done\nif [ -f \"$script\" ] && {condition}; then {refuse}; fi\nexec $REAL \"$@\"");
    intercept(project, "sbatch", &script)
}

#[test]
fn a_time_limit_that_only_sbatch_knows_is_found() {
    let Some(project) = short_jobs(8, "3min") else { return };
    let too_long = "[ $(sed -n 's/^#SBATCH --time=//p' \"$script\") -gt 7 ]";
    let project = refusing(project, "QOSMaxWallDurationPerJobLimit", too_long);
    project.xyexp(&format!("{DETACHED} --set 'data.resources={{time: 8min}}'")).exits(1).says(&["more time than"]);
    assert_eq!(project.run(ON_SLURM).len(), 8);
    assert_granted(&project, "data", &["TimeLimit=00:06:00"]);
}

/// Two stages of six plugin jobs, for a user who may have `most` tasks in the queue and has no other project.
fn with_room_for(most: usize, limit: &str) -> Option<Project> {
    let stages = "{first: {kind: quit, x: $x}, second: {kind: after, inputs: {it: first}}}";
    let project = on_cluster(&format!("sweep: {{x: [0, 1, 2, 3, 4, 5]}}\nstages: {stages}"))?;
    let script = "echo >> \"$PROJECT/calls\"; cp \"$XYEXP_JOB\" job; ! grep -q '\"x\": 5' job";
    project.plugin("quit", "params: {x: 0}", script);
    project.plugin("after", "inputs: {it: any}", "true");
    let own_only = "ids=$(ls \"$PROJECT/cache/slurm\" | sed -n 's/^submission//p'); $REAL \"$@\" | grep -F -e \"${ids:-none}\"; true";
    let project = intercept(project, "squeue", own_only);
    let last_index = "$(sed -n 's/^#SBATCH --array=0-//p' \"$script\")";
    let too_many = format!("[ $(({last_index} + 1 + $(squeue -h -r -o %j | wc -l))) -gt {most} ]");
    Some(refusing(project, limit, &too_many))
}

#[test]
fn past_the_limit_on_submitted_jobs_a_run_packs_tighter_and_waits_and_repeats_nothing() {
    let Some(project) = with_room_for(3, "QOSMaxSubmitJobPerUserLimit") else { return };
    project.write("slurm.yaml", GATED);
    let mut run = project.start("run e.yaml --executor slurm --json");
    wait_to_hear(&mut run, "waiting to submit `second` until the queue has room (QOSMaxSubmitJobPerUserLimit)");
    project.write("go", "");
    let run = Finished::of(run).exits(1).says(&["submitted 12 jobs"]);
    assert_eq!([run.with_status("failed"), run.with_status("skipped")], [["first[5]"], ["second[5]"]]);
    assert_eq!([run.with_status("ran").len(), project.read("calls").lines().count()], [10, 6]);
    assert_eq!([tasks_of(&project, "first").len(), tasks_of(&project, "second").len()], [3, 3]);
}

#[test]
fn waiting_for_room_ends_with_ctrl_c_or_cancel() {
    let Some(project) = with_room_for(3, "AssocMaxSubmitJobLimit") else { return };
    project.write("slurm.yaml", HELD);
    let mut run = project.start(DETACHED);
    wait_to_hear(&mut run, "until the queue has room");
    signal(&run, Signal::INT);
    Finished::of(run).exits(130).says(&["a later run adopts"]);

    let mut run = project.start(DETACHED);
    wait_to_hear(&mut run, "3 pending (JobHeldUser)");
    assert_eq!(project.xyexp("cancel e.yaml").exits(0).out, "cancelled 3 Slurm tasks\n");
    Finished::of(run).exits(1).says(&["`xyexp cancel` has ended"]);
    assert_eq!(active_tasks(&project), 0);
}

#[test]
fn a_limit_that_admits_nothing_is_an_error() {
    let Some(project) = with_room_for(0, "AssocMaxSubmitJobLimit") else { return };
    project.xyexp(DETACHED).exits(1).says(&["even one task of `first`", "AssocMaxSubmitJobLimit"]);
    assert!(submitted_files(&project, "submission.json").is_empty());
}
