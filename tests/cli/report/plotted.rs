//! What the figures show is what the tables hold. Curves are read off the SVG as a person would, by its tick labels.

use itertools::Itertools;
use roxmltree::{Document, Node};
use xyexp::formats::{Cell, Table};

use crate::project::Project;

/// From places on the paper to values, by the first and the last label of an axis.
struct Ruler {
    ticks: Vec<[f64; 2]>,
    is_logarithmic: bool,
}

impl Ruler {
    fn place_of(&self, value: f64) -> f64 {
        let along = |value: f64| if self.is_logarithmic { value.ln() } else { value };
        let ([from, first], [to, last]) = (self.ticks[0], self.ticks[self.ticks.len() - 1]);
        from + (to - from) * (along(value) - along(first)) / (along(last) - along(first))
    }
}

pub struct Panel {
    pub words: String,
    across: Ruler,
    up: Ruler,
    /// Each line's colour and corners.
    lines: Vec<(String, Vec<[f64; 2]>)>,
}

/// The panels of a figure, whose axes are all logarithmic or none.
pub fn panels(svg: &str, is_logarithmic: bool) -> Vec<Panel> {
    let document = Document::parse(svg).unwrap();
    let is_panel = |node: &Node| node.children().any(|child| child.has_tag_name("svg"));
    document.root_element().children().filter(is_panel).map(|node| Panel::read(node, is_logarithmic)).collect()
}

impl Panel {
    fn read(panel: Node, is_logarithmic: bool) -> Self {
        let ruler = |anchor: &str, coordinate: &str, to_middle: f64| {
            let labels = panel.children().filter(|node| node.attribute("text-anchor") == Some(anchor));
            let tick = |label: Node| {
                let value = label.text()?.replace('−', "-").parse().ok()?;
                Some([label.attribute(coordinate)?.parse::<f64>().ok()? - to_middle, value])
            };
            Ruler { ticks: labels.filter_map(tick).collect(), is_logarithmic }
        };
        let line = |path: Node| {
            let corners = path.attribute("d")?.split(['M', ' ', ',']).filter_map(|number| number.parse().ok());
            Some((path.attribute("stroke")?.to_owned(), corners.tuples().map(|(x, y)| [x, y]).collect()))
        };
        let inside = panel.children().find(|node| node.has_tag_name("svg")).unwrap();
        Self {
            words: panel.children().filter_map(|node| node.text()).join(" "),
            across: ruler("middle", "x", 0.0),
            // A label stands on a line that is half the height of its digits below its tick.
            up: ruler("end", "y", 2.7),
            lines: inside.children().filter_map(line).collect(),
        }
    }

    /// The colour of the line that has a corner at each of these points, to a third of a point on paper.
    pub fn line_through(&self, points: &[[f64; 2]]) -> Option<&str> {
        assert!(!points.is_empty());
        let passes = |corners: &[[f64; 2]], &[x, y]: &[f64; 2]| {
            let (x, y) = (self.across.place_of(x), self.up.place_of(y));
            corners.iter().any(|corner| (corner[0] - x).abs() < 0.33 && (corner[1] - y).abs() < 0.33)
        };
        let line = self.lines.iter().find(|(_, corners)| points.iter().all(|point| passes(corners, point)));
        line.map(|(colour, _)| colour.as_str())
    }
}

pub fn points(table: &Table, x: &str, y: &str) -> Vec<[f64; 2]> {
    table.numbers(x).unwrap().into_iter().zip(table.numbers(y).unwrap()).map(|(x, y)| [x, y]).collect()
}

pub fn only(table: &Table, column: &str, wanted: &str) -> Table {
    table.filtered(column, |cell: &Cell| cell.to_string() == wanted).unwrap()
}

pub fn mean(table: &Table, column: &str) -> f64 {
    table.numbers(column).unwrap().iter().sum::<f64>() / table.rows.len() as f64
}

const BLACK: Option<&str> = Some("currentColor");

#[test]
fn plotted_points_are_the_tables_numbers() {
    let project = Project::new(
        "stages: {s: {kind: mcmc, size: 4, temperatures: [0.3, 0.8, 1.1, 2]}, report: {kind: report, inputs: {results: [s]}}}",
    );
    project.run("");
    let table = project.table("s", "observables.csv");
    let panels = panels(&project.read("results/e/figures/automatic/observables-s.svg"), false);
    let plotted = Table::read(&project.path("results/e/figures/automatic/observables-s.csv")).unwrap();
    let columns =
        [("energy", "energy"), ("magnetization", "magnetisation"), ("specific_heat", "heat"), ("binder", "Binder")];
    for (column, word) in columns {
        let (panel, mut stated) =
            (panels.iter().find(|panel| panel.words.contains(word)).unwrap(), points(&table, "temperature", column));
        assert!(panel.line_through(&stated).is_some(), "{column}");
        let rows = only(&plotted, "panel", column);
        assert_eq!(points(&rows, "temperature", "s"), stated);
        assert_eq!(rows.numbers("s error").unwrap(), table.numbers(&format!("{column}_error")).unwrap());
        stated[2][1] *= 1.02;
        assert!(panel.line_through(&stated).is_none(), "{column} is read too coarsely");
    }
}

