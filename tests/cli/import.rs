//! `import`, on files that NumPy wrote (see tests/python/write_fixtures.py).

use crate::project::{Project, files_in, npy, read_npy, repository};

const IMPORT: &str =
    "params: {unit: radians}\nstages: {s: {kind: import, path: données 1.npy, temperatures: [1.5, 0.5], unit: $unit}}";
const PATH: &str = "données 1.npy";

fn angles() -> impl Iterator<Item = f32> + Clone {
    (0..96).map(|place| (f64::from(place) * 0.37 % 6.0 - 3.0) as f32)
}

#[test]
fn every_layout_gives_the_same_angles() {
    let fixtures = files_in(&repository().join("tests/data/numpy"));
    assert_eq!(fixtures.len(), 11);
    for fixture in fixtures {
        let name = fixture.file_name().unwrap().to_str().unwrap();
        let project = Project::new(
            &IMPORT.replace(PATH, name).replace("radians}", &format!("{}}}", name.split('-').next().unwrap())),
        );
        project.write(name, std::fs::read(&fixture).unwrap());
        project.run("");
        let folder = project.export("s");
        let (shape, imported) = read_npy::<f32>(&folder.join("angles.npy"));
        assert!(
            shape == [2, 3, 4, 4]
                && imported.iter().zip(angles()).all(|(ours, right)| ((ours - right) / 2.0).sin().abs() < 1e-6),
            "{name}"
        );
        assert_eq!(read_npy::<f64>(&folder.join("temperatures.npy")).1, [1.5, 0.5]);
    }
}

#[test]
fn the_content_is_in_the_key_and_the_path_is_not() {
    let project = Project::new(IMPORT);
    [PATH, "copy.npy"].iter().for_each(|name| project.write(name, npy(&[6, 4, 4], angles())));
    project.run("");
    assert!(project.run("--set s.path=copy.npy").is_empty());
    project.write(PATH, npy(&[6, 4, 4], angles().map(|angle| -angle)));
    assert_eq!(project.run(""), ["s"]);
}

#[test]
fn wrong_data_are_refused_with_their_cause() {
    let (project, whole) = (Project::new(IMPORT), |values: &dyn Fn(f32) -> f32| npy(&[6, 4, 4], angles().map(values)));
    project.xyexp("run e.yaml").exits(2).says(&["e.yaml:2:", "cannot import données 1.npy"]);
    let cases = [
        (whole(&|angle| if angle > 2.9 { f32::NAN } else { angle }), "radians", 1, "NaN"),
        (whole(&f32::to_degrees), "radians", 1, "absurd"),
        (whole(&|angle| angle), "turns", 1, "absurd"),
        (whole(&|angle| angle), "degrees", 1, "look like radians"),
        (whole(&|angle| angle / 6.0 + 0.5), "radians", 1, "look like turns"),
        (whole(&|angle| angle)[..300].to_vec(), "radians", 1, "ends before"),
        (npy(&[2, 4, 4, 2], angles().take(64)), "vectors", 1, "unit vectors"),
        (npy(&[3, 4, 8], angles()), "radians", 2, "shape [3, 4, 8]"),
        (npy(&[2, 9, 9], angles().cycle().take(162)), "radians", 2, "ambiguous: set `size` to 9 or 3"),
        (b"1,2,3\n4,5,6\n7,8,9\n".to_vec(), "radians", 2, "not a .npy file"),
    ];
    for (bytes, unit, code, words) in cases {
        project.write(PATH, bytes);
        project.xyexp(&format!("run e.yaml --set unit={unit}")).exits(code).says(&[words]);
    }
}
