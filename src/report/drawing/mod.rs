//! Charts as data, and their drawing as SVG and PNG. No font has to be installed.

#[cfg(feature = "charts")]
mod canvas;
#[cfg(feature = "charts")]
mod draw;
#[cfg(feature = "charts")]
mod png;
#[cfg(feature = "charts")]
mod scale;

use crate::stats::Interval;

/// How many series differ by colour alone.
const COLOURS: usize = 8;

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
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Style {
    /// Points with their intervals, joined by lines.
    Lines,
    /// Falling steps, from 1 before the first mark.
    Tails,
    /// Horizontal bars with their intervals and values.
    Bars,
    /// Horizontal bars that cover their intervals, with a label for each category.
    Spans(Vec<String>),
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
    /// The number of its colour.
    pub colour: usize,
    /// The number of its marker's shape.
    pub shape: usize,
    /// The number of its line's pattern; 0 is solid.
    pub pattern: usize,
}

impl Series {
    /// A series in the first colour.
    pub fn new(name: impl Into<String>, marks: Vec<Mark>) -> Series {
        Series { name: name.into(), marks, colour: 0, shape: 0, pattern: 0 }
    }

    /// With the look of series number `index`. Once the colours have run out, lines are dashed.
    pub fn numbered(self, index: usize) -> Series {
        Series { colour: index, shape: index, pattern: index / COLOURS, ..self }
    }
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

#[cfg(feature = "charts")]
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
