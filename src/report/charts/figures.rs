//! From results to charts.

use super::claimed;
use crate::model::{ChartSettings, Claim, Selection};
use crate::report::Report;
use crate::report::drawing::{Axis, Chart, Guide, Mark, Series, Style, Unit};
use crate::report::text::file_name;
use crate::study::{self, Frame, Quantity, Record, Scope};
use indexmap::{IndexMap, IndexSet};

/// More than these cannot be told apart.
const SERIES: usize = 16;
const CATEGORIES: usize = 40;
/// Workflows beyond these get no charts of their own.
const WORKFLOWS: usize = 6;

/// A metric's name in words, and its unit.
fn describe(metric: &str) -> (String, Unit) {
    let (title, quantity) = study::describe(metric).unwrap_or((metric.into(), Quantity::Number));
    let unit = match quantity {
        Quantity::Share => Unit::Share,
        Quantity::Seconds | Quantity::TotalSeconds => Unit::Seconds,
        Quantity::Number | Quantity::Count => Unit::Plain,
    };
    (title, unit)
}

/// Draws a metric against a column: lines if that column holds numbers, else bars.
///
/// # Errors
/// A message that names what is not in the results, or what makes too many series.
pub fn chart_of(frame: &Frame, settings: &ChartSettings, title: &str) -> Result<Chart, String> {
    chart_with_claims(frame, settings, title, &[])
}

/// The same, with the values that `claims` give beside ours.
pub(crate) fn chart_with_claims(
    frame: &Frame,
    settings: &ChartSettings,
    title: &str,
    claims: &[Claim],
) -> Result<Chart, String> {
    let (x, records, columns) =
        (frame.column(&settings.x)?, frame.select(&settings.y)?, frame.columns());
    let varies = |&column: &usize| {
        records.iter().any(|record| record.cell(column) != records[0].cell(column))
    };
    let (policy, scope) = (frame.axes.len(), frame.axes.len() + 1);
    let others: Vec<usize> = [policy, scope]
        .into_iter()
        .chain(0..policy)
        .filter(|&column| column != x)
        .filter(varies)
        .collect();
    let text = |record: &Record, column: usize| {
        if column == scope { record.row.scope.parts().1 } else { record.cell(column) }.to_owned()
    };
    let named = |record: &Record, column: usize| match column < policy {
        true => format!("{} = {}", columns[column], record.cell(column)),
        false => text(record, column),
    };
    let categories: IndexSet<String> = records.iter().map(|record| text(record, x)).collect();
    let numeric =
        x < policy && categories.iter().all(|value| value.parse().is_ok_and(f64::is_finite));

    // With two things that vary, the colour tells the first and the shape the second.
    let values =
        |column: usize| records.iter().map(|record| record.cell(column)).collect::<IndexSet<_>>();
    let pair = <[usize; 2]>::try_from(&others[..])
        .ok()
        .map(|pair| pair.map(|column| (column, values(column))));
    let pair = pair.filter(|[first, second]| first.1.len() <= 8 && second.1.len() <= 4);
    let mut series: IndexMap<String, Series> = IndexMap::new();
    let (claimed, mut theirs) = (claimed::values(frame, &records, claims), Vec::new());
    for (record, claimed) in records.iter().zip(claimed) {
        let value = text(record, x);
        let place = if numeric {
            value.parse().ok()
        } else {
            categories.get_index_of(&value).map(|index| index as f64)
        };
        let name =
            others.iter().map(|&column| named(record, column)).collect::<Vec<_>>().join(", ");
        let mark = Mark {
            x: place.unwrap_or(0.0),
            y: record.row.estimate.value,
            interval: record.row.estimate.interval,
        };
        let fresh = Series::new(&name, Vec::new()).numbered(series.len());
        let look = pair.as_ref().map(|pair| {
            pair.each_ref()
                .map(|(column, values)| values.get_index_of(record.cell(*column)).unwrap_or(0))
        });
        let fresh = look.map_or(fresh.clone(), |[colour, shape]| Series {
            colour,
            shape,
            pattern: shape,
            ..fresh
        });
        theirs.extend(claimed.map(|y| (name.clone(), Mark { y, interval: None, ..mark })));
        series.entry(name).or_insert(fresh).marks.push(mark);
    }
    if series.len() > SERIES || !numeric && categories.len() * series.len() > CATEGORIES {
        let varying: Vec<&str> = others
            .iter()
            .chain(Some(&x).filter(|_| !numeric))
            .map(|&column| columns[column])
            .collect();
        return Err(format!(
            "there are too many values of `{}` for one chart; choose some with --only",
            varying.join("` and `")
        ));
    }
    if !theirs.is_empty()
        && let Some(only) = series.get_mut("")
    {
        only.name = "ours".into();
    }
    for (name, mark) in theirs {
        let beside = claimed::series_beside(&series[&name]);
        series.entry(beside.name.clone()).or_insert(beside).marks.push(mark);
    }
    series.sort_by(|_, a, _, b| a.colour.cmp(&b.colour));
    series.values_mut().for_each(|series| series.marks.sort_by(|a, b| a.x.total_cmp(&b.x)));

    let mut notes: Vec<String> = (!varies(&scope))
        .then(|| records[0].row.scope.0.replacen(':', " ", 1))
        .filter(|scope| {
            scope != "all"
                && frame.records.iter().any(|record| record.row.scope != records[0].row.scope)
        })
        .into_iter()
        .collect();
    notes.extend(
        (0..policy)
            .filter(|column| *column != x && !varies(column))
            .map(|column| named(records[0], column)),
    );
    notes.extend(
        records
            .iter()
            .any(|record| record.row.estimate.margin().is_some_and(|margin| margin > 0.0))
            .then(|| "95% intervals".into()),
    );
    let transient = format!("transient_{}", settings.y.metric);
    notes.extend(
        frame
            .records
            .iter()
            .any(|record| record.row.metric == transient)
            .then(|| "unstable runs are left out".into()),
    );
    notes.extend(settings.note.clone());
    let (label, unit) = describe(&settings.y.metric);
    Ok(Chart {
        title: settings.title.as_deref().unwrap_or(title).into(),
        notes,
        style: if numeric { Style::Lines } else { Style::Bars },
        x: Axis {
            label: settings.x_label.clone().unwrap_or(settings.x.clone()),
            unit: Unit::Plain,
            log: settings.log_x,
        },
        y: Axis { label, unit, log: settings.log_y },
        categories: if numeric { Vec::new() } else { categories.into_iter().collect() },
        series: series.into_values().collect(),
        guides: claimed::guides(settings, claims),
    })
}

