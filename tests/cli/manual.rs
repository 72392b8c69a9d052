//! The manual says what the program does.

use crate::project::{Project, repository};

/// Holds a generated file to `content`. With `XYEXP_BLESS` set, it writes the file instead.
#[track_caller]
pub fn assert_generated(path: &str, content: &str) {
    let path = repository().join(path);
    if std::env::var_os("XYEXP_BLESS").is_some() {
        std::fs::write(&path, content).unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap_or_default();
    assert!(stored == content, "{} is outdated: run the tests with XYEXP_BLESS=1", path.display());
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().to_owned()).collect()
}

#[test]
fn the_page_of_kinds_and_the_schema_come_from_the_code() {
    let project = Project::new("");
    let heading = "# Stage kinds\n\nThis page is the output of `xyexp kinds --markdown`. [physics.md](physics.md) has the definitions and methods.\n\n";
    assert_generated("docs/kinds.md", &format!("{heading}{}", project.xyexp("kinds --markdown").exits(0).out));
    assert_generated("experiments/schema.json", &project.xyexp("schema").exits(0).out);
}

#[test]
fn the_tutorials_commands_work() {
    let project = Project::new("");
    let binaries = std::path::Path::new(env!("CARGO_BIN_EXE_xyexp")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let script = blocks("docs/tutorial.md", "sh").concat();
    let shell = project.program("sh").env("PATH", path).args(["-ec", &script]).spawn().unwrap();
    let printed = crate::project::Finished::of(shell).exits(0).out;
    for line in [
        "model[lambda=10,gamma=1,training=full]: gamma 10 -> 1",
        "scores[lambda=10,gamma=1,training=full]: waits for generated",
    ] {
        assert!(printed.contains(line), "{printed}");
    }
    assert!(project.path("study/samples/lambda=10,gamma=0,training=limited/angles.npy").exists());
    assert!(project.read("study/results/quick/report.html").len() < 1_500_000);
    let tables = project.xyexp("run study/experiments/quick.yaml").exits(0).out;
    assert!(tables.lines().count() <= 25 && tables.lines().all(|line| line.chars().count() <= 100), "{tables}");
}

#[test]
fn the_manuals_tables_and_figures_are_made() {
    let project = Project::new(&blocks("docs/report.md", "yaml")[0]);
    project.run("--sweep size=3,4 --set model.steps=2 --set data.samples=64");
    for name in ["tables/quality.tex", "figures/scaling.pdf", "figures/energy.svg"] {
        assert!(project.path(&format!("results/e/{name}")).exists(), "{name}");
    }
}

#[test]
fn the_manuals_experiment_and_site_file_are_valid() {
    let project = Project::new(&blocks("docs/experiments.md", "yaml")[0]);
    project.write("slurm.yaml", &blocks("docs/cluster.md", "yaml")[0]);
    assert!(project.xyexp("plan e.yaml").exits(0).out.ends_with("15 stale\n"));
    assert!(
        project.xyexp("run e.yaml --executor slurm --dry-run --device cuda").exits(0).out.contains("--partition=gpu")
    );
}
