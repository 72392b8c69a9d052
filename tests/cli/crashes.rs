//! Kills, interrupts and full disks lose nothing finished and store nothing half done.

use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};
use rustix::process::Signal;

use crate::project::{Finished, Project, copy_tree, files_in, signal, skip, wait_until};

const LONG: &str = "
stages:
  data: {kind: mcmc, size: 24, temperatures: [0.8, 1.1], samples: 6000}
  few: {kind: mcmc, size: 6, temperatures: [0.8, 1.1], samples: 100}
  model: {kind: train, inputs: {data: few}, steps: 330, gamma: 1}
  generated: {kind: sample, inputs: {model: model}, temperatures: 1, samples: 3000}
  measured: {kind: observables, inputs: {samples: data}}
  slow: {kind: slow}
";
const STAGES: [&str; 5] = ["data", "model", "generated", "measured", "slow"];

fn long_project() -> Project {
    let project = Project::new(LONG);
    project.plugin("slow", "", "echo first > out.txt; sleep 0.2; echo second >> out.txt");
    project
}

/// The command lines of the processes that work for this project.
fn survivors(project: &Project) -> Vec<String> {
    let folder = project.folder.path().to_str().unwrap();
    let processes = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    let lines = processes.filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    lines.map(|line| String::from_utf8_lossy(&line).into_owned()).filter(|line| line.contains(folder)).collect()
}

pub fn has_checkpoint(project: &Project) -> bool {
    files_in(&project.path("cache/work")).iter().any(|path| path.ends_with("checkpoint"))
}

#[test]
fn kills_at_random_moments_end_in_the_bytes_of_an_undisturbed_run() {
    let (undisturbed, start) = (long_project(), Instant::now());
    undisturbed.run("");
    let whole = start.elapsed();
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let (mut kills, mut resumes) = (0, 0);
    while kills < 30 {
        let project = long_project().with("XYEXP_CHECKPOINT_SECONDS", "0.02");
        for attempt in 1.. {
            let mut run = project.start("run e.yaml");
            // Later attempts live longer, so that the work ends however busy the machine is.
            std::thread::sleep(whole.mul_f64(rng.random_range(0.0..0.1) + 0.01 * f64::from(attempt)));
            if run.try_wait().unwrap().is_some() {
                Finished::of(run).exits(0);
                break;
            }
            run.kill().unwrap();
            run.wait().unwrap();
            wait_until("no worker lives on", || survivors(&project).is_empty());
            kills += 1;
            resumes += usize::from(has_checkpoint(&project));
        }
        STAGES.iter().for_each(|stage| assert_eq!(project.bytes(stage), undisturbed.bytes(stage), "{stage}"));
        assert!(project.xyexp("cache verify").exits(0).out.contains("all are whole"));
    }
    assert!(resumes > 0);
}

#[test]
fn an_interrupted_job_resumes_from_its_checkpoint_with_the_same_bytes() {
    for (stage, longer, stop) in
        [("model", "--set model.steps=1500", Signal::INT), ("data", "--set data.size=48", Signal::TERM)]
    {
        let (project, undisturbed) = (long_project(), long_project());
        undisturbed.run(&format!("{stage} {longer}"));
        let run = project.start(&format!("run e.yaml {stage} {longer}"));
        wait_until("the job is under way", || {
            project.xyexp(&format!("logs e.yaml {stage} {longer}")).out.contains("cpus=")
        });
        std::thread::sleep(Duration::from_millis(100));
        signal(&run, stop);
        Finished::of(run).exits(130);
        assert!(has_checkpoint(&project));
        project.xyexp("cache gc --yes").exits(0);
        assert_eq!(project.run(&format!("{stage} {longer}")), [stage]);
        assert!(project.xyexp(&format!("logs e.yaml {stage} {longer}")).out.contains("resuming from a checkpoint"));
        assert_eq!(project.bytes(&format!("{stage} {longer}")), undisturbed.bytes(&format!("{stage} {longer}")));
    }
}