/// The charts that every study gets, by name. One that would show nothing is left out.
pub(crate) fn standard(report: &Report) -> Vec<(String, Chart)> {
    let (scenario, frame) = (report.scenario, &report.summary);
    let workflows = &scenario.points[0].experiment.model.workflows;
    // The key with the most values makes the best axis.
    let values = |axis: usize| {
        scenario.points.iter().map(|point| &point.values[axis]).collect::<IndexSet<_>>().len()
    };
    let swept = (0..scenario.axes.len())
        .rev()
        .max_by_key(|&axis| values(axis))
        .filter(|&axis| values(axis) > 1);
    let draw = |x: &str, metric: &str, scope: String| {
        let y = Selection { metric: metric.into(), scope: Some(scope), only: Vec::new() };
        let chart = chart_of(
            frame,
            &ChartSettings { x: x.into(), y, ..ChartSettings::default() },
            &scenario.title,
        )
        .ok()?;
        (chart.series.iter().map(|series| series.marks.len()).sum::<usize>() > 1).then_some(chart)
    };
    let x = swept.map_or("policy", |axis| &scenario.axes[axis]);
    let mut charts = Vec::new();
    for (index, workflow) in workflows.iter().enumerate().take(WORKFLOWS) {
        let scope = Scope::workflow(&workflow.name).0;
        let prefix = if workflows.len() > 1 {
            format!("{}-{}-", index + 1, file_name(&workflow.name))
        } else {
            String::new()
        };
        let mut add = |name: &str, chart: Option<Chart>| {
            charts.extend(chart.map(|chart| (format!("{prefix}{name}"), chart)))
        };
        let varied = |chart: &Chart| {
            chart
                .series
                .iter()
                .flat_map(|s| &s.marks)
                .any(|mark| mark.y != chart.series[0].marks[0].y)
        };
        let shares = if swept.is_some() { "on_time_rate" } else { "miss_rate" };
        let target = workflow.target.filter(|_| {
            scenario
                .points
                .iter()
                .all(|point| point.experiment.model.workflows[index].target == workflow.target)
        });
        let guide = target.map(|target| Guide {
            on_x: false,
            value: if swept.is_some() { target } else { 1.0 - target },
            label: "target".into(),
        });
        let outcomes = draw(x, shares, scope.clone())
            .filter(|chart| workflow.deadline.is_some() || varied(chart));
        add(shares, outcomes.map(|chart| Chart { guides: guide.into_iter().collect(), ..chart }));
        add("latency_mean", draw(x, "latency_mean", scope.clone()));
        add("latency_p99", draw(x, "latency_p99", scope.clone()).filter(|_| swept.is_some()));
        add("cost_mean", draw(x, "cost_mean", scope).filter(varied));
        add(
            "escalated_activities",
            draw(x, "escalated_activities", Scope::workflow(&workflow.name).0).filter(varied),
        );
        add("cost_against_misses", report.tradeoff(index));
        add("miss_share", report.causes(index));
        add("over_time", report.over_time(index));
        add("latency_tail", tail(report, index));
    }
    let utilization = draw(swept.map_or("scope", |_| x), "utilization", "pool".into());
    charts.extend(utilization.map(|chart| ("utilization".into(), chart)));
    charts
}

