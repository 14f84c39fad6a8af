//! Charts as data, and their drawing as SVG and PNG. No font has to be installed.

mod canvas;
mod draw;
mod png;
mod scale;

use crate::stats::Interval;

/// A chart, ready to be drawn.
#[derive(Clone, Debug)]
pub struct Chart {
    /// Its heading.
    pub title: String,
    /// Short remarks under the heading.
    pub notes: Vec<String>,
    /// How marks are drawn.
    pub style: Style,
    /// The axis of the marks' `x`.
    pub x: Axis,
    /// The axis of the marks' `y`.
    pub y: Axis,
    /// For bars, the names that a mark's `x` is an index into.
    pub categories: Vec<String>,
    /// The data.
    pub series: Vec<Series>,
    /// Lines of reference.
    pub guides: Vec<Guide>,
}

/// How marks are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// Points with their intervals, joined by lines.
    Lines,
    /// Falling steps, from 1 before the first mark.
    Tails,
    /// Horizontal bars with their intervals and values.
    Bars,
}

/// One axis.
#[derive(Clone, Debug)]
pub struct Axis {
    /// What it measures.
    pub label: String,
    /// In what.
    pub unit: Unit,
    /// Whether its scale is logarithmic.
    pub log: bool,
}

/// What the numbers on an axis are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Plain numbers.
    Plain,
    /// Seconds, shown in the unit that suits them.
    Seconds,
    /// Shares of 1, shown in percent.
    Share,
}

/// Marks that belong together.
#[derive(Clone, Debug)]
pub struct Series {
    /// Its name in the legend.
    pub name: String,
    /// Its marks, by rising `x`.
    pub marks: Vec<Mark>,
}

/// One figure.
#[derive(Clone, Copy, Debug)]
pub struct Mark {
    /// Where.
    pub x: f64,
    /// How much.
    pub y: f64,
    /// The interval of `y`.
    pub interval: Option<Interval>,
}

/// A dashed line, such as a deadline or a target.
#[derive(Clone, Debug)]
pub struct Guide {
    /// Whether it marks a value of `x` rather than of `y`.
    pub on_x: bool,
    /// That value.
    pub value: f64,
    /// What it is.
    pub label: String,
}

impl Chart {
    /// The chart as an SVG document.
    pub fn svg(&self) -> String {
        draw::svg(self)
    }

    /// The names and contents of its two files, `name.svg` and `name.png`.
    pub fn files(&self, name: &str) -> [(String, Vec<u8>); 2] {
        let svg = self.svg();
        let png = png::render(&svg);
        [(format!("{name}.svg"), svg.into_bytes()), (format!("{name}.png"), png)]
    }
}
