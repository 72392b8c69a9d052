//! Choosing devices, on a machine that may have none.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use itertools::Itertools;

use crate::project::{Project, STUDY};

fn without_cards() -> Project {
    Project::new(STUDY).with("CUDA_VISIBLE_DEVICES", "")
}

#[test]
fn a_device_that_is_not_there_is_refused_before_any_job() {
    let project = without_cards();
    let listed = project.xyexp("devices").exits(0).out;
    let missing = listed.lines().find_map(|line| line.strip_prefix("cuda: not usable: ")).unwrap();
    for arguments in ["--device cuda", "--device cuda:3", "--set model.resources.device=cuda"] {
        project.xyexp(&format!("run e.yaml {arguments}")).exits(2).says(&[missing]);
    }
    project.xyexp("run e.yaml --device wgpu:99").exits(2).says(&["wgpu"]);
    project.xyexp("run e.yaml --device tpu").exits(2).says(&["auto, cpu, cuda"]);
    assert!(!project.path("cache").exists());
    assert_eq!(project.run("model --set model.resources.device=cuda --device cpu").len(), 5);
}

#[test]
fn auto_says_once_what_it_chose_and_only_if_a_network_runs() {
    let project = without_cards();
    let said = || project.xyexp("run e.yaml").exits(0).err.matches("--device auto: networks run on").count();
    assert_eq!([said(), said()], [1, 0]);
}

const THREE_CARDS: &str = "for n in 0 1 2; do echo \"GPU $n: Fake H$n (UUID: GPU-abc$n-ffff)\"; done";

