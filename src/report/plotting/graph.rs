//! The stages as boxes and arrows, placed by `layout-rs`.

use layout::adt::dag::NodeHandle;
use layout::core::base::Orientation;
use layout::core::geometry::Point;
use layout::core::style::StyleAttr;
use layout::std_shapes::shapes::{Arrow, Element, ShapeKind};
use layout::topo::layout::VisualGraph;
use layout::topo::placer::Placer;

use super::figure::{Figure, Layout};
use crate::report::drawing::{Anchor, At, Ink, LINE, POINTS_PER_MILLIMETRE, Pen, Rectangle, Scene, Shape, at, font};

/// The layout takes much more than linear time, and nobody could read a larger graph.
pub const MOST_STAGES: usize = 40;
pub const MOST_ARROWS: usize = 100;

/// The crate spaces its boxes for letters larger than ours by this factor.
const ZOOM: f64 = 2.4;

pub struct Node {
    pub name: String,
    pub detail: String,
    /// The places of the nodes that it reads.
    pub inputs: Vec<usize>,
}

pub fn figure(nodes: &[Node]) -> Option<Figure> {
    let arrows: usize = nodes.iter().map(|node| node.inputs.len()).sum();
    if !(1..=MOST_STAGES).contains(&nodes.len()) || arrows > MOST_ARROWS {
        return None;
    }
    let words = |node: &Node| [&node.name, &node.detail].map(|words| font::wrapped(words, 100.0)).concat();
    let lines: Vec<_> = nodes.iter().map(words).collect();
    let graph = placed(nodes, &lines);
    let mut scene = Scene::default();
    for handle in graph.iter_nodes() {
        let own = area(&graph, handle);
        scene.width = scene.width.max(own.right + 12.0);
        scene.height = scene.height.max(own.bottom + 6.0);
        match lines.get(handle.get_index()) {
            Some(lines) => scene.shapes.extend(labelled_box(own, lines)),
            None => scene.shapes.push(Shape::line(vec![at(own.left, own.top), at(own.left, own.bottom)], pen())),
        }
        scene.shapes.extend(
            graph.succ(handle).iter().flat_map(|&next| link(own, area(&graph, next), !graph.is_connector(next))),
        );
    }
    let layout = Layout { millimetres: scene.width / POINTS_PER_MILLIMETRE, columns: 1 };
    Some(Figure::of_scenes(vec![(scene, "The stages, with an arrow from each input".to_owned())], layout))
}

/// The nodes in their order, and then a connector wherever an arrow passes a row of boxes.
///
/// The crate's own `do_it` would also draw the arrows, and panics at some.
fn placed(nodes: &[Node], lines: &[Vec<String>]) -> VisualGraph {
    let (mut graph, mut handles) = (VisualGraph::new(Orientation::TopToBottom), Vec::new());
    for lines in lines {
        let width = lines.iter().map(|line| font::width(line)).fold(0.0, f64::max) + 12.0;
        let size = Point::new(width, LINE * lines.len() as f64 + 6.0).scale(ZOOM);
        let shape = ShapeKind::new_box("");
        handles.push(graph.add_node(Element::create(shape, StyleAttr::simple(), Orientation::LeftToRight, size)));
    }
    for (node, &handle) in nodes.iter().zip(&handles) {
        node.inputs.iter().for_each(|&input| graph.add_edge(Arrow::simple(""), handles[input], handle));
    }
    graph.to_valid_dag();
    graph.split_long_edges(false);
    Placer::new(&mut graph).layout(false);
    graph
}

/// A box's place. A connector is as high as a box of two lines, and has no width.
fn area(graph: &VisualGraph, node: NodeHandle) -> Rectangle {
    let (centre, size) = (graph.pos(node).center().scale(1.0 / ZOOM), graph.pos(node).size(false).scale(0.5 / ZOOM));
    let half = if graph.is_connector(node) { Point::new(0.0, LINE + 3.0) } else { size };
    Rectangle { left: centre.x - half.x, top: centre.y - half.y, right: centre.x + half.x, bottom: centre.y + half.y }
}

fn pen() -> Pen {
    Pen::solid(Ink::Plain, 0.5)
}

fn labelled_box(area: Rectangle, lines: &[String]) -> Vec<Shape> {
    let first = at(area.centre().x, area.centre().y - LINE * (lines.len() as f64 - 1.0) / 2.0);
    let outline = [Shape::area(area.outline(), Ink::Colour([0, 114, 178]), 0.12), Shape::line(area.outline(), pen())];
    outline.into_iter().chain(Shape::paragraph(lines, first, Anchor::Middle)).collect()
}

/// An S from the bottom of one box to the top of the next. Each end leans towards the other, so that they fan out.
fn link(from: Rectangle, to: Rectangle, has_head: bool) -> Vec<Shape> {
    const HEAD: f64 = 4.5;
    let towards = |own: Rectangle, other: Rectangle| {
        own.centre().x + ((other.centre().x - own.centre().x) / 6.0).clamp(-own.width() / 3.0, own.width() / 3.0)
    };
    let (start, tip) = (at(towards(from, to), from.bottom), at(towards(to, from), to.top));
    let end = at(tip.x, if has_head { tip.y - HEAD } else { tip.y });
    let along = |step: u8| -> At {
        let share = f64::from(step) / 12.0;
        let eased = share * share * (3.0 - 2.0 * share);
        at(start.x + (end.x - start.x) * eased, start.y + (end.y - start.y) * (2.0 * share - eased))
    };
    let mut shapes = vec![Shape::line((0..=12).map(along).collect(), pen())];
    shapes.extend(
        has_head.then(|| Shape::area(vec![tip, at(tip.x - 1.8, end.y), at(tip.x + 1.8, end.y)], Ink::Plain, 1.0)),
    );
    shapes
}
