//! A wrong file or command line exits 2 before any job starts, with its line, cause and advice.

use crate::project::{FILE, Project, STUDY};

#[track_caller]
fn assert_refused(text: &str, line: usize, words: &[&str]) {
    let project = Project::new(text);
    project.xyexp("run e.yaml").exits(2).says(&[&format!("e.yaml:{line}:"), "help: "]).says(words);
    assert!(!project.path("cache").exists());
}

#[test]
fn each_mistake_is_named_with_its_line() {
    let cases: &[(&str, &str, usize, &[&str])] = &[
        ("steps: 10", "stpes: 10", 18, &["unknown key `stpes`", "did you mean `steps`?"]),
        ("sweep:", "swep:", 5, &["did you mean `sweep`?"]),
        ("kind: train", "kind: trian", 14, &["unknown kind `trian`", "`train`"]),
        ("    inputs: {data", "    input: {data", 15, &["did you mean `inputs`?"]),
        ("$gamma", "$gama", 17, &["unknown reference `$gama`", "`gamma`"]),
        ("$training.exclude", "$training.exlude", 16, &["no field `exlude`", "`exclude`"]),
        ("{data: data}", "{data: dta}", 15, &["unknown stage `dta`", "`data`"]),
        ("{data: data}", "{data: generated}", 15, &["`model`, `generated` form a cycle"]),
        ("from: 0.2", "from: 0", 11, &["T = 0 ", "positive"]),
        ("from: 0.8", "from: -1", 12, &["T = -1 ", "line 4 |"]),
        ("[0.75, 1.25]", "[0, 5]", 16, &["`exclude` leaves no temperature", "training=limited"]),
        ("[0.75, 1.25]", "[1.25, 0.75]", 16, &["low below high"]),
        ("{model: model}", "{model: data}", 19, &["needs a model", "gives configurations", "use `model`"]),
        ("samples: 64", "keep: false", 15, &["needs configurations", "keep: false"]),
        ("    gamma: $gamma\n", "", 6, &["no stage uses the axis `gamma`"]),
        ("steps: 10", "steps: 0", 18, &["at least 1"]),
        ("steps: 10", "steps: 2.5", 18, &["whole number"]),
        ("steps: 10", "model: c-vae", 18, &["`c-hg-vae`"]),
        ("steps: 10", "only: {training: [limted]}", 18, &["did you mean `limited`?"]),
        ("steps: 10", "resources: {memory: 4000}", 18, &["with its unit"]),
        ("size: 4", "size: 257", 11, &["at most 256", "line 3 |"]),
        ("truth: {kind: mcmc, size: $size", "truth: {kind: mcmc, size: 5", 20, &["the reference has size 5"]),
        ("size: $size, temperatures: $critical", "size: $size, temperatures: 1", 20, &["lacks the temperature 0.8"]),
        ("samples: generated", "samples: truth", 20, &["repeats the scored samples", "`seed`"]),
        ("{from: 0.2, to: 2, count: 4}, samples: 64", "$critical, samples: 50", 20, &["training data", "`seed`"]),
        ("    steps", "\tsteps", 18, &["tab"]),
        ("name: study", "name:\u{a0}study", 1, &["no-break space"]),
        ("name: study", "```yaml", 1, &["code fence"]),
        ("steps: 10", "gamma: 10", 18, &["duplicate key `gamma`"]),
        ("steps: 10", "lambda: 0,5", 18, &["decimal comma"]),
        ("from: 0.8", "from: 0,8", 4, &["decimal comma"]),
        ("[0, 0.1]", "[2, 0,1]", 6, &["decimal comma"]),
        ("[0, 0.1]", "[-2,5,\n    0,1]", 6, &["decimal comma"]),
        ("{exclude: [0.75, 1.25]}", "{note: '#1', exclude: [0,75, 1,25]}", 9, &["decimal comma"]),
        ("data: {kind: mcmc, size: $size", "data: {kind: mcmc, size: ${size}", 11, &["quoted"]),
        ("size: 4", "size: $size", 11, &["cycle"]),
        ("size: 4", "size: .nan", 3, &["finite"]),
    ];
    for &(right, wrong, line, words) in cases {
        assert!(STUDY.contains(right), "{right}");
        let text = STUDY.replace(right, wrong);
        // With these data the limited model has nothing to train on, which is another mistake.
        let text = if words.contains(&"training data") { text.replace("[0.75, 1.25]", "[0.9, 1.1]") } else { text };
        assert_refused(&text, line, words);
    }
    assert_refused("", 1, &["no `stages`"]);
}

