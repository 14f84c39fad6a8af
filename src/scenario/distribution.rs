//! Reads a distribution of time.

use super::field::{Field, Table};
use super::node::Value;
use crate::model::Distribution;

/// The standard normal's 99th percentile.
const Z99: f64 = 2.326_347_874_040_841;

/// A bare duration is a constant. A `trace` is refused: only a service's own `time` can be one.
pub(super) fn read(field: Field) -> Option<Distribution> {
    if !field.is_table() {
        return field.duration().map(Distribution::Constant);
    }
    let field = field.variant()?;
    Some(match field.key {
        "constant" => Distribution::Constant(field.duration()?),
        "cycle" => Distribution::Cycle(field.list(Field::duration)?.into()),
        "samples" => Distribution::Samples(field.list(Field::duration)?.into()),
        "uniform" => {
            let ends = match field.node.value {
                Value::List(_) => field.list(Field::seconds)?,
                _ => {
                    let table = field.table();
                    let [min, max] = ["min", "max"].map(|key| table.require(key)?.seconds());
                    vec![min?, max?]
                }
            };
            let [min, max] = ends[..] else { return field.refuse("needs a `min` and a `max`") };
            Distribution::Uniform { min, max }
        }
        "exponential" => {
            let given = field.table().one_of(&["mean", "rate"])?;
            let mean =
                if given.key == "mean" { given.seconds()? } else { 1.0 / given.positive()? };
            Distribution::Exponential { mean }
        }
        "lognormal" => lognormal(&field.table())?,
        "gamma" => shaped(field, |shape, scale| Distribution::Gamma { shape, scale })?,
        "weibull" => shaped(field, |shape, scale| Distribution::Weibull { shape, scale })?,
        "pareto" => shaped(field, |shape, scale| Distribution::Pareto { shape, scale })?,
        "mixture" => Distribution::Mixture(field.list(|part| {
            let table = part.table();
            table.require("p").and_then(Field::share).zip(table.require("time").and_then(read))
        })?),
        _ => {
            field.fail_at_key("a `trace` can only be the whole `time` of a service");
            return None;
        }
    })
}

fn lognormal(table: &Table) -> Option<Distribution> {
    let (centre, spread) =
        table.one_of(&["median", "mean"]).zip(table.one_of(&["sigma", "sd", "p99"]))?;
    let seconds = centre.seconds()?;
    let sigma = match (centre.key, spread.key) {
        (_, "sigma") => spread.number()?,
        ("mean", "sd") => (spread.seconds()? / seconds).powi(2).ln_1p().sqrt(),
        ("median", "p99") => match spread.seconds()? {
            p99 if p99 >= seconds => (p99 / seconds).ln() / Z99,
            _ => return spread.refuse("must be at least the `median`"),
        },
        _ => {
            spread
                .fail_at_key("give `sd` with `mean`, `p99` with `median`, or `sigma` with either");
            return None;
        }
    };
    let median =
        if centre.key == "mean" { seconds * (-sigma * sigma / 2.0).exp() } else { seconds };
    Some(Distribution::LogNormal { median, sigma })
}

/// A distribution with a `shape`, and a `scale` or the `mean` that it follows from.
fn shaped(field: Field, make: fn(f64, f64) -> Distribution) -> Option<Distribution> {
    let table = field.table();
    let (shape, size) =
        table.require("shape").and_then(Field::positive).zip(table.one_of(&["scale", "mean"]))?;
    let unit = if size.key == "mean" { make(shape, 1.0).mean() } else { 1.0 };
    if !unit.is_finite() {
        size.fail_at_key(format_args!(
            "a `{}` of this `shape` has no finite mean; give `scale`",
            field.key
        ));
        return None;
    }
    Some(make(shape, size.seconds()? / unit))
}
