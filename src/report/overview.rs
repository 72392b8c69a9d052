//! The resolved experiment as the engine describes it, and its graph as a figure.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use itertools::Itertools;
use petgraph::algo::toposort;
use petgraph::graphmap::DiGraphMap;
use plotters::prelude::*;
use plotters::style::text_anchor::HPos;
use serde::{Deserialize, Serialize};

use super::chart::{fitted, lettering, svg};
use crate::figures::{Results, TableDescription};

#[derive(Serialize, Deserialize)]
pub struct Overview {
    pub name: String,
    description: String,
    overrides: Vec<String>,
    version: String,
    /// What each kind says of its results.
    #[serde(skip_serializing)]
    kinds: BTreeMap<String, Results>,
    pub stages: BTreeMap<String, StageOverview>,
}

#[derive(Serialize, Deserialize)]
pub struct StageOverview {
    kind: String,
    jobs: usize,
    axes: BTreeMap<String, Vec<String>>,
    /// The values that each parameter takes over the stage's jobs.
    params: BTreeMap<String, Vec<String>>,
    pub inputs: Vec<String>,
}

impl Overview {
    pub fn results_of(&self, stage: &str) -> &Results {
        &self.kinds[&self.stages[stage].kind]
    }

    /// The tables that any of the kinds describes, in the order of their sections.
    pub fn tables(&self) -> Vec<&TableDescription> {
        let all = self.kinds.values().flat_map(|results| &results.tables);
        all.sorted_by_key(|table| table.rank).unique_by(|table| &table.file).collect()
    }

    /// The stages in rows, each below all that it reads.
    fn layers(&self) -> Vec<Vec<&str>> {
        let mut graph = DiGraphMap::<&str, ()>::new();
        for (name, stage) in &self.stages {
            graph.add_node(name);
            graph.extend(stage.inputs.iter().map(|input| (input.as_str(), name.as_str())));
        }
        let order = toposort(&graph, None).unwrap_or_default();
        let mut depths = HashMap::new();
        for &name in &order {
            depths.insert(
                name,
                graph
                    .neighbors_directed(name, petgraph::Incoming)
                    .map(|input| depths[input] + 1)
                    .max()
                    .unwrap_or(0usize),
            );
        }
        // A stage sinks to just above its first reader, which keeps arrows from crossing boxes.
        for &name in order.iter().rev() {
            depths.extend(graph.neighbors(name).map(|reader| depths[reader] - 1).min().map(|depth| (name, depth)));
        }
        let mut layers = vec![Vec::new(); depths.values().max().map_or(0, |deepest| deepest + 1)];
        depths.into_iter().sorted().for_each(|(name, depth)| layers[depth].push(name));
        for depth in 1..layers.len() {
            let above = layers[depth - 1].clone();
            let pull = |name: &&str| {
                let places = above.iter().positions(|input| graph.contains_edge(input, name)).collect_vec();
                (1000 * places.iter().sum::<usize>())
                    .checked_div(places.len())
                    .unwrap_or(500 * above.len().saturating_sub(1))
            };
            layers[depth].sort_by_cached_key(pull);
        }
        layers
    }

    pub fn graph(&self) -> Result<String> {
        const BOX: (i32, i32) = (330, 104);
        const PITCH: (i32, i32) = (360, 200);
        let layers = self.layers();
        let width = PITCH.0 * layers.iter().map(Vec::len).max().unwrap_or(0).max(3) as i32;
        let mut centres = BTreeMap::new();
        for (depth, layer) in layers.iter().enumerate() {
            let across = |place: usize| width * (2 * place + 1) as i32 / (2 * layer.len()) as i32;
            centres.extend(
                layer
                    .iter()
                    .enumerate()
                    .map(|(place, &name)| (name, (across(place), 20 + BOX.1 / 2 + PITCH.1 * depth as i32))),
            );
        }
        svg((width as u32, (PITCH.1 * layers.len().saturating_sub(1) as i32 + BOX.1 + 40) as u32), |canvas| {
            let ink = RGBColor(90, 100, 115);
            for (name, &(x, y)) in &centres {
                for &(from_x, from_y) in
                    self.stages[*name].inputs.iter().filter_map(|input| centres.get(input.as_str()))
                {
                    let tip = (x + ((from_x - x) / 6).clamp(-BOX.0 / 3, BOX.0 / 3), y - BOX.1 / 2);
                    canvas.draw(&PathElement::new(
                        [(from_x, from_y + BOX.1 / 2), (tip.0, tip.1 - 26), tip],
                        ink.stroke_width(3),
                    ))?;
                    canvas.draw(&Polygon::new([tip, (tip.0 - 9, tip.1 - 18), (tip.0 + 9, tip.1 - 18)], ink))?;
                }
            }
            for (name, &(x, y)) in &centres {
                let (corners, stage) =
                    ([(x - BOX.0 / 2, y - BOX.1 / 2), (x + BOX.0 / 2, y + BOX.1 / 2)], &self.stages[*name]);
                canvas.draw(&Rectangle::new(corners, RGBColor(236, 242, 249).filled()))?;
                canvas.draw(&Rectangle::new(corners, ink.stroke_width(2)))?;
                canvas.draw_text(&fitted(name, 19), &lettering(38, HPos::Center), (x, y - 20))?;
                canvas.draw_text(
                    &format!("{} × {}", fitted(&stage.kind, 16), stage.jobs),
                    &lettering(32, HPos::Center).color(&ink),
                    (x, y + 24),
                )?;
            }
            Ok(())
        })
    }
}
