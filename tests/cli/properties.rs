//! Seeded property tests.

use std::collections::HashSet;

use itertools::Itertools;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use crate::project::{FILE, Project, STUDY, files_in, repository};

/// A stage whose output is its parameter, less its last bit, and the outputs of its two inputs.
struct Node {
    name: String,
    value: u32,
    inputs: Option<[usize; 2]>,
}

const SCRIPT: &str = r#"
{ echo $(( $(sed -n 's/.*"value": //p' "$XYEXP_JOB") / 2 ))
  for side in left right; do
    sed -n "s/.*\"$side\": \"\(.*\)\".*/\1/p" "$XYEXP_JOB" | while read -r folder; do cat "$folder/out"; done; echo ";"
  done; } > out"#;

#[test]
fn random_edits_of_random_graphs_rerun_exactly_what_is_stale() {
    for seed in 0..4 {
        let (mut rng, project) = (Rng::seed_from_u64(seed), Project::new(""));
        project.plugin("source", "params: {value: 0}", SCRIPT);
        project.plugin("join", "params: {value: 0}\ninputs: {left: any, right: any}", SCRIPT);
        let wiring = |place: usize, rng: &mut Rng| {
            (place > 0 && rng.random_bool(0.8)).then(|| [0; 2].map(|_| rng.random_range(0..place)))
        };
        let mut nodes = (0..9)
            .map(|place| Node {
                name: format!("n{place}"),
                value: rng.random_range(0..4),
                inputs: wiring(place, &mut rng),
            })
            .collect_vec();
        let mut computed = HashSet::new();
        for edit in 0..12 {
            let line = |node: &Node| match node.inputs {
                Some([left, right]) => {
                    format!(
                        "  {}: {{kind: join, value: {}, inputs: {{left: {}, right: {}}}}}\n",
                        node.name, node.value, nodes[left].name, nodes[right].name
                    )
                }
                None => format!("  {}: {{kind: source, value: {}}}\n", node.name, node.value),
            };
            let mut lines = nodes.iter().map(line).collect_vec();
            lines.shuffle(&mut rng);
            project.write(FILE, format!("stages:\n{}", lines.concat()));

            // The model: a job is what it is handed, and runs if nobody has been handed that before.
            let (mut outputs, mut jobs) = (Vec::<String>::new(), Vec::new());
            for node in &nodes {
                let handed = node.inputs.map(|inputs| inputs.map(|input| outputs[input].clone()));
                outputs.push(format!("{}{handed:?}", node.value / 2));
                jobs.push((node.value, handed));
            }
            let stale = jobs.iter().filter(|job| !computed.contains(*job)).unique().sorted().collect_vec();
            let ran =
                project.run("").into_iter().map(|name| &jobs[nodes.iter().position(|node| node.name == name).unwrap()]);
            assert_eq!(ran.sorted().collect_vec(), stale, "seed {seed}, edit {edit}");
            computed.extend(jobs);

            let place = rng.random_range(0..nodes.len());
            match rng.random_range(0..4) {
                0 => nodes[place].name += "x",
                1 => nodes[place].inputs = wiring(place, &mut rng),
                _ => nodes[place].value = rng.random_range(0..4),
            }
        }
    }
}

fn mutate(bytes: &[u8], words: &[&str], rng: &mut Rng) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for _ in 0..rng.random_range(1..4) {
        let start = rng.random_range(0..bytes.len());
        let end = bytes.len().min(start + rng.random_range(0..6));
        let new =
            if rng.random_bool(0.2) { vec![rng.random()] } else { words.choose(rng).unwrap().as_bytes().to_vec() };
        bytes.splice(start..end, new);
    }
    bytes
}

#[test]
fn no_mutated_experiment_causes_a_panic() {
    let words = [
        "", "[", "]", "{", "}", ":", ": ", ",", "\n", "\t", "$", "${", "*a", "&a ", "<<: ", "null", "~", "-1", "0",
        "1e99", "'", "é", "!x ", "- ", "[]", "{}", ".", "---\n",
    ];
    let (mut rng, project, mut accepted) = (Rng::seed_from_u64(0), Project::new(""), 0);
    let shapes = [
        "null",
        "[]",
        "{}",
        "[[1]]",
        "{a: 1}",
        "-1",
        "0",
        "1e300",
        "true",
        "''",
        "$gamma",
        "$critical",
        "all",
        "[data, truth]",
        "{gamma: []}",
    ];
    let fields = [
        "kind",
        "inputs",
        "only",
        "gather",
        "resources",
        "temperatures",
        "exclude",
        "zones",
        "samples",
        "published",
        "inputs.data",
        "inputs.results",
    ];
    for round in 0..1000 {
        let mut line = "plan e.yaml".to_owned();
        if round % 2 == 0 {
            project.write(FILE, mutate(STUDY.as_bytes(), &words, &mut rng));
        } else {
            project.write(FILE, STUDY);
            let stage = ["data", "model", "scores", "report"].choose(&mut rng).unwrap();
            line += &format!(
                " --set \"{stage}.{}={}\"",
                fields.choose(&mut rng).unwrap(),
                shapes.choose(&mut rng).unwrap()
            );
        }
        let plan = project.xyexp(&line);
        assert!(
            [0, 2].contains(&plan.code),
            "{line} on {:?}: {}",
            std::fs::read(project.path(FILE)).map(String::from_utf8),
            plan.err
        );
        accepted += usize::from(plan.code == 0);
    }
    assert!(accepted > 10);
}

#[test]
fn no_mutated_array_causes_a_panic() {
    let words = ["", "0", "9", "99999999999", "-", "(", ")", ",", "'", "True", "<f2", "<i8", "|O", "[", " "];
    let (mut rng, project) = (
        Rng::seed_from_u64(0),
        Project::new(
            "params: {path: a, unit: b}\nstages: {s: {kind: import, path: $path, temperatures: [1.5, 0.5], unit: $unit}}",
        ),
    );
    for fixture in files_in(&repository().join("tests/data/numpy")) {
        let (name, bytes) = (fixture.file_name().unwrap().to_str().unwrap(), std::fs::read(&fixture).unwrap());
        for _ in 0..40 {
            // Most of what can go wrong is in the header, which keeps its length half of the time.
            let mut header = mutate(&bytes[..80], &words, &mut rng);
            header.resize(if rng.random() { 80 } else { header.len() }, b' ');
            project.write(name, [&header, &bytes[80..]].concat());
            let run =
                project.xyexp(&format!("run e.yaml --set path={name} --set unit={}", name.split('-').next().unwrap()));
            assert!(
                [0, 1, 2].contains(&run.code) && !run.err.contains("panicked"),
                "{:?}: {}",
                String::from_utf8_lossy(&header),
                run.err
            );
        }
    }
}