#[test]
fn commas_outside_a_list_are_no_decimal_commas() {
    let project = Project::new("");
    let additions = [
        "description: \"see [1,2, 3]\"",
        "description: 'see [1,2, 3]'",
        "description: see [1,2, 3]",
        "description: see\n  [1,2, 3]",
        "description: |\n  [1,2, 3]\n  again: [1,2, 3]",
        "description: \"two\n  [1,2, 3] lines\"",
        "x-notes: ['[1,2, 3]', \"[4,5, 6]\"] # [1,2, 3]",
        "x-labels: {4: 0.5, 8: null}",
    ];
    for addition in additions {
        project.write(FILE, format!("{addition}\n{STUDY}"));
        project.xyexp("plan e.yaml").exits(0);
        let line = 6 + addition.lines().count();
        assert_refused(&format!("{addition}\n{}", STUDY.replace("[0, 0.1]", "[2, 0,1]")), line, &["decimal comma"]);
    }
}

#[test]
fn a_wrong_command_line_is_named() {
    let project = Project::new(STUDY);
    let cases: [(&str, &[&str]); 8] = [
        ("run e.yaml --set sise=4", &["did you mean `size`?"]),
        ("run e.yaml --set steps=4", &["model.steps"]),
        ("run e.yaml --set size=2", &["at least 3", "--set size=2"]),
        ("run e.yaml --set training=ful", &["did you mean `full`?"]),
        ("run e.yaml --sweep gamma", &["no `=`"]),
        ("run e.yaml modle", &["did you mean `model`?"]),
        ("run f.yaml", &["no file f.yaml", "`e.yaml`"]),
        ("run limited.yaml", &["xyexp init"]),
    ];
    for (line, words) in cases {
        project.xyexp(line).exits(2).says(words);
    }
    assert!(!project.path("cache").exists());
}

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let tenfold = |reference: &dyn Fn(usize) -> String, anchor: &dyn Fn(usize) -> String| -> String {
        (1..12)
            .map(|level| format!("  a{level}: {}[{}]\n", anchor(level), vec![reference(level - 1); 10].join(", ")))
            .collect()
    };
    let stage = "stages: {data: {kind: mcmc, size: 4, temperatures: $a11}}\n";
    let axes: String = (0..6)
        .map(|axis| {
            format!("  x{axis}: [{}]\n", (1..=40).map(|value| value.to_string()).collect::<Vec<_>>().join(", "))
        })
        .collect();
    let cases = [
        (format!("{STUDY}{}", "# padding\n".repeat(500_000)), "4 MiB"),
        (format!("params: {}", "[".repeat(1_000_000)), "limit of 64"),
        (format!("params: {}{}", "[".repeat(100), "]".repeat(100)), "limit of 64"),
        (
            format!(
                "params:\n  a0: &a0 1\n{}{stage}",
                tenfold(&|level| format!("*a{level}"), &|level| format!("&a{level} "))
            ),
            "limit",
        ),
        (format!("params:\n  a0: 1\n{}{stage}", tenfold(&|level| format!("$a{level}"), &|_| String::new())), "limit"),
        (
            format!(
                "sweep:\n{axes}stages: {{data: {{kind: mcmc, size: 4, temperatures: [$x0, $x1, $x2, $x3, $x4, $x5]}}}}"
            ),
            "100000 jobs",
        ),
        (STUDY.replace("count: 4", "count: 1e12"), "limit of 10000"),
        (STUDY.replace("size: 4", "size: 256").replace("samples: 64", "samples: 1e10"), "free space"),
    ];
    for (text, words) in cases {
        let project = Project::new(&text);
        let mut capped = project.program("sh");
        capped.args(["-c", "ulimit -d 2000000; exec \"$0\" run \"$1\"", env!("CARGO_BIN_EXE_xyexp"), FILE]);
        crate::project::Finished::of(capped.spawn().unwrap()).exits(2).says(&[words]);
    }
}

#[test]
fn a_sweep_with_too_many_temperatures_is_refused_before_it_fills_memory() {
    let sweep = |first: &str, others: &str| {
        let variants: String =
            (1..5000).map(|label| format!("    {label}: {{seed: {label}, count: {others}}}\n")).collect();
        Project::new(&format!(
            "sweep:\n  v:\n    0: {{seed: 0, count: {first}}}\n{variants}stages:\n  \
             data: {{kind: mcmc, size: 4, seed: $v.seed, temperatures: {{from: 1, to: 2, count: $v.count}}}}"
        ))
    };
    let plan = |project: &Project| {
        let mut capped = project.program("sh");
        capped.args(["-c", "ulimit -d 500000; exec \"$0\" graph \"$1\"", env!("CARGO_BIN_EXE_xyexp"), FILE]);
        crate::project::Finished::of(capped.spawn().unwrap())
    };
    plan(&sweep("2", "10000")).exits(2).says(&["limit of 10000000 values"]);
    // One long job says nothing of the others.
    plan(&sweep("10000", "2")).exits(0);
}
