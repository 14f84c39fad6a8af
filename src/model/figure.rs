//! What to chart, and what is claimed.

/// Which rows of the results are meant.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Selection {
    /// The metric.
    pub metric: String,
    /// A scope such as `pool:db`, or a kind of scope such as `pool`. Without it, the first kind that
    /// has the metric.
    pub scope: Option<String>,
    /// Columns, such as `policy` or a swept key, each with the values that it may have.
    pub only: Vec<(String, Vec<String>)>,
}

/// A chart of one metric against one column of the results. Whatever else varies makes its series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ChartSettings {
    /// The name of its files.
    pub name: String,
    /// Its title, in place of the scenario's.
    pub title: Option<String>,
    /// A swept key, `policy` or `scope`.
    pub x: String,
    /// The label of that axis, in place of its name.
    pub x_label: Option<String>,
    /// What is drawn.
    pub y: Selection,
    /// Whether the scale of `x` is logarithmic.
    pub log_x: bool,
    /// Whether the scale of the metric is logarithmic.
    pub log_y: bool,
    /// A remark under its title.
    pub note: Option<String>,
}

/// The work that a scenario reproduces, and what a reader must know about that.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    /// Its citation.
    pub citation: String,
    /// The share by which a figure may differ from a value that it gives.
    pub tolerance: Option<f64>,
    /// What was assumed or chosen, and why figures differ.
    pub caveats: Vec<String>,
}

/// A statement about results, such as a paper makes.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// The figure that it belongs to, if that is not the scenario as a whole.
    pub figure: Option<String>,
    /// The statement, in words.
    pub text: String,
    /// The figure that its source gives.
    pub paper: String,
    /// That figure as a number, if the test is whether ours is within the scenario's tolerance of it.
    pub value: Option<f64>,
    /// Whether an input was chosen to make it hold, so that it does not test the model.
    pub fitted: bool,
    /// How it is tested.
    pub test: Test,
}

/// The kinds of claim. A range includes its ends, which may be infinite.
#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    /// The quantity `of` is in the `range`.
    Near { of: Quantity, range: (f64, f64) },
    /// Each quantity of a group is below each of the next.
    Order(Vec<Vec<Quantity>>),
    /// The ratio `of` one quantity `to` another is in the `range`.
    Ratio { of: Quantity, to: Quantity, range: (f64, f64) },
    /// The mean `of` some rows is lowest where the swept key `along` is in the `range`.
    Minimum { of: Selection, along: String, range: (f64, f64) },
}

/// One number from some rows.
#[derive(Clone, Debug, PartialEq)]
pub struct Quantity {
    /// The rows.
    pub selection: Selection,
    /// How they are reduced.
    pub over: Reduce,
}

/// How several rows give one number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduce {
    /// Their mean.
    Mean,
    /// Their sum.
    Sum,
    /// The lowest.
    Lowest,
    /// The highest.
    Highest,
}
