//! A workflow as boxes and arrows, from top to bottom.

use crate::model::{Flow, Routes, Task};
use crate::report::text::percent;
use maud::{Markup, html};

/// Larger flows are not drawn.
pub(crate) const STEPS: usize = 150;
const BOX: (f64, f64) = (150.0, 40.0);
const GAP: (f64, f64) = (26.0, 30.0);

/// What is shown of a step.
pub(crate) struct Label {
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
        Flow::And(_) | Flow::Xor(_) | Flow::Any(_) => parts.sum::<f64>().max(0.4),
        Flow::Loop { .. } => parts.sum::<f64>() + 0.4,
        Flow::Dag(tasks) => layers(tasks).1.into_iter().fold(0.4, f64::max),
        Flow::Routes(routes) => parts.fold(0.4, f64::max) + 2.0 * LANE * lanes(routes).count as f64,
    }
}

/// The ways of `routes` that do not lead straight down run beside the states, in lanes of this width.
const LANE: f64 = 0.22;

/// A way from one state to another. The index after the last state stands for the end.
struct Way {
    from: usize,
    to: usize,
    chance: f64,
    /// Its lane, from 1; 0 if it leads straight down.
    lane: usize,
}

struct Lanes {
    ways: Vec<Way>,
    /// The most lanes on either side.
    count: usize,
}

/// Ways back run on the right, and ways on on the left. Short ones take the inner lanes.
fn lanes(routes: &Routes) -> Lanes {
    let end = routes.states().len();
    let mut ways = Vec::new();
    for (from, state) in routes.states().iter().enumerate() {
        for &(chance, to) in &state.next {
            ways.push(Way { from, to: to.unwrap_or(end), chance, lane: 0 });
        }
    }
    ways.sort_by_key(|way| way.from.abs_diff(way.to));
    // By side and by state, the outermost lane that passes it.
    let mut taken = [vec![0; end + 1], vec![0; end + 1]];
    for way in ways.iter_mut().filter(|way| way.to != way.from + 1) {
        let passed = way.from.min(way.to)..=way.from.max(way.to);
        let taken = &mut taken[usize::from(way.to <= way.from)][passed];
        way.lane = taken.iter().max().map_or(1, |outermost| outermost + 1);
        taken.fill(way.lane);
    }
    Lanes { count: ways.iter().map(|way| way.lane).max().unwrap_or(0), ways }
}

impl Drawing {
    fn node(&mut self, shape: Shape, x: f64, y: f64, from: &[usize], label: &str) -> usize {
        self.nodes.push((shape, x, y));
        self.arrows
            .extend(from.iter().map(|&from| (from, self.nodes.len() - 1, label.into(), None)));
        self.nodes.len() - 1
    }

    /// Draws the states one below the other, each between a point of entry and its choice of a way on.
    fn draw_routes(
        &mut self,
        routes: &Routes,
        (x, mut y): (f64, f64),
        from: Vec<usize>,
        label: &str,
    ) -> (Vec<usize>, f64) {
        let mut entries = Vec::new();
        let mut exits = Vec::new();
        for state in routes.states() {
            let entry = self.node(Shape::Gateway(""), x, y - 0.2, &[], "");
            let (ends, bottom) = self.draw(&state.flow, (x, y + 0.45), vec![entry], "");
            let sign = if state.next.len() > 1 { "×" } else { "" };
            entries.push(entry);
            exits.push(self.node(Shape::Gateway(sign), x, bottom - 0.25, &ends, ""));
            y = bottom + 0.5;
        }
        let end = self.node(Shape::Gateway(""), x, y - 0.2, &[], "");
        entries.push(end);
        for node in from {
            self.arrows.push((node, entries[0], label.into(), None));
        }
        let widest = routes.states().iter().map(|state| columns(&state.flow)).fold(0.4, f64::max);
        for way in lanes(routes).ways {
            let side = if way.to <= way.from { 1.0 } else { -1.0 };
            let column = x + side * (widest / 2.0 + LANE * (way.lane as f64 - 0.5));
            let text = if way.chance < 1.0 { percent(way.chance) } else { String::new() };
            self.arrows.push((
                exits[way.from],
                entries[way.to],
                text,
                (way.lane > 0).then_some(column),
            ));
        }
        (vec![end], y + 0.5)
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
            Flow::Routes(routes) => self.draw_routes(routes, (x, y), from, label),
            Flow::And(_) | Flow::Xor(_) | Flow::Any(_) => {
                let shape = Shape::Gateway(match flow {
                    Flow::And(_) => "+",
                    Flow::Any(_) => "o",
                    _ => "×",
                });
                let (split, mut left, mut ends, mut bottom) = (
                    self.node(shape, x, y - 0.15, &from, label),
                    x - columns(flow) / 2.0,
                    Vec::new(),
                    y + 0.8,
                );
                for (index, part) in flow.parts().into_iter().enumerate() {
                    let chance = if let Flow::Xor(branches) | Flow::Any(branches) = flow {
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

pub(crate) fn diagram(flow: &Flow, label: impl Fn(usize) -> Label) -> Markup {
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
                    @let out = (side - x1).signum();
                    @let head = if out > 0.0 { "m6 -4l-6 4l6 4" } else { "m-6 -4l6 4l-6 4" };
                    path d={ "M" (x1 + out * below) " " (y1) "H" (side) "V" (y2) "H" (x2 + out * above) (head) } {}
                    text.small x=(side - out * 16.0) y=(y1 + if y2 < y1 { 14.0 } else { -5.0 }) { (text) }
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
