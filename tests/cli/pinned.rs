//! Every file of every kind, on a tiny job. If one changes, old results in users' caches are stale: raise the kind's version.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::project::{Project, files_in, npy, read_npy, repository};

const PINS: &str = "tests/data/pins.json";

/// One stage for each kind, of the same name. `mcmc` runs its default pilot, and `bkt` fits real helicities.
const TINY: &str = "
sweep:
  model: [implicit-gan, c-gan, c-hg-vae, autoregressive]
  algorithm: [auto, metropolis, wolff]
  method: [metropolis, reweight]
  size: [8, 12, 16]
  system:
    xy: xy
    harmonics: {model: xy, harmonics: [0.3, 0.7]}
    ising: ising
    clock: {model: clock, states: 6}
    potts: {model: potts, states: 3}
stages:
  mcmc: {kind: mcmc, system: $system, size: 8, temperatures: [0.9, 1.3], samples: 64, algorithm: $algorithm}
  import: {kind: import, path: fixed.npy, temperatures: [0.5, 1], unit: radians}
  data: {kind: mcmc, size: 4, temperatures: [0.5, 1, 20], samples: 64}
  truth: {kind: mcmc, size: 4, temperatures: [0.5, 1], samples: 60}
  train: {kind: train, inputs: {data: data}, model: $model, steps: 2, batch: 4, gamma: 1, exclude: [0.7, 0.9]}
  # SOAP magnifies rounding, so its step is kept small.
  from_energy: {kind: train, model: autoregressive, system: $system, size: 4, temperatures: [1, 2], steps: 1, width: 4,
                learning_rate: 1e-5}
  eight: {kind: mcmc, size: 8, temperatures: [0.5, 1], samples: 64}
  paper: {kind: train, inputs: {data: eight}, networks: paper, steps: 2, batch: 4}
  sample: {kind: sample, inputs: {model: train}, temperatures: 1, samples: 4}
  refine: {kind: refine, inputs: {samples: import}, sweeps: 3}
  hot: {kind: sample, inputs: {model: train}, only: {model: autoregressive}, temperatures: 20, samples: 150}
  correct: {kind: correct, inputs: {samples: hot}, method: $method}
  observables: {kind: observables, inputs: {samples: truth}}
  metrics: {kind: metrics, inputs: {samples: refine, reference: truth}, zones: {cold: 0.5}}
  transition: {kind: transition, inputs: {model: train}, only: {model: implicit-gan}, temperatures: [0.5, 1], samples: 4}
  curves: {kind: mcmc, size: $size, temperatures: {from: 0.8, to: 1, count: 6}, samples: 4000, keep: false}
  bkt: {kind: bkt, inputs: {observables: curves}, gather: all}
  pick: {kind: pick, inputs: {candidates: validated, scores: validated}, gather: [model], best: validation_distance_energy}
  validated: {kind: train, inputs: {data: data, validation: truth}, only: {model: [c-gan, autoregressive]}, model: $model, steps: 2, batch: 4}
  cumulants: {kind: mcmc, system: ising, size: $size, temperatures: {from: 2.1, to: 2.4, count: 4}, samples: 4000, keep: false}
  crossing: {kind: crossing, inputs: {observables: cumulants}, gather: all}
  report:
    kind: report
    inputs: {results: [metrics, observables, bkt, crossing, refine, train, transition, correct]}
    tables: [{name: scores, stage: metrics, zones: [cold], columns: [overlap_energy, distance_energy]}]
    figures: [{name: binder, panels: [{stage: crossing, y: binder, log: y}]}]
";

/// Stages that run other code of `train`, and are pinned with it.
const MORE_TRAININGS: [&str; 2] = ["from_energy", "paper"];

/// The portable vector path rounds alike on every CPU, so its results are pinned closely.
const CLOSE: f64 = 1e-6;
/// Burn picks its own instructions, so all that follows a network may differ by rounding.
const AFTER_BURN: f64 = 0.01;

fn tolerance(kind: &str) -> f64 {
    if ["train", "sample", "correct", "transition", "pick", "report"].contains(&kind) { AFTER_BURN } else { CLOSE }
}

#[derive(Serialize, Deserialize)]
struct Pin {
    version: u32,
    files: BTreeMap<String, Digest>,
}

/// A file, split into its numbers and all the rest.
#[derive(Clone, Default)]
struct Content {
    words: String,
    numbers: Vec<f64>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Digest {
    /// The hash of all that is no number: names, shapes and markup.
    words: String,
    /// A sum in which every number counts by its place.
    numbers: f64,
}

impl Digest {
    fn matches(&self, other: &Self, tolerance: f64) -> bool {
        self.words == other.words && (self.numbers - other.numbers).abs() < tolerance
    }
}

impl Content {
    fn read(path: &Path) -> Self {
        match path.extension().unwrap().to_str().unwrap() {
            "npy" if path.ends_with("angles.npy") => {
                let (shape, angles) = read_npy::<f32>(path);
                // An angle near π may round to -π, so its cosine and sine stand for it.
                let numbers = angles.into_iter().flat_map(|angle| [angle.cos().into(), angle.sin().into()]).collect();
                Self { words: format!("{shape:?}"), numbers }
            }
            "npy" if path.ends_with("training-marks.npy") => {
                Self { words: format!("{:?}", read_npy::<u64>(path)), numbers: Vec::new() }
            }
            "npy" => {
                let (shape, numbers) = read_npy(path);
                Self { words: format!("{shape:?}"), numbers }
            }
            "safetensors" => Self::of_weights(&fs::read(path).unwrap()),
            "html" => Self::of_text(&without_timings(&fs::read_to_string(path).unwrap())),
            "pdf" => Self::of_pdf(&fs::read(path).unwrap()),
            "csv" | "json" | "svg" | "tex" | "txt" => Self::of_text(&fs::read_to_string(path).unwrap()),
            _ => panic!("{} is of a format that the pins cannot read yet", path.display()),
        }
    }