/// A project whose `nvidia-smi` runs this script.
pub fn with_nvidia_smi(project: Project, script: &str) -> Project {
    project.write("bin/nvidia-smi", format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(project.path("bin/nvidia-smi"), Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.path("bin").display(), std::env::var("PATH").unwrap());
    project.with("PATH", &path)
}

/// Notes its device, and the cards that it sees if that is a GPU.
pub const NOTE_DEVICE: &str =
    r#"if grep -q '"device": "cuda"' "$XYEXP_JOB"; then echo "cuda $CUDA_VISIBLE_DEVICES"; else echo cpu; fi > device"#;

/// A plugin that takes a GPU unasked, and one that takes it only on request.
fn two_plugins(nvidia_smi: &str, visible: &str) -> Project {
    let project = Project::new("stages: {eager: {kind: eager}, modest: {kind: modest}}");
    project.plugin("eager", "gpu: true", NOTE_DEVICE);
    project.plugin("modest", "", NOTE_DEVICE);
    with_nvidia_smi(project, nvidia_smi).with("CUDA_VISIBLE_DEVICES", visible)
}

#[track_caller]
fn devices_of_plugins(project: &Project, arguments: &str) -> [String; 2] {
    project.run(&format!("--jobs 1 --force eager --force modest {arguments}"));
    ["eager", "modest"].map(|stage| fs::read_to_string(project.export(stage).join("device")).unwrap().trim().to_owned())
}

#[test]
fn a_plugin_gets_a_card_if_it_prefers_one_or_its_stage_asks() {
    let project = two_plugins(THREE_CARDS, "2,GPU-abc0,7,1");
    for (arguments, expected) in [
        ("", ["cuda 2", "cpu"]),
        ("--device cuda:1", ["cuda GPU-abc0", "cpu"]),
        ("--set modest.resources.device=cuda:1 --set eager.resources.device=cpu", ["cpu", "cuda GPU-abc0"]),
        ("--set modest.resources.device=cuda --device cpu", ["cpu", "cpu"]),
        ("--set modest.resources.device=wgpu --set eager.resources.device=wgpu", ["cpu", "cpu"]),
    ] {
        assert_eq!(devices_of_plugins(&project, arguments), expected, "{arguments}");
    }
    let listed = project.xyexp("devices").exits(0).out;
    let for_plugins = listed.lines().filter(|line| line.starts_with("plugins")).collect_vec();
    assert_eq!(for_plugins, ["plugins: cuda:0 usable, Fake H2", "plugins: cuda:1 usable, Fake H0"]);
}

#[test]
fn a_card_that_a_plugin_asks_for_and_lacks_is_refused_before_any_job() {
    let asks = "--set modest.resources.device=cuda";
    for (nvidia_smi, visible, arguments, words) in [
        (THREE_CARDS, "0,1", "--device cuda:2", "there is no cuda:2, only cuda:0, cuda:1"),
        (THREE_CARDS, "1,GPU-abc1", "--device cuda:1", "there is no cuda:1"),
        (THREE_CARDS, "", asks, "`resources.device` of modest asks for cuda, but CUDA_VISIBLE_DEVICES"),
        (THREE_CARDS, "5", asks, "leaves no card"),
        ("echo no driver; exit 9", "-1", asks, "no driver"),
    ] {
        let project = two_plugins(nvidia_smi, visible);
        project.xyexp(&format!("run e.yaml {arguments}")).exits(2).says(&[words]);
        assert!(!project.path("cache").exists());
    }
}

#[test]
fn without_nvidia_smi_only_a_request_trusts_the_visible_devices() {
    let project = two_plugins("exit 127", "3");
    project.xyexp("run e.yaml").exits(0).says(&["--device auto: plugins run on the cpu"]);
    assert_eq!(devices_of_plugins(&project, "--set modest.resources.device=cuda"), ["cpu", "cuda 3"]);
    assert!(project.xyexp("devices").out.contains("plugins: cuda:0 only on request"));
}

#[test]
fn two_jobs_never_hold_one_card_at_once() {
    let project = Project::new("sweep: {x: [0, 1, 2, 3, 4, 5]}\nstages: {s: {kind: hold, x: $x}}");
    // No job ends before both cards have been taken, which also shows that they are used side by side.
    let script = r#"set -e; cd "$PROJECT"
        mkdir "held-$CUDA_VISIBLE_DEVICES"; touch "used-$CUDA_VISIBLE_DEVICES"
        for try in $(seq 600); do [ -e used-1 ] && [ -e used-2 ] && break; sleep 0.1; done
        [ -e used-1 ]; [ -e used-2 ]; sleep 0.2; rmdir "held-$CUDA_VISIBLE_DEVICES""#;
    project.plugin("hold", "gpu: true\nparams: {x: 0}", script);
    let project = with_nvidia_smi(project, THREE_CARDS).with("CUDA_VISIBLE_DEVICES", "1,2");
    assert_eq!(project.run("--jobs 6").len(), 6);
}

#[test]
fn a_job_with_a_free_card_is_not_starved_of_cores() {
    let project = Project::new(
        "
sweep: {x: [0, 1, 2, 3, 4, 5]}
stages:
  early: {kind: early}
  data: {kind: mcmc, size: 4, temperatures: 1, samples: 10}
  large: {kind: large, inputs: {after: data}, resources: {device: cuda, cpus: 2}}
  small: {kind: small, inputs: {after: data}, x: $x}
",
    );
    // It holds one core while the others become ready.
    project.plugin("early", "", "sleep 1");
    project.plugin("large", "inputs: {after: any}", r#"echo large >> "$PROJECT/order""#);
    project.plugin("small", "params: {x: 0}\ninputs: {after: any}", r#"echo small >> "$PROJECT/order"; sleep 0.3"#);
    let project = with_nvidia_smi(project, THREE_CARDS).with("CUDA_VISIBLE_DEVICES", "0");
    project.run("--jobs 2");
    assert_eq!(project.read("order").lines().next(), Some("large"));
}

#[cfg(feature = "wgpu")]
#[test]
fn a_model_trained_on_one_device_samples_on_the_other() {
    use crate::project::read_npy;

    let project = Project::new(STUDY);
    let one = "generated --set gamma=0.1 --set training=full";
    project.run(&format!("{one} --device wgpu"));
    assert!(project.xyexp("logs e.yaml model --set gamma=0.1 --set training=full").out.contains("device=wgpu:0"));
    let angles = || read_npy::<f32>(&project.export(one).join("gamma=0.1,training=full/angles.npy")).1;
    let on_gpu = angles();
    assert_eq!(project.run(&format!("{one} --device cpu --force generated")), ["generated[0.1,full]"]);
    assert!(on_gpu.iter().zip(angles()).all(|(gpu, cpu)| ((gpu - cpu) / 2.0).sin().abs() < 1e-3));
}

#[cfg(feature = "wgpu")]
#[test]
fn samples_from_the_gpu_give_the_exact_free_energy() {
    use crate::from_energy::corrected;
    use crate::monte_carlo::systems::references;
    use crate::project::{assert_within_4_sigma, estimates};

    let rows = references().into_iter().filter(|row| row.size == 3.0).collect_vec();
    assert!(rows.len() > 3);
    for row in rows {
        let project = Project::new(&format!("stages:\n{}", corrected("gpu", &row.system, row.size, row.temperature)));
        project.run("corrected_gpu --device wgpu");
        assert!(project.xyexp("logs e.yaml raw_gpu").out.contains("device=wgpu:0"));
        let efficiency = project.table("corrected_gpu", "efficiency.csv");
        let what = format!("{} at T = {}", row.system, row.temperature);
        assert_within_4_sigma(&what, estimates(&efficiency, "free_energy")[0], (row.free_energy, 0.0));
        assert!(efficiency.numbers("ess").unwrap()[0] > 0.9, "{what}");
    }
}
