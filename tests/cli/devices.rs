//! Choosing devices, on a machine that may have none.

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

#[cfg(feature = "wgpu")]
#[test]
fn a_model_trained_on_one_device_samples_on_the_other() {
    use crate::project::{files_in, read_npy};

    let project = Project::new(STUDY);
    let one = "generated --set gamma=0.1 --set training=full";
    project.run(&format!("{one} --device wgpu"));
    assert!(project.xyexp("logs e.yaml model --set gamma=0.1 --set training=full").out.contains("device=wgpu:0"));
    assert!(!files_in(&project.path("cache/kernels")).is_empty());
    let angles = || read_npy::<f32>(&project.export(one).join("gamma=0.1,training=full/angles.npy")).1;
    let on_gpu = angles();
    assert_eq!(project.run(&format!("{one} --device cpu --force generated")), ["generated[0.1,full]"]);
    assert!(on_gpu.iter().zip(angles()).all(|(gpu, cpu)| ((gpu - cpu) / 2.0).sin().abs() < 1e-3));
}
