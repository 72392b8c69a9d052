//! The CUDA build without a card: NVIDIA's own compiler, and `tests/cuda/driver.c` in place of the driver.
//!
//! `CUDA_PATH` must hold NVRTC and its headers, as the PyPI wheels in `.ci/run` do.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

use itertools::Itertools;

use crate::project::{Project, files_in, repository, skip};

const GAN: &str = "
stages:
  data: {kind: mcmc, size: 16, temperatures: [0.5, 1], samples: 20}
  model: {kind: train, inputs: {data: data}, steps: 2}
";

const AUTOREGRESSIVE: &str = "
stages:
  model: {kind: train, model: autoregressive, size: 4, temperatures: 1, steps: 1, resources: {device: cpu}}
  generated: {kind: sample, inputs: {model: model}, size: 32, temperatures: 1, samples: 2}
";

fn toolkit() -> Option<PathBuf> {
    let toolkit = std::env::var_os("CUDA_PATH").map(PathBuf::from);
    if toolkit.is_none() {
        skip("the tests of CUDA", "CUDA_PATH is not set");
    }
    toolkit
}

/// A project on a machine with one card.
fn with_card(experiment: &str) -> Option<Project> {
    let (project, toolkit) = (Project::new(experiment), toolkit()?);
    let mut compiler = project.program("cc");
    compiler.args(["-shared", "-fPIC", "-o", "libcuda.so", "-I"]).arg(toolkit.join("include"));
    assert!(compiler.arg(repository().join("tests/cuda/driver.c")).status().unwrap().success());
    let libraries = std::env::join_paths([project.path(""), toolkit.join("lib"), toolkit.join("lib64")]).unwrap();
    let log = project.path("driver.log");
    Some(project.with("LD_LIBRARY_PATH", libraries.to_str().unwrap()).with("STAND_IN_LOG", log.to_str().unwrap()))
}

/// What the driver is asked during a run: each event's name, and its detail.
fn events(project: &Project, arguments: &str) -> Vec<(String, String)> {
    project.write("driver.log", "");
    project.run(arguments);
    let split = |line: &str| line.split_once(' ').map(|(event, detail)| (event.to_owned(), detail.to_owned()));
    project.read("driver.log").lines().filter_map(split).collect()
}

/// The launches, uploads and read-backs that the second run has more than the first.
fn surplus(project: &Project, first: &str, second: &str) -> [usize; 3] {
    let [first, second] = [first, second].map(|arguments| events(project, &format!("--device cuda {arguments}")));
    let count = |events: &[(String, String)], name: &str| events.iter().filter(|(event, _)| event == name).count();
    ["launch", "upload", "read"].map(|name| count(&second, name) - count(&first, name))
}

/// The name of each function in the source that can be launched.
fn our_kernels() -> BTreeSet<String> {
    let sources = files_in(&repository().join("src/models")).into_iter().map(|path| fs::read_to_string(path).unwrap());
    let name = |after: &str| after.split_once("fn ").unwrap().1.split_once('(').unwrap().0.to_owned();
    sources.flat_map(|source| source.split("#[cube(launch)]").skip(1).map(name).collect_vec()).collect()
}

#[test]
fn nvrtc_compiles_every_kernel_for_both_architectures() {
    let every_model = "
stages:
  data: {kind: mcmc, size: 8, temperatures: [0.5, 1], samples: 20}
  ours: {kind: train, inputs: {data: data}, steps: 1, gamma: 1}
  papers: {kind: train, inputs: {data: data}, steps: 1, networks: paper}
  plain: {kind: train, inputs: {data: data}, steps: 1, model: c-gan, lambda: 1}
  vae: {kind: train, inputs: {data: data}, steps: 1, model: c-hg-vae}
  xy: {kind: train, model: autoregressive, size: 4, temperatures: 1, steps: 1}
  potts: {kind: train, model: autoregressive, system: {model: potts, states: 3}, size: 4, temperatures: 1, steps: 1}
  tall: {kind: train, inputs: {data: data}, model: autoregressive, steps: 1, batch: 2000}
  measures: {kind: transition, inputs: {model: ours}, temperatures: 1, samples: 4}
";
    let ours = our_kernels();
    assert!(ours.len() > 20, "{ours:?}");
    for (card, architecture) in [("80", "sm_80"), ("90", "sm_90a")] {
        let Some(project) = with_card(every_model) else { return };
        let events = events(&project.with("STAND_IN_CARD", card), "--device cuda");
        let compiled = events.iter().filter(|(event, _)| event == architecture).map(|(_, name)| name).collect_vec();
        let missing = ours.iter().filter(|kernel| !compiled.iter().any(|name| name.starts_with(*kernel))).collect_vec();
        assert!(missing.is_empty(), "{missing:?} for {architecture}");
        // Burn's own products would take tensor cores, which round to TF32.
        assert!(!compiled.iter().any(|name| name.contains("matmul") || name.contains("conv")), "{compiled:?}");
    }
}