#[test]
fn in_a_sweep_over_sizes_each_case_stands_against_its_own_references_and_gap() {
    let project = Project::new(
        "
sweep:
  size: [4, 8]
  gap: {low: {ends: [0.55, 0.7], seed: 1}, high: {ends: [1.2, 1.4], seed: 2}}
stages:
  data: {kind: mcmc, size: $size, temperatures: [0.5, 1, 1.5], samples: 64}
  truth: {kind: mcmc, size: $size, temperatures: [0.5, 1, 1.5], samples: 60}
  model: {kind: train, inputs: {data: data}, exclude: $gap.ends, seed: $gap.seed, steps: 5, batch: 4}
  generated: {kind: sample, inputs: {model: model}, temperatures: [0.5, 1, 1.5], samples: 60}
  scores: {kind: metrics, inputs: {samples: generated, reference: truth}}
  refined: {kind: refine, inputs: {samples: generated}, only: {gap: low}, sweeps: 3}
  report:
    kind: report
    inputs: {results: [scores, refined]}
    figures: [{name: together, panels: [{stage: scores, y: magnetization, where: {gap: low}}]}]",
    );
    project.run("");
    let figure = |name: &str| project.read(&format!("results/e/figures/{name}.svg"));
    let (together, mut colours) = (&panels(&figure("together"), false)[0], Vec::new());
    for size in ["4", "8"] {
        let (svg, metrics) =
            (figure(&format!("automatic/metrics-scores-size-{size}")), project.table("scores", "metrics.csv"));
        let (drawn, metrics) = (panels(&svg, false), only(&metrics, "size", size));
        for gap in ["low", "high"] {
            let rows = only(&metrics, "gap", gap);
            colours.push(drawn[0].line_through(&points(&rows, "temperature", "magnetization")).unwrap().to_owned());
            assert_eq!(drawn[0].line_through(&points(&rows, "temperature", "reference_magnetization")), BLACK);
            assert!(svg.contains(&format!(">left out of training ({gap})<")));
        }
        let low = only(&metrics, "gap", "low");
        assert!(drawn[4].line_through(&points(&low, "temperature", "ceiling_overlap_magnetization")).is_some());
        assert!(together.line_through(&points(&low, "temperature", "reference_magnetization")).is_some());
        assert!(figure("together").contains(&format!(">Monte Carlo (size = {size})<")));

        let bins = only(&only(&project.table("scores", "histograms.csv"), "size", size), "temperature", "1");
        let bins = only(&only(&bins, "observable", "energy"), "gap", "low");
        let left_corners = |share: &str| {
            let filled = points(&bins, "centre", share).into_iter().filter(|[_, share]| *share > 0.0);
            filled.map(|[centre, share]| [centre - 0.0125, share]).collect_vec()
        };
        let histogram = &panels(&figure(&format!("automatic/histograms-scores-size-{size}")), false)[4];
        assert_eq!(histogram.line_through(&left_corners("reference")), BLACK, "{}", histogram.words);
        assert_eq!(histogram.line_through(&left_corners("samples")), Some(colours[0].as_str()));

        let chains = only(&only(&project.table("refined", "relaxation.csv"), "size", size), "temperature", "1");
        let relaxation = &panels(&figure(&format!("automatic/relaxation-refined-low-size-{size}")), false)[1];
        assert_eq!(relaxation.line_through(&points(&only(&chains, "start", "hot"), "sweep", "energy")), BLACK);
        let own = relaxation.line_through(&points(&only(&chains, "start", "generated"), "sweep", "energy"));
        assert_eq!(own, Some(colours[0].as_str()), "a model has one colour throughout");
    }
    assert!(colours[0] != colours[1] && colours[..2] == colours[2..], "{colours:?}");
}

