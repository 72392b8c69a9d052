//! `import`, on files that NumPy wrote (see tests/python/write_fixtures.py).

mod states;
mod temperatures;
mod text;

use std::f32::consts::PI;

use crate::project::{Finished, Project, files_in, npy, read_npy, repository, signal, wait_until};

const IMPORT: &str =
    "params: {unit: radians}\nstages: {s: {kind: import, path: données 1.npy, temperatures: [1.5, 0.5], unit: $unit}}";
const PATH: &str = "données 1.npy";

fn angles() -> impl Iterator<Item = f32> + Clone {
    (0..96).map(|place| (f64::from(place) * 0.37 % 6.0 - 3.0) as f32)
}

/// The shape and the angles that the stage `s` stores, given these further arguments.
#[track_caller]
fn imported(project: &Project, arguments: &str) -> (Vec<u64>, Vec<f32>) {
    project.run(arguments);
    read_npy(&project.export(&format!("s {arguments}")).join("angles.npy"))
}

#[test]
fn every_layout_gives_the_same_angles() {
    let fixtures = files_in(&repository().join("tests/data/numpy"));
    assert_eq!(fixtures.len(), 20);
    for fixture in fixtures {
        let name = fixture.file_name().unwrap().to_str().unwrap();
        let project = Project::new(
            &IMPORT.replace(PATH, name).replace("radians}", &format!("{}}}", name.split('-').next().unwrap())),
        );
        project.write(name, std::fs::read(&fixture).unwrap());
        project.run("");
        let folder = project.export("s");
        let (shape, imported) = read_npy::<f32>(&folder.join("angles.npy"));
        assert_eq!(shape, [2, 3, 4, 4], "{name}");
        if name.starts_with("spins") {
            assert!(imported.iter().copied().eq(angles().map(|angle| if angle > 0.0 { 0.0 } else { PI })), "{name}");
        } else {
            let tolerance = if name.contains("half") { 1e-3 } else { 1e-6 };
            let is_close = |(ours, right): (&f32, f32)| ((ours - right) / 2.0).sin().abs() < tolerance;
            assert!(imported.iter().zip(angles()).all(is_close), "{name}");
        }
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
        (npy(&[1, 6, 4, 4], angles()), "radians", 2, "for 2 temperatures"),
        (whole(&|angle| angle), "spins", 1, "it holds -3, but `unit: spins` means +1 and -1"),
        (whole(&|angle| f32::from(angle > 0.0)), "spins", 1, "2 * array - 1"),
        (whole(&|angle| f32::from(angle > 0.0)), "turns", 1, "2 * array - 1"),
    ];
    for (bytes, unit, code, words) in cases {
        project.write(PATH, bytes);
        project.xyexp(&format!("run e.yaml --set unit={unit}")).exits(code).says(&[words]);
    }
}

#[test]
fn a_single_lattice_is_one_sample_and_is_never_cut_into_smaller_ones() {
    let project = Project::new(&IMPORT.replace("[1.5, 0.5]", "1"));
    for shape in [&[8, 8][..], &[64], &[8, 8, 1], &[1, 8, 8, 1], &[1, 1, 1, 8, 8]] {
        project.write(PATH, npy(shape, angles().take(64)));
        assert_eq!(imported(&project, ""), (vec![1, 1, 8, 8], angles().take(64).collect()), "{shape:?}");
    }
    project.write(PATH, npy(&[16, 16], angles().cycle().take(256)));
    project.xyexp("run e.yaml").exits(2).says(&["set `size` to 16 or 4"]);
    assert_eq!(imported(&project, "--set s.size=16").0, [1, 1, 16, 16]);
    assert_eq!(imported(&project, "--set s.size=4").0, [1, 16, 4, 4]);
}

#[test]
fn spins_in_another_unit_are_refused_with_the_right_one() {
    let project = Project::new(IMPORT);
    for fixture in ["spins-float.npy", "spins-int8.npy"] {
        project.write(PATH, std::fs::read(repository().join("tests/data/numpy").join(fixture)).unwrap());
        for unit in ["radians", "turns", "degrees"] {
            project.xyexp(&format!("run e.yaml --set unit={unit}")).exits(1).says(&["`unit: spins`"]);
        }
        project.xyexp("run e.yaml --set unit=vectors").exits(2).says(&["`spins`"]);
    }
    project.write(PATH, npy(&[2, 4, 4, 2], angles().take(64).map(f32::signum)));
    project.xyexp("run e.yaml --set unit=vectors").exits(1).says(&["`unit: spins`"]);
}

/// A zip archive of these files.
fn zip(files: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut writer = npyz::zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, bytes) in files {
        writer.start_file(*name, Default::default()).unwrap();
        std::io::Write::write_all(&mut writer, bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn formats_are_told_by_content_and_foreign_ones_get_their_line_of_python() {
    let project = Project::new(IMPORT);
    let array = npy(&[6, 4, 4], angles());
    project.write(PATH, zip(&[("spins.npy", array.clone())]));
    project.write("plain.npz", &array);
    for arguments in ["", "--set s.path=plain.npz"] {
        assert_eq!(imported(&project, arguments).1, angles().collect::<Vec<_>>());
    }
    let cases = [
        (b"\x80\x04\x95\x9a\0\0\0\0\0\0\0\x8c\x16numpy".to_vec(), "a Python pickle", "pickle.load(open("),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19".to_vec(), "PyTorch", "torch.load("),
        (zip(&[("spins/data.pkl", vec![0x80, 2]), ("spins/data/0", vec![0; 64])]), "PyTorch", "torch.load("),
        (b"\x89HDF\r\n\x1a\n\0\0\0\0".to_vec(), "HDF5", "h5py.File("),
        (b"MATLAB 5.0 MAT-file, Platform: GLNXA64".to_vec(), "MATLAB", "scipy.io.loadmat("),
        (b"MATLAB 7.3 MAT-file, Platform: GLNXA64".to_vec(), "MATLAB 7.3", "h5py.File("),
        (zip(&[("xl/workbook.xml", Vec::new())]), "a spreadsheet", "pandas.read_excel("),
        (array[128..].to_vec(), "binary data", "numpy.fromfile("),
    ];
    for (bytes, name, call) in cases {
        project.write(PATH, bytes);
        let saves = "numpy.save(\"données 1.converted.npy\", ";
        project.xyexp("run e.yaml").exits(2).says(&[name, saves, &format!("{call}\"données 1.npy\"")]);
    }
}

#[test]
fn ctrl_c_stops_an_import_that_is_still_spooling_fortran_order() {
    // The file is cut short, so an import that spools on to the end fails for that reason instead.
    let project = Project::new(IMPORT);
    let header = "{'descr': '<f4', 'fortran_order': True, 'shape': (2, 2049, 256, 256), }";
    project.write(PATH, [&b"\x93NUMPY\x01\0\x76\0"[..], format!("{header:117}\n").as_bytes()].concat());
    std::fs::File::options().write(true).open(project.path(PATH)).unwrap().set_len(1 << 30).unwrap();
    let run = project.start("run e.yaml");
    let log = || -> String { files_in(&project.path("cache/logs")).iter().flat_map(std::fs::read_to_string).collect() };
    wait_until("the import runs", || log().contains("import"));
    signal(&run, rustix::process::Signal::INT);
    Finished::of(run).exits(130);
    assert!(log().contains("interrupted") && !log().contains("ends before"), "{}", log());
}