    fn of_weights(bytes: &[u8]) -> Self {
        let mut content = Self::default();
        let tensors = safetensors::SafeTensors::deserialize(bytes).unwrap().tensors();
        for (name, tensor) in tensors.into_iter().sorted_by(|a, b| a.0.cmp(&b.0)) {
            content.words += &format!("{name} {:?}", tensor.shape());
            let weights = tensor.data().as_chunks().0.iter().map(|&bytes| f64::from(f32::from_le_bytes(bytes)));
            content.numbers.extend(weights);
        }
        content
    }

    /// Only the page's size. Offsets change with every digit, and the SVG beside it pins the drawing.
    fn of_pdf(bytes: &[u8]) -> Self {
        Self::of_text(String::from_utf8_lossy(bytes).lines().find(|line| line.contains("/MediaBox")).unwrap())
    }

    fn of_text(text: &str) -> Self {
        let mut content = Self::default();
        let is_in_word = |letter: &char| letter.is_alphanumeric() || ".-_".contains(*letter);
        for (_, letters) in &text.chars().chunk_by(is_in_word) {
            let word: String = letters.collect();
            match word.parse::<f64>() {
                Ok(number) if number.is_finite() => content.numbers.push(number),
                _ => content.words += &word,
            }
        }
        content
    }

    fn digest(&self) -> Digest {
        let weighted = |(place, number): (usize, &f64)| number.asinh() * (1.0 + (place % 7) as f64);
        Digest {
            words: blake3::hash(self.words.as_bytes()).to_hex()[..16].to_owned(),
            numbers: self.numbers.iter().enumerate().map(weighted).sum(),
        }
    }
}

/// A report without what differs from run to run or release to release: its tables of core time, its jobs and the
/// version. What its links hold is pinned in the figures' own files.
fn without_timings(page: &str) -> String {
    let is_timing = |table: &str| table.split("</thead>").next().unwrap().contains(">core");
    let before_jobs = page.split("<h3>Jobs</h3>").next().unwrap();
    let parts = before_jobs.split("<div class=\"sheet\"").map(|part| match part.split_once("</table>") {
        Some((table, after)) if is_timing(table) => after,
        _ => part,
    });
    parts.collect::<String>().split("href=\"data:").map(|part| part.split_once('"').unwrap().1).collect()
}

/// A pin must notice a change of the file's words, and one of a tenth in its last number that is not zero.
fn assert_can_fail(file: &str, content: &Content, tolerance: f64) {
    let (mut reworded, mut renumbered) = (content.clone(), content.clone());
    reworded.words.push('x');
    assert!(!reworded.digest().matches(&content.digest(), tolerance), "{file}");
    if let Some(number) = renumbered.numbers.iter_mut().rfind(|number| number.abs() > 0.2) {
        *number *= 1.1;
        assert!(!renumbered.digest().matches(&content.digest(), tolerance), "{file}");
    }
}

fn pin(project: &Project, about: &xyexp::stage::About) -> Pin {
    let more = MORE_TRAININGS.iter().filter(|_| about.name == "train").map(|&stage| (stage, format!("{stage}/")));
    let mut files = BTreeMap::new();
    for (stage, prefix) in more.chain([(about.name.as_str(), String::new())]) {
        let folder = project.export(stage);
        for path in files_in(&folder) {
            let name = format!("{prefix}{}", path.strip_prefix(&folder).unwrap().display());
            let content = Content::read(&path);
            assert_can_fail(&name, &content, tolerance(&about.name));
            files.insert(name, content.digest());
        }
    }
    Pin { version: about.version, files }
}

#[test]
fn a_kind_whose_output_changes_has_a_new_version() {
    let project = Project::new(TINY).with("XYEXP_SIMD", "portable");
    project.write("fixed.npy", npy(&[2, 64, 4, 4], (0..2048).map(|place| (place * 731 % 2600) as f32 / 1e3 - 1.3)));
    project.run("--device cpu");
    let kinds = xyexp::stages::registry();
    let now: BTreeMap<String, Pin> =
        kinds.kinds().map(|kind| (kind.about().name.clone(), pin(&project, kind.about()))).collect();
    let pinned: BTreeMap<String, Pin> = serde_json::from_slice(&fs::read(repository().join(PINS)).unwrap()).unwrap();

    let (mut changes, mut is_outdated) = (Vec::new(), false);
    for (kind, now) in &now {
        let Some(pinned) = pinned.get(kind).filter(|pinned| pinned.version == now.version) else {
            is_outdated = true;
            continue;
        };
        for file in now.files.keys().chain(pinned.files.keys()).unique() {
            let (now, pinned) = (now.files.get(file), pinned.files.get(file));
            if !now.zip(pinned).is_some_and(|(now, pinned)| now.matches(pinned, tolerance(kind))) {
                changes.push(format!("{file} of `{kind}` was {pinned:?}, and is {now:?}"));
            }
        }
    }
    assert!(changes.is_empty(), "raise the version of each kind that changed:\n{}", changes.join("\n"));
    if is_outdated {
        crate::manual::assert_generated(PINS, &(serde_json::to_string_pretty(&now).unwrap() + "\n"));
    }
}
