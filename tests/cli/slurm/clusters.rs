//! Several clusters. They need an accounting database, so partitions stand in for them.

use super::{
    CHAIN, DETACHED, HELD, ON_SLURM, active_tasks, arrays, assert_granted, intercept, on_cluster, submitted_files,
};
use crate::project::Project;

/// Takes `--clusters` out of the arguments and the environment, and leaves it in `$cluster`.
const READ_CLUSTER: &str = r#"
cluster=${SLURM_CLUSTERS:-main}; unset SLURM_CLUSTERS
for word; do shift; case $word in --clusters=*) cluster=${word#*=};; *) set -- "$@" "$word";; esac; done
case $cluster in main|east|west) ;; *) echo "'$cluster' can't be reached now" >&2; exit 1;; esac
"#;

/// As sbatch does, it prefers the environment to the script, and knows no job of another cluster. Given a choice,
/// it takes the last cluster for the stage `first`, and the first for any other.
const SBATCH: &str = r#"
[ "$1" = --version ] && exec $REAL "$@"
for script; do :; done
asked=${SLURM_CLUSTERS:-${SBATCH_CLUSTERS:-$(sed -n 's/^#SBATCH --clusters=//p' "$script" | tail -1)}}
unset SLURM_CLUSTERS SBATCH_CLUSTERS
[ "$asked" = all ] && asked=east,west
case $script in */xy-first-*) cluster=${asked##*,};; *) cluster=${asked%%,*};; esac
for word; do case $word in --dependency=*)
    [ "$($(dirname $REAL)/squeue -h -t all -o %P -j "${word##*:}" | sort -u)" = "${cluster:-main}" ] ||
        { echo Job dependency problem >&2; exit 1; };;
esac; done
sed -i 's/^#SBATCH --clusters=/#CLUSTERS /' "$script"
number=$($REAL --partition="${cluster:-main}" "$@") || exit
sed -i 's/^#CLUSTERS /#SBATCH --clusters=/' "$script"
[ -e "$PROJECT/kill" ] && kill -9 $PPID
echo "$number${cluster:+;$cluster}"
"#;

fn on_clusters(experiment: &str) -> Option<Project> {
    let project = on_cluster(experiment)?;
    let squeue = "echo \"CLUSTER: $cluster\"; exec $REAL --partition=$cluster \"$@\"";
    let scontrol =
        "$REAL \"$@\" | sed \"s/Default=YES/Default=NO/; /^PartitionName=$cluster /s/Default=NO/Default=YES/\"";
    let project = intercept(project, "sbatch", SBATCH);
    let project = intercept(project, "squeue", &format!("{READ_CLUSTER}{squeue}"));
    let project = intercept(project, "scancel", &format!("{READ_CLUSTER}exec $REAL --partition=$cluster \"$@\""));
    let project = intercept(project, "scontrol", &format!("{READ_CLUSTER}{scontrol}"));
    Some(intercept(project, "sacctmgr", "[ $4 = clusters ] && printf 'east|6817\\ngone|0\\nwest|6817\\n'"))
}

/// Asserts that `plan`, `gc`, `run` and `cancel` all find the two held tasks of [`CHAIN`].
#[track_caller]
fn assert_followed(project: &Project) {
    assert_eq!(project.xyexp("plan e.yaml --json").with_status("running"), ["first", "second"]);
    project.xyexp("cache gc --yes").exits(0);
    assert_eq!(submitted_files(project, "submission.json").len(), 1);
    project.xyexp(DETACHED).exits(0).says(&["submitted 0 jobs", "adopted 2"]);
    assert_eq!(project.xyexp("cancel e.yaml").exits(0).out, "cancelled 2 Slurm tasks\n");
    assert_eq!(active_tasks(project), 0);
    project.xyexp("cache gc --yes").exits(0);
    assert!(submitted_files(project, "submission.json").is_empty());
}

#[test]
fn jobs_are_followed_to_their_cluster_however_it_was_named_and_whatever_is_named_later() {
    for (option, variable) in [
        ("--clusters=west", None),
        ("-M west", None),
        ("'--clusters=east,west'", None),
        ("--clusters=all", None),
        ("--nice", Some("SBATCH_CLUSTERS")),
        ("--nice", Some("SLURM_CLUSTERS")),
    ] {
        let Some(mut project) = on_clusters(CHAIN) else { return };
        project.environment.extend(variable.map(|variable| (variable, "west".to_owned())));
        project.write("slurm.yaml", format!("options: [--hold, {option}]"));
        project.xyexp(DETACHED).exits(0);
        assert_granted(&project, "second", &["Partition=west"]);
        project.write("slurm.yaml", HELD);
        project.environment.retain(|(name, _)| Some(*name) != variable);
        assert_followed(&project.with("SLURM_CLUSTERS", "east"));
    }
}

#[test]
fn a_submitter_killed_before_it_hears_the_cluster_loses_nothing() {
    let Some(project) = on_clusters(CHAIN) else { return };
    project.write("slurm.yaml", "options: [--hold, '--clusters=east,west']");
    project.write("kill", "");
    project.xyexp(DETACHED).exits(-1);
    std::fs::remove_file(project.path("kill")).unwrap();
    project.xyexp(DETACHED).exits(0).says(&["submitted 1 jobs", "adopted 1"]);
    assert_eq!(project.xyexp("cancel e.yaml").exits(0).out, "cancelled 2 Slurm tasks\n");
}

#[test]
fn a_stage_on_another_cluster_than_its_input_is_submitted_after_it_within_that_clusters_limits() {
    let stages = "stages: {first: {kind: mcmc, size: 4, temperatures: 1, samples: 20}, second: {kind: idle, inputs: {it: first}, resources: {device: cuda}}}";
    let Some(project) = on_clusters(stages) else { return };
    project.plugin("idle", "inputs: {it: any}", "true");
    project.write("slurm.yaml", "options: [--time=60]\ngpu_options: [--clusters=west, --gres=gpu:1]");
    let run = project.xyexp("run e.yaml --executor slurm --json").exits(0).says(&["waiting to submit `second`"]);
    assert_eq!(run.with_status("ran"), ["first", "second"]);
    assert_granted(&project, "first", &["Partition=main", "TimeLimit=01:00:00"]);
    assert_granted(&project, "second", &["Partition=west", "TimeLimit=00:10:00"]);
    assert_eq!(arrays(&project), 2);
}

#[test]
fn a_cluster_that_does_not_exist_leaves_nothing_in_the_way() {
    let Some(project) = on_clusters(CHAIN) else { return };
    project.write("slurm.yaml", "options: [--clusters=wets]");
    project.xyexp(DETACHED).exits(1).says(&["'wets' can't be reached"]);
    project.write("slurm.yaml", "options: [--clusters=west]");
    assert_eq!(project.run(ON_SLURM), ["first", "second"]);
}

#[test]
fn submissions_of_the_first_release_are_followed() {
    for options in [HELD, "options: [--hold, --clusters=west]"] {
        let Some(project) = on_clusters(CHAIN) else { return };
        project.write("slurm.yaml", options);
        project.xyexp(DETACHED).exits(0);
        let path = &submitted_files(&project, "submission.json")[0];
        let mut submission: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
        let keep_only = |object: &mut serde_json::Value, fields: &[&str]| {
            object.as_object_mut().unwrap().retain(|field, _| fields.contains(&field.as_str()));
        };
        keep_only(&mut submission, &["file", "frozen", "binary", "outside", "arrays"]);
        for array in submission["arrays"].as_array_mut().unwrap() {
            keep_only(array, &["name", "tasks"]);
        }
        std::fs::write(path, submission.to_string()).unwrap();
        submitted_files(&project, ".cluster").iter().for_each(|note| std::fs::remove_file(note).unwrap());
        assert_followed(&project);
    }
}
