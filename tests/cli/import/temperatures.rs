//! The array `temperatures` of a .npz file.

use super::{IMPORT, PATH, angles, zip};
use crate::project::{Project, npy, read_npy};

/// A project whose file holds six lattices and these float32 temperatures, and whose stage states none.
fn labelled(temperatures: &[f32]) -> Project {
    let project = Project::new(&IMPORT.replace(" temperatures: [1.5, 0.5],", ""));
    let labels = npy(&[temperatures.len() as u64], temperatures.iter().copied());
    project.write(PATH, zip(&[("spins.npy", npy(&[6, 4, 4], angles())), ("temperatures.npy", labels)]));
    project
}

#[test]
fn the_files_temperatures_are_taken_and_a_stage_must_agree_with_them() {
    for labels in [&[1.1, 0.3][..], &[1.1, 1.1, 1.1, 0.3, 0.3, 0.3]] {
        let project = labelled(labels);
        project.run("");
        assert_eq!(read_npy::<f64>(&project.export("s").join("temperatures.npy")).1, [1.1, 0.3]);
        assert!(project.run("--set s.temperatures=[1.1,0.3]").is_empty());
        project.run("--set s.temperatures=[1.10000005,0.3]");
        for stated in ["[0.3,1.1]", "[1.1,0.3001]", "1.1", "[1.1,0.3,2]"] {
            let run = project.xyexp(&format!("run e.yaml --set s.temperatures={stated}"));
            run.exits(2).says(&["the file has [1.1,0.3]", "leave `temperatures` out"]);
        }
    }
}

#[test]
fn temperatures_that_cannot_label_the_samples_are_refused() {
    for labels in [[1.0, 2.0, 1.0, 2.0, 1.0, 2.0], [1.0, 1.0, 1.0, 1.0, 2.0, 2.0]] {
        labelled(&labels).xyexp("run e.yaml --set s.temperatures=[1,2]").exits(2).says(&["sorted by temperature"]);
    }
    let project = labelled(&[0.0, 1.0]);
    project.xyexp("run e.yaml").exits(2).says(&["must be positive"]);
    project.write(PATH, npy(&[6, 4, 4], angles()));
    project.xyexp("run e.yaml").exits(2).says(&["`temperatures` is missing"]);
}
