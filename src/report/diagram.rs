//! A workflow as boxes and arrows, from top to bottom.

use super::text::percent;
use crate::model::{Flow, Task};
use maud::{Markup, html};

/// Larger flows are not drawn.
pub(super) const STEPS: usize = 150;
const BOX: (f64, f64) = (150.0, 40.0);
const GAP: (f64, f64) = (26.0, 30.0);

/// What is shown of a step.
pub(super) struct Label {
    pub name: String,
    pub detail: String,
    pub bottleneck: bool,
}

#[derive(Clone, Copy)]
enum Shape {
    Step(usize),
    Gateway(&'static str),
}

/// Places are in columns and rows, and a node's is its middle.
#[derive(Default)]
struct Drawing {
    nodes: Vec<(Shape, f64, f64)>,
    /// From, to, a label, and for an arrow that goes round, the column by which it does.
    arrows: Vec<(usize, usize, String, Option<f64>)>,
}

/// The depth of each task, and the columns that each depth takes.
fn layers(tasks: &[Task]) -> (Vec<usize>, Vec<f64>) {
    let (mut depths, mut widths) = (Vec::new(), Vec::new());
    for task in tasks {
        let depth = task.after.iter().map(|&before| depths[before] + 1).max().unwrap_or(0);
        widths.resize(widths.len().max(depth + 1), 0.0);
        widths[depth] += columns(&task.flow);
        depths.push(depth);
    }
    (depths, widths)
}

fn columns(flow: &Flow) -> f64 {
    let parts = flow.parts().into_iter().map(columns);
    match flow {
        Flow::Step(_) => 1.0,
        Flow::Sequence(_) => parts.fold(0.4, f64::max),
        Flow::And(_) | Flow::Xor(_) => parts.sum::<f64>().max(0.4),
        Flow::Loop { .. } => parts.sum::<f64>() + 0.4,
        Flow::Dag(tasks) => layers(tasks).1.into_iter().fold(0.4, f64::max),
    }
}

impl Drawing {
    fn node(&mut self, shape: Shape, x: f64, y: f64, from: &[usize], label: &str) -> usize {
        self.nodes.push((shape, x, y));
        self.arrows
            .extend(from.iter().map(|&from| (from, self.nodes.len() - 1, label.into(), None)));
        self.nodes.len() - 1
    }