#[test]
fn every_case_is_drawn_or_explained_and_has_a_legend_of_its_own() {
    let long = "a label that goes on for much longer than any legend has room for, and differs only at its very end";
    let project = Project::new(&format!(
        "
sweep: {{n: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11], words: {{'{long} A': 1, '{long} B': 2}}}}
stages:
  truth: {{kind: mcmc, size: 4, temperatures: [0.5, 1.5], samples: 50}}
  cold: {{kind: mcmc, size: 4, temperatures: 0.5, samples: 51}}
  warm: {{kind: mcmc, size: 4, temperatures: 1.5, samples: 51}}
  cold_scores: {{kind: metrics, inputs: {{samples: cold, reference: truth}}}}
  warm_scores: {{kind: metrics, inputs: {{samples: warm, reference: truth}}}}
  many: {{kind: table, name: many, y: $n}}
  wordy: {{kind: table, name: wordy, y: $words}}
  unknown: {{kind: table, name: unknown, y: null}}
  report: {{kind: report, inputs: {{results: [cold_scores, warm_scores, many, wordy, unknown]}}}}"
    ));
    let script = r#"value() { sed -n "s/.*\"$1\": \"*\([a-z0-9]*\).*/\1/p" "$XYEXP_JOB" | sed s/null/nan/; }
        printf 'x,y\n1,%s\n2,%s\n' "$(value y)" "$(value y)" > "$(value name).csv""#;
    project.plugin("table", "params: {name: a, y: 0}", script);
    project.run("");
    let figure = |name: &str| project.read(&format!("results/e/figures/automatic/{name}.svg"));
    let histograms = panels(&figure("histograms-cold_scores-warm_scores"), false);
    assert!(histograms.len() == 4 && histograms.iter().all(|panel| panel.lines.len() == 2));
    assert!(histograms[0].words.contains("T = 0.5") && histograms[1].words.contains("T = 1.5"));

    let many = ["many-many", "many-many-2"].map(|name| panels(&figure(name), false).remove(0));
    let colour_of = |n: u8| {
        many.iter().enumerate().find_map(|(place, panel)| Some((place, panel.line_through(&[[1.0, n.into()]])?)))
    };
    assert!((1..=11).map(|n| colour_of(n).unwrap()).all_unique());

    assert!(figure("wordy-wordy").contains("end A<") && figure("wordy-wordy").contains("end B<"));
    assert!(project.read("results/e/report.html").contains("unknown has no curve of y: none of its values is known."));
    assert!(!project.path("results/e/figures/automatic/unknown-unknown.svg").exists());
}

#[test]
fn a_measured_x_is_averaged_like_y_and_the_curve_runs_along_the_temperature() {
    let project = Project::new(
        "
sweep: {seed: [0, 1, 2]}
params: {grid: [0.5, 1, 2, 20]}
stages:
  truth: {kind: mcmc, size: 4, temperatures: $grid, samples: 50}
  s: {kind: mcmc, size: 4, temperatures: $grid, samples: 200, seed: $seed}
  scores: {kind: metrics, inputs: {samples: s, reference: truth}}
  frozen: {kind: mcmc, system: ising, size: 4, temperatures: [0.1, 0.2, 3], samples: 50}
  clusters: {kind: own, seed: $seed}
  report:
    kind: report
    inputs: {results: [s, scores, frozen, clusters]}
    figures:
      - {name: both, panels: [{stage: scores, x: energy, y: magnetization}]}
      - {name: loop, panels: [{stage: s, x: specific_heat, y: energy}]}
      - {name: mean, panels: [{stage: s, x: energy, y: chi, mean_over: temperature}]}
      - {name: ties, panels: [{stage: frozen, x: energy, y: magnetization}]}
      - {name: apart, panels: [{stage: clusters, x: sites, y: count}]}",
    );
    let script = r#"seed=$(sed -n 's/.*"seed": \([0-9]\).*/\1/p' "$XYEXP_JOB" | head -n 1)
        printf 'sites,count\n1%s,5\n2%s,2\n' "$seed" "$seed" > clusters.csv"#;
    project.plugin("own", "params: {seed: 0}", script);
    project.run("");
    let drawn = |name: &str| panels(&project.read(&format!("results/e/figures/{name}.svg")), false).remove(0);
    let plotted = |name: &str| Table::read(&project.path(&format!("results/e/figures/{name}.csv"))).unwrap();
    let means = |table: &Table, columns: [&str; 2]| {
        ["0.5", "1", "2", "20"].map(|at| columns.map(|column| mean(&only(table, "temperature", at), column)))
    };
    let (scores, observables) = (project.table("scores", "metrics.csv"), project.table("s", "observables.csv"));
    assert!(drawn("both").line_through(&means(&scores, ["energy", "magnetization"])).is_some());
    assert_eq!(drawn("both").line_through(&means(&scores, ["reference_energy", "reference_magnetization"])), BLACK);

    // The specific heat rises and falls again, while the energy only rises.
    let turning = drawn("loop");
    assert!(turning.line_through(&means(&observables, ["specific_heat", "energy"])).is_some());
    assert!(turning.lines[0].1.is_sorted_by(|lower, higher| lower[1] > higher[1]));

    let [[x, y]] = points(&plotted("mean"), "energy", "s")[..] else { panic!("one point is wanted") };
    assert!((x - mean(&observables, "energy")).abs() < 1e-12 && (y - mean(&observables, "chi")).abs() < 1e-12);
    assert_eq!(points(&plotted("ties"), "energy", "frozen")[..2], [[-2.0, 1.0]; 2]);
    assert_eq!(plotted("apart").numbers("sites").unwrap(), [10.0, 11.0, 12.0, 20.0, 21.0, 22.0]);
    assert!(project.read("results/e/report.html").contains("The seeds of clusters share no value of sites"));
}