#[test]
fn damage_to_any_file_of_a_stopped_job_ends_in_the_bytes_of_an_undisturbed_run() {
    const RESUMABLE: &str = "
stages:
  data: {kind: mcmc, size: 24, temperatures: [0.8, 1.1], samples: 6000}
  few: {kind: mcmc, size: 4, temperatures: 1, samples: 100}
  model: {kind: train, inputs: {data: few}, steps: 150}";
    /// What is left of a file, if anything.
    type Damage = fn(Vec<u8>) -> Option<Vec<u8>>;
    let damages: [Damage; 4] = [
        |_| None,
        |bytes| Some(bytes[..bytes.len() / 100].to_vec()),
        |bytes| {
            Some(bytes.iter().enumerate().map(|(place, &byte)| if place % 499 == 30 { !byte } else { byte }).collect())
        },
        |bytes| Some([&bytes[..], b"more"].concat()),
    ];
    let undisturbed = Project::new(RESUMABLE);
    undisturbed.run("");
    let has_samples = |project: &Project| {
        let mut angles = files_in(&project.path("cache/work")).into_iter().filter(|file| file.ends_with("angles.npy"));
        angles
            .any(|file| std::fs::read(file).is_ok_and(|bytes| bytes.iter().skip(1000).take(100).any(|&byte| byte != 0)))
    };
    for (stage, is_under_way) in [("data", &has_samples as &dyn Fn(&Project) -> bool), ("model", &has_checkpoint)] {
        let stopped = Project::new(RESUMABLE).with("XYEXP_CHECKPOINT_SECONDS", "0");
        stopped.run("few");
        let run = stopped.start(&format!("run e.yaml {stage} --jobs 1"));
        wait_until("the job has something to go on from", || is_under_way(&stopped));
        signal(&run, Signal::TERM);
        Finished::of(run).exits(130);
        let files = files_in(&stopped.path("cache/work"));
        assert!(has_checkpoint(&stopped) && files.len() > 1, "{files:?}");
        for (file, damage) in itertools::iproduct!(&files, damages) {
            let project = Project::new(RESUMABLE);
            copy_tree(stopped.folder.path(), project.folder.path());
            let copy = project.folder.path().join(file.strip_prefix(stopped.folder.path()).unwrap());
            match damage(std::fs::read(&copy).unwrap()) {
                Some(bytes) => std::fs::write(&copy, bytes).unwrap(),
                None => std::fs::remove_file(&copy).unwrap(),
            }
            assert_eq!(project.run(stage), [stage]);
            assert_eq!(project.bytes(stage), undisturbed.bytes(stage), "{}", file.display());
        }
    }
}

#[test]
fn a_checkpoint_interval_of_zero_still_ends() {
    let project = long_project().with("XYEXP_CHECKPOINT_SECONDS", "0");
    let mut run = project.start("run e.yaml model --set model.steps=20");
    wait_until("the run ends", || run.try_wait().unwrap().is_some());
    Finished::of(run).exits(0);
}

#[test]
fn a_plugin_and_its_children_end_with_the_run_and_store_nothing() {
    for stop in [Signal::KILL, Signal::INT] {
        let project = Project::new("stages: {s: {kind: stubborn}}");
        let script = "trap 'exit 0' TERM; sh -c 'while :; do sleep 1; done' \"$PROJECT\" & echo half > out; touch \"$PROJECT/started\"; wait";
        project.plugin("stubborn", "", script);
        let run = project.start("run e.yaml");
        wait_until("the plugin runs", || project.path("started").exists());
        signal(&run, stop);
        Finished::of(run);
        wait_until("no process lives on", || survivors(&project).is_empty());
        assert_eq!(project.xyexp("plan e.yaml --json").with_status("stale"), ["s"]);
    }
}

#[test]
fn a_full_disk_is_named_and_loses_nothing_finished() {
    let project = Project::new(
        "sweep: {seed: [1, 2, 3]}\nstages: {s: {kind: mcmc, size: 16, temperatures: 1, samples: 3000, seed: $seed}}",
    );
    let script = "mkdir cache && mount -t tmpfs -o size=8m tmpfs cache || exit 77
        \"$0\" run e.yaml --jobs 1; echo \"exit $?\" >&2
        mount -o remount,size=32m cache && \"$0\" run e.yaml --json";
    let started = project
        .program("unshare")
        .args(["--map-root-user", "--mount", "sh", "-c", script, env!("CARGO_BIN_EXE_xyexp")])
        .spawn();
    match started.map(Finished::of) {
        Ok(run) if run.err.contains("exit ") => {
            let run = run.exits(0).says(&["disk is full", "exit 1"]);
            assert_eq!((run.with_status("cached").len(), run.with_status("ran").len()), (2, 1));
        }
        _ => skip("the full-disk test", "a private tmpfs cannot be mounted here"),
    }
}