    /// Draws `flow` about column `x` from row `y` on, entered `from` some nodes by an arrow with a `label`.
    /// Returns the nodes by which it is left, and the next free row.
    fn draw(
        &mut self,
        flow: &Flow,
        (x, y): (f64, f64),
        from: Vec<usize>,
        label: &str,
    ) -> (Vec<usize>, f64) {
        match flow {
            Flow::Step(step) => (vec![self.node(Shape::Step(*step), x, y, &from, label)], y + 1.0),
            Flow::Sequence(parts) if parts.is_empty() => {
                (vec![self.node(Shape::Gateway(""), x, y, &from, label)], y + 1.0)
            }
            Flow::Sequence(parts) => {
                (parts.iter().enumerate()).fold((from, y), |(from, y), (index, part)| {
                    self.draw(part, (x, y), from, if index == 0 { label } else { "" })
                })
            }
            Flow::And(_) | Flow::Xor(_) => {
                let shape = Shape::Gateway(if let Flow::And(_) = flow { "+" } else { "×" });
                let (split, mut left, mut ends, mut bottom) = (
                    self.node(shape, x, y - 0.15, &from, label),
                    x - columns(flow) / 2.0,
                    Vec::new(),
                    y + 0.8,
                );
                for (index, part) in flow.parts().into_iter().enumerate() {
                    let chance = if let Flow::Xor(branches) = flow {
                        percent(branches[index].0)
                    } else {
                        String::new()
                    };
                    let (own, end) = self.draw(
                        part,
                        (left + columns(part) / 2.0, y + 0.8),
                        vec![split],
                        &chance,
                    );
                    (left, bottom) = (left + columns(part), bottom.max(end));
                    ends.extend(own);
                }
                (vec![self.node(shape, x, bottom - 0.1, &ends, "")], bottom + 0.7)
            }
            Flow::Loop { body, repeat } => {
                let top = self.node(Shape::Gateway("×"), x, y - 0.15, &from, label);
                let (ends, bottom) = self.draw(body, (x, y + 0.65), vec![top], "");
                let end = self.node(Shape::Gateway("×"), x, bottom - 0.15, &ends, "");
                self.arrows.push((
                    end,
                    top,
                    format!("{} again", percent(*repeat)),
                    Some(x + columns(body) / 2.0 + 0.05),
                ));
                (vec![end], bottom + 0.65)
            }
            Flow::Dag(tasks) => {
                let ((depths, widths), mut ends, mut y) =
                    (layers(tasks), vec![Vec::new(); tasks.len()], y);
                for (depth, width) in widths.into_iter().enumerate() {
                    let (mut left, top) = (x - width / 2.0, y);
                    for (index, task) in
                        tasks.iter().enumerate().filter(|&(index, _)| depths[index] == depth)
                    {
                        let after = if depth == 0 {
                            from.clone()
                        } else {
                            task.after.iter().flat_map(|&before| ends[before].clone()).collect()
                        };
                        let bottom;
                        (ends[index], bottom) = self.draw(
                            &task.flow,
                            (left + columns(&task.flow) / 2.0, top),
                            after,
                            if depth == 0 { label } else { "" },
                        );
                        (left, y) = (left + columns(&task.flow), y.max(bottom + 0.2));
                    }
                }
                let last = ends
                    .into_iter()
                    .zip(Task::successors(tasks))
                    .filter(|(_, later)| later.is_empty());
                (if tasks.is_empty() { from } else { last.flat_map(|(ends, _)| ends).collect() }, y)
            }
        }
    }
}

pub(super) fn diagram(flow: &Flow, label: impl Fn(usize) -> Label) -> Markup {
    let (mut drawing, width) = (Drawing::default(), columns(flow) + 0.7);
    let start = drawing.node(Shape::Gateway(""), width / 2.0, 0.25, &[], "");
    let (ends, bottom) = drawing.draw(flow, (width / 2.0, 1.0), vec![start], "");
    drawing.node(Shape::Gateway(""), width / 2.0, bottom - 0.2, &ends, "");
    let pixel = |x: f64, y: f64| ((x * (BOX.0 + GAP.0)).round(), (y * (BOX.1 + GAP.1)).round());
    let place = |node: usize| {
        let (shape, x, y) = drawing.nodes[node];
        (
            pixel(x, y),
            match shape {
                Shape::Step(_) => BOX.1 / 2.0,
                Shape::Gateway("") => 4.0,
                Shape::Gateway(_) => 11.0,
            },
        )
    };
    let (size, short) = (pixel(width, bottom), |text: &str| {
        if text.chars().count() > 20 {
            text.chars().take(19).chain(['…']).collect()
        } else {
            text.to_owned()
        }
    });
    html! {
        svg.flow width=(size.0) height=(size.1) viewBox={ "0 0 " (size.0) " " (size.1) } role="img" aria-label="The workflow's steps" {
            @for (from, to, text, round) in &drawing.arrows {
                @let (((x1, y1), below), ((x2, y2), above)) = (place(*from), place(*to));
                @if let Some(side) = round.map(|x| pixel(x, 0.0).0) {
                    path d={ "M" (x1 + below) " " (y1) "H" (side) "V" (y2) "H" (x2 + above) "m6 -4l-6 4l6 4" } {}
                    text.small x=(side - 12.0) y=(y1 + 14.0) { (text) }
                } @else {
                    @let (start, end) = (y1 + below, y2 - above);
                    @let bend = end - (end - start).min(60.0) / 2.0;
                    path d={ "M" (x1) " " (start) "V" (2.0 * bend - end) "C" (x1) " " (bend) " " (x2) " " (bend) " " (x2) " " (end) "m-4 -6l4 6l4 -6" } {}
                    @if !text.is_empty() { text.small x=(x2 + if x2 < x1 { -22.0 } else { 22.0 }) y=(end - 5.0) { (text) } }
                }
            }
            @for (node, &(shape, ..)) in drawing.nodes.iter().enumerate() {
                @let ((x, y), radius) = place(node);
                @match shape {
                    Shape::Gateway(sign) => { circle cx=(x) cy=(y) r=(radius) {} text x=(x) y=(y + 4.0) { (sign) } }
                    Shape::Step(step) => {
                        @let own = label(step);
                        g.bottleneck[own.bottleneck] {
                            title { (own.name) }
                            rect x=(x - BOX.0 / 2.0) y=(y - radius) width=(BOX.0) height=(BOX.1) rx="6" {}
                            text x=(x) y=(y - 3.0) { (short(&own.name)) }
                            text.small x=(x) y=(y + 13.0) { (own.detail) }
                        }
                    }
                }
            }
        }
    }
}