#[test]
fn a_step_and_a_batch_keep_their_data_on_the_card() {
    let Some(project) = with_card(GAN) else { return };
    let [launches, uploads, reads] = surplus(&project, "", "--set model.steps=3");
    assert!((1..=120).contains(&launches) && uploads <= 2 && reads == 0, "{launches}, {uploads}, {reads}");

    project.write("e.yaml", AUTOREGRESSIVE);
    let [_, _, reads] = surplus(&project, "", "--set generated.samples=8192");
    assert_eq!(reads, 1, "8,192 samples are two batches");
}

#[test]
fn kernels_are_kept_apart_by_card_driver_and_program() {
    let Some(mut project) = with_card(AUTOREGRESSIVE) else { return };
    let folders = |project: &Project| fs::read_dir(project.path("cache/kernels")).unwrap().count();
    let settings = [("STAND_IN_CARD", "90"), ("STAND_IN_CARD", "80"), ("STAND_IN_DRIVER", "13010")];
    for (index, (variable, value)) in settings.into_iter().enumerate() {
        project = project.with(variable, value);
        let events = events(&project, "--device cuda --force generated");
        assert_eq!(folders(&project), index + 1);
        assert_eq!(events.iter().any(|(event, _)| event == "sm_90a"), index == 0);
    }
    project.run("--device cuda --force generated");
    assert_eq!(folders(&project), 3);

    let edited = project.path("edited");
    fs::copy(env!("CARGO_BIN_EXE_xyexp"), &edited).unwrap();
    let edit_and_run = "echo >> edited && ./edited run e.yaml --device cuda --force generated";
    assert!(project.program("sh").args(["-c", edit_and_run]).output().unwrap().status.success());
    assert_eq!(folders(&project), 4);
}

#[test]
fn a_card_is_usable_only_if_a_kernel_can_be_made_for_it() {
    let Some(toolkit) = toolkit() else { return };
    let verdict = |project: &Project| {
        project.xyexp("devices").exits(0).out.lines().find(|line| line.starts_with("cuda")).unwrap().to_owned()
    };
    let project = || with_card(GAN).unwrap();
    assert_eq!(verdict(&project()), "cuda:0: usable, stand-in");
    assert!(verdict(&project().with("STAND_IN_CARD", "70")).contains("cannot compile for the stand-in (sm_70)"));
    assert!(verdict(&project().with("STAND_IN_DRIVER", "12080")).contains("newer than the driver"));

    let partial = project();
    partial.write("partial/include/cuda_runtime.h", "#include <a_missing_header.h>");
    let partial_toolkit = partial.path("partial");
    let partial = partial.with("CUDA_PATH", partial_toolkit.to_str().unwrap());
    assert!(verdict(&partial).contains("a_missing_header.h"), "{}", verdict(&partial));
    partial.xyexp("run e.yaml --device cuda").exits(2).says(&["set CUDA_PATH to a whole toolkit"]);

    let project = with_card(AUTOREGRESSIVE).unwrap();
    let mut by_home = project.program(env!("CARGO_BIN_EXE_xyexp"));
    by_home.args(["run", "e.yaml", "--device", "cuda"]).env_remove("CUDA_PATH").env("CUDA_HOME", &toolkit);
    assert!(by_home.output().unwrap().status.success());
}

#[test]
fn auto_gives_a_card_only_to_a_job_that_gains_from_it() {
    let Some(project) = with_card(AUTOREGRESSIVE) else { return };
    // The stand-in takes no time to compute.
    project.write(
        "e.yaml",
        format!(
            "{GAN}  large: {{kind: train, inputs: {{data: data}}, steps: 120, width: 320, discriminator_width: 320}}\n"
        ),
    );
    project.xyexp("run e.yaml --jobs 8").exits(0).says(&["on the cpu if they are too small to gain"]);
    assert!(project.xyexp("logs e.yaml model").out.contains("device=cpu"));
    assert!(project.xyexp("logs e.yaml large").out.contains("cpus=3 device=cuda:0"));
}
