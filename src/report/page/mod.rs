//! `report.html`: one page that needs no other file, and has no script.

mod diagram;

use super::drawing::Chart;
use super::files::folder::{Error, Folder};
use super::text::{Grid, cut, percent, printable, seconds};
use super::{ClaimRow, Report};
use crate::model::{Model, Workflow};
use crate::study::{PolicyResult, Scope};
use diagram::Label;
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// Longer tables are cut; the files have everything.
const ROWS: usize = 500;
const VERDICTS: [&str; 6] = ["met", "missed", "undecided", "holds", "differs", "unstable"];

fn grid(grid: &Grid) -> Markup {
    let columns = grid.used_columns();
    html! {
        @if !grid.rows.is_empty() {
            @if !grid.title.is_empty() { h3 { (grid.title) } }
            .scroll { table {
                tr { @for &column in &columns { th.left[column < grid.left] { (grid.header[column]) } } }
                @for row in &grid.rows { tr { @for &column in &columns {
                    @let cell = row.get(column).map_or("", String::as_str);
                    @let verdict = VERDICTS.contains(&cell) && (column >= grid.left || grid.header[column] == "verdict");
                    td class={ @if verdict { (cell) } @if column < grid.left { " left" } @if cell.len() > 40 { " long" } } { (cell) }
                } } }
            } }
        }
    }
}

fn claims(all: &[ClaimRow]) -> Markup {
    let row = |one: &ClaimRow| {
        [one.verdict.name(), &one.figure, &one.claim, &one.paper, &one.measured]
            .map(String::from)
            .into()
    };
    grid(&Grid {
        title: String::new(),
        header: ["verdict", "figure", "claim", "paper", "measured"].map(String::from).into(),
        rows: all.iter().map(row).collect(),
        left: 5,
    })
}

/// Our own SVG, in which users' text is escaped already.
fn charts(svgs: &[String]) -> Markup {
    html! { .charts { @for svg in svgs { div { (PreEscaped(svg)) } } } }
}

fn add(folder: &mut Folder, title: &str, body: Markup) -> Result<(), Error> {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { h1 { (title) } (body) p.muted { "Slackline " (env!("CARGO_PKG_VERSION")) } }
        }
    };
    folder.add("report.html", |out| out.write_all(printable(&page.0).as_bytes()))
}

/// Adds the page of several `figures`, each with the SVG of its charts.
///
/// # Errors
/// If it cannot be written.
pub fn add_figures_page(
    figures: &[(Report, Vec<String>)],
    folder: &mut Folder,
) -> Result<(), Error> {
    let all: Vec<ClaimRow> = figures.iter().flat_map(|(report, _)| report.claims()).collect();
    let body = html! {
        h2 { "Verdicts" }
        p { (ClaimRow::tally(&all)) }
        @for (report, svgs) in figures {
            h2 { (report.scenario.name) ": " (report.scenario.title) @if report.is_synthetic() { " (synthetic data)" } }
            (report.source())
            (charts(svgs))
            p { (ClaimRow::tally(&report.claims())) }
            (claims(&report.claims()))
            details { summary { "Tables, workflow and inputs" } (report.tables()) (report.diagrams()) (report.inputs()) }
        }
    };
    add(folder, "The papers, reproduced", body)
}