/// The share of instances not completed by each time, on a log axis.
fn tail(report: &Report, index: usize) -> Option<Chart> {
    let workflow = &report.scenario.points[0].experiment.model.workflows[index];
    let scope = Scope::workflow(&workflow.name).0;
    let mut series = Vec::new();
    for (_, point, policy) in report.policies().take(SERIES + 1) {
        let values = report
            .scenario
            .axes
            .iter()
            .zip(&point.values)
            .map(|(key, value)| format!("{key} = {value}"));
        let mut name: Vec<String> = (point.policies.len() > 1)
            .then(|| policy.name.clone())
            .into_iter()
            .chain(values)
            .collect();
        name.extend(
            policy
                .get(&scope, "unstable")
                .filter(|flag| flag.value > 0.0)
                .map(|_| "unstable".into()),
        );
        let marks =
            policy.tails[index].iter().map(|&(x, y)| Mark { x, y, interval: None }).collect();
        series.push(Series::new(name.join(", "), marks).numbered(series.len()));
    }
    let times = || {
        series
            .iter()
            .flat_map(|series| &series.marks)
            .filter(|mark| mark.y < 0.9)
            .map(|mark| mark.x)
    };
    let (soonest, latest) = (times().reduce(f64::min)?, times().fold(0.0, f64::max));
    // A long tail needs a log scale of time too; an exponential one is a straight line without.
    let medians = series
        .iter()
        .filter_map(|series| series.marks.iter().find(|mark| mark.y <= 0.5))
        .map(|mark| mark.x);
    let log = soonest > 0.0 && latest > 40.0 * medians.fold(latest, f64::min);
    let same = |part: fn(&crate::model::Workflow) -> Option<f64>| {
        part(workflow).filter(|_| {
            report
                .scenario
                .points
                .iter()
                .all(|point| part(&point.experiment.model.workflows[index]) == part(workflow))
        })
    };
    let deadline = same(|w| w.deadline.map(|time| time.secs())).map(|value| Guide {
        on_x: true,
        value,
        label: "deadline".into(),
    });
    let target = same(|w| w.target).map(|target| Guide {
        on_x: false,
        value: 1.0 - target,
        label: "target".into(),
    });
    let unstable = series.len() == 1 && series[0].name.ends_with("unstable");
    (series.len() <= SERIES).then(|| Chart {
        title: report.scenario.title.clone(),
        notes: [format!("workflow {}", workflow.name)]
            .into_iter()
            .chain(unstable.then(|| "unstable".into()))
            .collect(),
        style: Style::Tails,
        x: Axis { label: "Time since arrival".into(), unit: Unit::Seconds, log },
        y: Axis { label: "Instances not yet completed".into(), unit: Unit::Share, log: true },
        categories: Vec::new(),
        series,
        guides: deadline.into_iter().chain(target).collect(),
    })
}
