//! Which of sbatch's options holds: xyexp's own, a stage's, the site's or the environment's.

use super::{CHAIN, DETACHED, HELD, ON_SLURM, assert_granted, on_cluster, slurm, submitted_files, tasks, tasks_of};
use crate::project::Project;

#[test]
fn what_xyexp_sets_beats_the_environment_and_the_rest_are_the_users_defaults() {
    let stages = CHAIN.replace("samples: 20", "samples: 20, resources: {time: 5min, memory: 300MiB}");
    let Some(mut project) = on_cluster(&stages) else { return };
    for (variable, value) in [
        ("SBATCH_JOB_NAME", "mine"),
        ("SBATCH_ARRAY_INX", "3-7"),
        ("SBATCH_TIMELIMIT", "9"),
        ("SBATCH_PARTITION", "east"),
        ("SBATCH_MEM_PER_NODE", "200M"),
        ("SBATCH_NO_REQUEUE", "1"),
        ("SBATCH_ERROR", "elsewhere.err"),
        ("SBATCH_ACCOUNT", "physics"),
    ] {
        project = project.with(variable, value);
    }
    project.write("slurm.yaml", format!("partition: short\n{HELD}"));
    project.xyexp(DETACHED).exits(0);
    assert_eq!(project.xyexp("plan e.yaml --json").with_status("running"), ["first", "second"]);
    let shared = ["Partition=short", "Requeue=1", "ArrayTaskId=0", "Account=physics"];
    assert_granted(&project, "first", &[&shared[..], &["TimeLimit=00:05:00", "MinMemoryNode=300M"]].concat());
    assert_granted(&project, "second", &[&shared[..], &["TimeLimit=00:09:00", "MinMemoryNode=200M"]].concat());
    assert_eq!(project.xyexp("cancel e.yaml").exits(0).out, "cancelled 2 Slurm tasks\n");

    project.write("slurm.yaml", "");
    assert_eq!(project.run(ON_SLURM), ["first", "second"]);
    assert!(submitted_files(&project, ".err").is_empty());
}

#[test]
fn no_option_keeps_sbatch_from_answering_with_a_number() {
    let Some(project) = on_cluster(CHAIN) else { return };
    let project = project.with("SBATCH_WAIT", "1");
    // If sbatch waited, it would pass on the failure of `setup`.
    project.write("slurm.yaml", "options: [-Q, --test-only, --wait]\nsetup: ['false']");
    project.xyexp(DETACHED).exits(0);
    assert_eq!(tasks(&project).len(), 2);
}

/// A stage that states all its resources, and one that states none.
fn with_and_without_resources() -> Option<Project> {
    let project = on_cluster(
        "stages: {own: {kind: idle, x: 1, resources: {cpus: 2, memory: 300MiB, time: 5min, device: cuda}}, plain: {kind: idle}}",
    )?;
    project.plugin("idle", "params: {x: 0}", "true");
    Some(project)
}

const OWN: [&str; 4] = ["CPUs/Task=2", "MinMemoryNode=300M", "TimeLimit=00:05:00", "TresPerNode=gres:gpu:1"];

#[test]
fn a_stages_resources_beat_the_options_that_exclude_them_in_any_spelling() {
    for options in [
        "[-H, --mem-per-cpu=100M, --cpus-per-gpu=3, --time=30, --time-min=20]",
        "['-Ht30 --mem-per-c 100M', '--cpus-per-g 3 # a comment', --time-m=20]",
        "[-H, --mem-per-gpu=1G, --mem=1G, --mem-per-cpu=100M, --ntasks-per-node=1, --ntasks-per-gpu=1, -t 30]",
    ] {
        let Some(project) = with_and_without_resources() else { return };
        project.write("slurm.yaml", format!("options: {options}"));
        project.xyexp(DETACHED).exits(0);
        assert_granted(&project, "own", &OWN);
        assert_granted(&project, "plain", &["MinMemoryCPU=100M", "TimeLimit=00:30:00"]);
        project.xyexp("cancel e.yaml").exits(0);
    }
}

#[test]
fn a_network_on_a_card_gets_three_cores_unless_the_site_names_a_number() {
    let network = "{kind: train, model: autoregressive, size: 4, temperatures: 1, resources: {device: cuda}}";
    for (options, cores) in [("[-H]", "CPUs/Task=3"), ("[-H, -c2]", "CPUs/Task=2")] {
        let Some(project) = on_cluster(&format!("stages: {{model: {network}}}")) else { return };
        project.write("slurm.yaml", format!("options: {options}"));
        project.xyexp(DETACHED).exits(0);
        assert_granted(&project, "model", &[cores]);
        project.xyexp("cancel e.yaml").exits(0);
    }
}

#[test]
fn the_stage_and_the_site_beat_the_variables_that_exclude_them() {
    let Some(project) = with_and_without_resources() else { return };
    let project = project.with("SBATCH_MEM_PER_GPU", "1G").with("SBATCH_CPUS_PER_GPU", "3");
    let project = project.with("SBATCH_MEM_PER_NODE", "2G").with("SBATCH_GRES", "gpu:4");
    project.write("slurm.yaml", "options: [--hold, --mem-per-cpu=100M, --gpus=1]");
    project.xyexp(DETACHED).exits(0);
    assert_granted(&project, "own", &OWN);
    assert_granted(&project, "plain", &["MinMemoryCPU=100M", "CpusPerTres=gres:gpu:3", "TresPerJob=gres:gpu:1"]);
    project.xyexp("cancel e.yaml").exits(0);
}

#[test]
fn an_options_value_stays_text_and_what_is_no_option_is_refused() {
    let Some(project) = on_cluster(CHAIN) else { return };
    project.write("slurm.yaml", r#"options: [--hold, "--comment='a \"b\" \\ #c --mem=9T'"]"#);
    project.xyexp(DETACHED).exits(0);
    let comment = slurm(&format!("squeue --noheader --format=%k --jobs={}", tasks_of(&project, "first")[0].id));
    assert_eq!(comment, "a \"b\" \\ #c --mem=9T\n");
    project.xyexp("cancel e.yaml").exits(0);
    for wrong in ["short", "--comment=a b", "--comment='a", "--", "-é"] {
        project.write("slurm.yaml", format!("options: [\"{wrong}\"]"));
        project.xyexp(DETACHED).exits(2).says(&["slurm.yaml:1:", "is not an sbatch option"]);
    }
}