impl Report<'_> {
    /// Adds `all` charts, and the page that shows them.
    ///
    /// # Errors
    /// If a file cannot be written.
    pub fn add_page(&self, all: Vec<(String, Chart)>, folder: &mut Folder) -> Result<(), Error> {
        let (svgs, verdicts, claimed) = (
            self.add_charts(all, folder)?,
            self.verdicts(),
            if self.is_simulated() { self.claims() } else { Vec::new() },
        );
        let body = html! {
            p.muted { (self.facts()) }
            (self.source())
            h2 { "Verdicts" }
            @if verdicts.rows.is_empty() && claimed.is_empty() { p { @if self.is_simulated() { "No workflow has a target." } @else { "These are predictions. A run gives verdicts." } } }
            (grid(&verdicts))
            (claims(&claimed))
            ul { @for note in self.notes() { li { (note) } } }
            h2 { "Results" }
            (self.tables())
            @if !svgs.is_empty() { h2 { "Charts" } (charts(&svgs)) }
            h2 { "Workflow" }
            (self.diagrams())
            h2 { "Inputs" }
            (self.inputs())
        };
        add(folder, &self.scenario.title, body)
    }

    fn source(&self) -> Markup {
        let Some(source) = &self.scenario.source else { return html! {} };
        html! {
            p { "After " cite { (source.citation) } "."
                @if let Some(share) = source.tolerance { " A value that it gives is matched if ours is within " (percent(share)) "; a bound or a range is taken as it stands." }
            }
            ul { @for caveat in &source.caveats { li { (caveat) } } }
        }
    }

    fn verdicts(&self) -> Grid {
        let rows = self.policies().flat_map(|(_, point, policy)| {
            policy.judgements.iter().map(|judged| {
                let bounds = judged
                    .bounds
                    .map(|bounds| format!("{} to {}", percent(bounds.low), percent(bounds.high)));
                let cells = [
                    judged.verdict.to_string(),
                    judged.workflow.clone(),
                    percent(judged.target),
                    percent(judged.on_time_rate),
                    bounds.unwrap_or_default(),
                ];
                [&Report::keys(point, policy)[..], &cells].concat()
            })
        });
        let header = self.header(&["verdict", "workflow", "target", "on time", "bounds"]);
        Grid {
            title: String::new(),
            header,
            rows: cut(rows.collect(), ROWS),
            left: self.scenario.axes.len() + 3,
        }
    }

    fn tables(&self) -> Markup {
        let plans = self.plan_tables() + &self.binding_tables();
        html! {
            @for one in self.grids(ROWS) { (grid(&one)) }
            @if !plans.trim().is_empty() { details open[!self.is_simulated()] { summary { "Plans" } pre { (plans.trim()) } } }
        }
    }

    /// The figures are those of the first policy, at the last point.
    fn diagrams(&self) -> Markup {
        let (Some(point), Some(result)) = (self.scenario.points.last(), self.points.last()) else {
            return html! {};
        };
        let (model, policy) = (&point.experiment.model, &result.policies[0]);
        let place: Vec<String> = self
            .scenario
            .axes
            .iter()
            .zip(&result.values)
            .map(|(key, value)| format!(", {key} = {value}"))
            .collect();
        html! {
            @for workflow in model.workflows.iter().take(12) {
                @let (times, busy) = step_figures(model, workflow, policy);
                @let worst = bottleneck(&times, &busy, &workflow.flow().visits());
                h3 { (workflow.name) }
                @if let Some((step, reason)) = &worst {
                    p { "The bottleneck is " strong { (model.activities[workflow.steps()[*step]].name) } ": " (reason) " (policy " (policy.name) (place.concat()) ")." }
                }
                @if workflow.steps().len() > diagram::STEPS { p.muted { "Its " (workflow.steps().len()) " steps are too many to draw." } }
                @else { .scroll { (diagram::diagram(workflow.flow(), |step| {
                    let detail = [times[step].map(seconds), busy[step].map(|share| format!("{:.0}% busy", 100.0 * share))];
                    let (activity, detail) = (workflow.steps()[step], detail.into_iter().flatten().collect::<Vec<_>>().join(", "));
                    Label { name: model.activities[activity].name.clone(), detail, bottleneck: worst.as_ref().is_some_and(|worst| workflow.steps()[worst.0] == activity) }
                })) } }
            }
        }
    }

    fn inputs(&self) -> Markup {
        let text = toml::to_string(&self.scenario.resolved)
            .unwrap_or_else(|_| format!("{:#}", self.scenario.resolved));
        let shown = &text[..text.floor_char_boundary(200_000)];
        html! {
            ul { @for input in &self.scenario.inputs { li { code { (input.path) } @if let Some(digest) = &input.sha256 { " (SHA-256 " code { (digest[..16]) "…" } ")" } } } }
            details { summary { "The scenario, after overrides" } pre { (shown) @if shown.len() < text.len() { "\n… (manifest.json has all)" } } }
        }
    }
}

/// Each step's mean time, and how busy the busiest of its pools is.
fn step_figures(
    model: &Model,
    workflow: &Workflow,
    policy: &PolicyResult,
) -> (Vec<Option<f64>>, Vec<Option<f64>>) {
    let wanted = ["latency_mean", "transient_latency_mean", "utilization"];
    let figures: std::collections::HashMap<&str, f64> = policy
        .rows
        .iter()
        .filter(|row| wanted.contains(&row.metric.as_ref()))
        .map(|row| (row.scope.0.as_str(), row.estimate.value))
        .collect();
    let step = |&activity: &usize| {
        let activity = &model.activities[activity];
        let pools = activity.services.iter().filter_map(|&service| model.services[service].pool);
        let busy = pools
            .filter_map(|pool| {
                figures.get(Scope::pool(&model.pools[pool].name).0.as_str()).copied()
            })
            .reduce(f64::max);
        (figures.get(format!("activity:{}", activity.name).as_str()).copied(), busy)
    };
    workflow.steps().iter().map(step).unzip()
}

/// The slowest step at the busiest pool, if that is at least half busy; or else the step that takes most time.
fn bottleneck(
    times: &[Option<f64>],
    busy: &[Option<f64>],
    visits: &[f64],
) -> Option<(usize, String)> {
    let rank = |step: usize| {
        (
            busy[step].filter(|&share| share >= 0.5).unwrap_or(0.0),
            times[step].unwrap_or(0.0) * visits[step],
        )
    };
    let step = (0..times.len())
        .max_by(|&a, &b| rank(a).0.total_cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)))?;
    match rank(step) {
        (0.0, 0.0) => None,
        (0.0, time) => Some((
            step,
            format!("an instance spends most time there, {} on average", seconds(time)),
        )),
        (share, _) => Some((step, format!("its pool is the busiest, at {:.0}%", 100.0 * share))),
    }
}
