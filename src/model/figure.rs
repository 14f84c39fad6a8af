//! What to chart.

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
}
