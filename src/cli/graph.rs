//! `xyexp graph`.

use anyhow::Result;
use itertools::Itertools;
use petgraph::dot::Dot;
use petgraph::visit::EdgeRef;

use super::print;
use super::target::Target;
use crate::experiment::StageSpec;
use crate::stage::Registry;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Language {
    Dot,
    Mermaid,
}

/// Print the graph of stages as DOT or Mermaid
#[derive(clap::Args)]
#[command(after_help = "Example:\n  xyexp graph limited.yaml | dot -Tsvg > graph.svg")]
pub struct Graph {
    #[command(flatten)]
    target: Target,
    #[arg(long, value_enum, default_value = "dot")]
    format: Language,
}

fn caption(stage: &StageSpec) -> String {
    let spread = if stage.axes.is_empty() {
        String::new()
    } else {
        format!(", {} jobs over {}", stage.jobs.len(), stage.axes.join(", "))
    };
    format!("{} ({}{spread})", stage.name, stage.kind.about().name)
}

/// Text inside Mermaid's quotes, with all that it could read as markup written as an entity.
fn mermaid_text(text: &str) -> String {
    let plain = |letter: char| letter.is_alphanumeric() || " ,.()-_".contains(letter);
    text.chars().map(|letter| if plain(letter) { letter.to_string() } else { format!("#{};", letter as u32) }).collect()
}

impl Graph {
    pub fn run(self, kinds: Registry) -> Result<()> {
        let experiment = self.target.experiment.load(kinds)?;
        let graph = experiment.graph.map(|_, &stage| caption(&experiment.stages[stage]), |_, input| input);
        match self.format {
            Language::Dot => print(Dot::new(&graph).to_string()),
            Language::Mermaid => {
                let nodes = graph
                    .node_indices()
                    .map(|node| format!("    s{}[\"{}\"]\n", node.index(), mermaid_text(&graph[node])));
                let edges = graph.edge_references().map(|edge| {
                    format!(
                        "    s{} -->|\"{}\"| s{}\n",
                        edge.source().index(),
                        mermaid_text(edge.weight()),
                        edge.target().index()
                    )
                });
                print(format!("flowchart LR\n{}", nodes.chain(edges).join("")))
            }
        }
    }
}
