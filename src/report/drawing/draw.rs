//! Lays a chart out and draws it.

use super::canvas::{Canvas, GRID, INK, MUTED, Pixel, Type, colour, paint};
use super::scale::Scale;
use super::{Chart, Mark, Series, Style, Unit};
use crate::report::text::{number, percent, seconds};
use plotters::style::text_anchor::HPos;
use plotters::style::{Color, RGBAColor};

const WIDTH: i32 = 1280;
const HEIGHT: i32 = 800;
const MARGIN: i32 = 28;
/// The room above and below the plot.
const TOP: i32 = 116;
const BOTTOM: i32 = 100;

const TITLE: Type = Type { size: 27.0, colour: INK, bold: true };
const LABEL: Type = Type { size: 23.0, colour: INK, bold: false };
const TICK: Type = Type { size: 21.0, colour: INK, bold: false };
const NOTE: Type = Type { size: 19.0, colour: MUTED, bold: false };

/// The pixels between which each axis runs.
#[derive(Clone, Copy)]
struct Plot {
    across: (i32, i32),
    up: (i32, i32),
}

pub(super) fn svg(chart: &Chart) -> String {
    let named = chart.series.len() > 1
        || matches!(chart.style, Style::Lines | Style::Spans(_))
            && chart.series.iter().any(|s| !s.name.is_empty());
    let names = chart.series.iter().map(|series| TICK.width(&series.name));
    let legend = if named { names.max().unwrap_or(0).min(390) + 76 } else { 12 };
    let right = WIDTH - MARGIN - legend;
    let bars = chart.categories.len() as i32 * group_width(chart);
    let height = if chart.categories.is_empty() { HEIGHT } else { TOP + bars + BOTTOM };
    let height = height.max(TOP + 34 * chart.series.len() as i32 + MARGIN);
    paint((WIDTH, height), |canvas| {
        let mut notes = chart.notes.clone();
        let marks = || chart.series.iter().flat_map(|series| &series.marks);
        if chart.style != Style::Tails
            && marks().any(|mark| chart.y.log && mark.y <= 0.0 || chart.x.log && mark.x <= 0.0)
        {
            notes.push("zero has no place on a log scale".into());
        }
        canvas.text(&TITLE.fit(&chart.title, WIDTH - 2 * MARGIN), (MARGIN, 38), TITLE, HPos::Left);
        canvas.text(
            &NOTE.fit(&notes.join("; "), WIDTH - 2 * MARGIN),
            (MARGIN, 72),
            NOTE,
            HPos::Left,
        );
        match chart.style {
            Style::Bars | Style::Spans(_) => draw_bars(canvas, chart, right, TOP + bars),
            _ => draw_lines(canvas, chart, right, height - BOTTOM),
        }
        for (index, series) in chart.series.iter().enumerate().filter(|_| named) {
            let (x, y) = (right + 26, TOP + 12 + 34 * index as i32);
            match chart.style {
                Style::Bars | Style::Spans(_) => {
                    canvas.rectangle((x + 12, y - 10), (x + 38, y + 10), shade(series))
                }
                _ => canvas.series_line(&[(x, y), (x + 38, y)], series),
            }
            if chart.style == Style::Lines {
                canvas.marker((x + 19, y), series);
            }
            canvas.text(&TICK.fit(&series.name, legend - 76), (x + 48, y), TICK, HPos::Left);
        }
    })
}

/// Bars have no pattern, and are paler in its place.
fn shade(series: &Series) -> RGBAColor {
    colour(series).mix(0.9 / (1.0 + 0.6 * series.pattern as f64))
}

/// The room for one category. Spans of all series share a row.
fn group_width(chart: &Chart) -> i32 {
    match chart.style {
        Style::Spans(_) => bar_width(chart) + 4,
        _ => chart.series.len() as i32 * bar_width(chart) + bar_width(chart) / 2,
    }
}

fn bar_width(chart: &Chart) -> i32 {
    (400 / (chart.categories.len() * chart.series.len()).max(1) as i32).clamp(26, 56)
}

/// The scale of the marks' `y`. A linear one starts at zero unless that would flatten the lines.
fn value_scale(chart: &Chart) -> Scale {
    let marks = chart.series.iter().flat_map(|series| &series.marks);
    let mut values: Vec<f64> = marks
        .flat_map(|mark| {
            [
                Some(mark.y),
                mark.interval.map(|i| i.high),
                mark.interval.map(|i| i.low).filter(|_| !chart.y.log),
            ]
        })
        .flatten()
        .collect();
    values.extend(chart.guides.iter().filter(|guide| !guide.on_x).map(|guide| guide.value));
    let (low, high) =
        values.iter().fold((f64::MAX, f64::MIN), |(low, high), &v| (low.min(v), high.max(v)));
    values.extend((!chart.categories.is_empty() || low < 0.4 * high).then_some(0.0));
    values.extend((chart.style == Style::Tails).then_some(1.0));
    if chart.style == Style::Bars && chart.y.log {
        // The shortest bar needs some length.
        values.extend(
            values
                .iter()
                .copied()
                .filter(|&value| value > 0.0)
                .reduce(f64::min)
                .map(|least| least / 2.0),
        );
    }
    Scale::new(&chart.y, values.into_iter(), false)
}

fn draw_bottom_axis(canvas: &Canvas, scale: &Scale, Plot { across, up }: Plot) {
    let widest = scale.ticks.iter().map(|(_, text)| TICK.width(text) + 14).max().unwrap_or(0);
    let every = (widest as usize * scale.ticks.len().saturating_sub(1))
        .div_ceil((across.1 - across.0) as usize)
        .max(1);
    for (index, (tick, text)) in scale.ticks.iter().enumerate() {
        let x = scale.pixel(*tick, across);
        canvas.line(&[(x, up.0), (x, up.1)], GRID, 1);
        canvas.line(&[(x, up.0), (x, up.0 + 7)], INK, 2);
        if index % every == 0 {
            canvas.text(text, (x, up.0 + 25), TICK, HPos::Center);
        }
    }
    canvas.text(
        &LABEL.fit(&scale.label, across.1 - across.0),
        ((across.0 + across.1) / 2, up.0 + 66),
        LABEL,
        HPos::Center,
    );
}

fn draw_frame(canvas: &Canvas, Plot { across, up }: Plot) {
    canvas.line(&[(across.0, up.1), (across.0, up.0), (across.1, up.0)], INK, 2);
}

fn draw_vertical_guide(canvas: &Canvas, label: &str, x: i32, Plot { up, .. }: Plot) {
    canvas.dashes(&[(x, up.0), (x, up.1)], MUTED, 2);
    canvas.text(label, (x, up.1 - 14), NOTE, HPos::Center);
}

fn draw_lines(canvas: &Canvas, chart: &Chart, right: i32, bottom: i32) {
    let tails = chart.style == Style::Tails;
    let mut places: Vec<f64> = chart
        .series
        .iter()
        .flat_map(|series| &series.marks)
        .filter(|mark| !tails || mark.y < 0.9)
        .map(|mark| mark.x)
        .collect();
    let last = places.iter().copied().fold(0.0, f64::max);
    places.extend(
        chart
            .guides
            .iter()
            .filter(|guide| guide.on_x && guide.value <= 5.0 * last)
            .map(|guide| guide.value),
    );
    places.extend(tails.then_some(0.0));
    let (x, y) = (Scale::new(&chart.x, places.into_iter(), !tails), value_scale(chart));
    let left = MARGIN + 50 + y.ticks.iter().map(|(_, text)| TICK.width(text)).max().unwrap_or(0);
    let plot @ Plot { across, up } = Plot { across: (left, right), up: (bottom, TOP) };
    draw_bottom_axis(canvas, &x, plot);
    for (tick, text) in &y.ticks {
        let at = y.pixel(*tick, up);
        canvas.line(&[(left, at), (right, at)], GRID, 1);
        canvas.line(&[(left - 7, at), (left, at)], INK, 2);
        canvas.text(text, (left - 13, at), TICK, HPos::Right);
    }
    canvas.upright_text(
        &LABEL.fit(&y.label, bottom - TOP + 80),
        (MARGIN + 10, (bottom + TOP) / 2),
        LABEL,
    );
    draw_frame(canvas, plot);
    for guide in &chart.guides {
        if guide.on_x && x.shows(guide.value) && guide.value <= x.high {
            draw_vertical_guide(canvas, &guide.label, x.pixel(guide.value, across), plot);
        } else if !guide.on_x && y.shows(guide.value) {
            let at = y.pixel(guide.value, up);
            canvas.dashes(&[(left, at), (right, at)], MUTED, 2);
            canvas.text(
                &guide.label,
                (left + 10, at + if at < TOP + 40 { 16 } else { -16 }),
                NOTE,
                HPos::Left,
            );
        }
    }
    let place = |mark: &Mark| (x.pixel(mark.x, across), y.pixel(mark.y, up));
    for series in &chart.series {
        if tails {
            canvas.series_line(&steps(series.marks.iter().map(place), plot), series);
            continue;
        }
        for run in series.marks.split(|mark| !x.shows(mark.x) || !y.shows(mark.y)) {
            canvas.series_line(&run.iter().map(place).collect::<Vec<_>>(), series);
            for mark in run {
                let at = place(mark).0;
                if let Some(interval) = mark.interval {
                    canvas.line(
                        &[interval.low, interval.high].map(|end| (at, y.pixel(end, up))),
                        colour(series),
                        2,
                    );
                    // An end beyond the scale gets no cap, since it is not where the line stops.
                    for end in [interval.low, interval.high]
                        .into_iter()
                        .filter(|&end| end >= y.low && series.marks.len() <= 60)
                    {
                        canvas.line(
                            &[at - 6, at + 6].map(|at| (at, y.pixel(end, up))),
                            colour(series),
                            2,
                        );
                    }
                }
                if series.marks.len() <= 60 {
                    canvas.marker(place(mark), series);
                }
            }
        }
    }
}

/// A falling curve. Where it stays level for a visible stretch it is drawn as a step, and it runs
/// on to the edge if some instances never complete.
fn steps(marks: impl Iterator<Item = Pixel>, Plot { across, up }: Plot) -> Vec<Pixel> {
    let mut points = vec![(across.0, up.1)];
    for (x, y) in marks {
        let (last_x, last_y) = points[points.len() - 1];
        points.extend((x - last_x > 12 && y - last_y > 3).then_some((x, last_y)));
        points.push((x, y));
    }
    let level = points[points.len() - 1].1;
    points.extend((level < up.0).then_some((across.1, level)));
    points.dedup();
    points
}

fn draw_bars(canvas: &Canvas, chart: &Chart, right: i32, bottom: i32) {
    let (scale, width) = (value_scale(chart), bar_width(chart));
    let shown = match chart.y.unit {
        Unit::Plain => number,
        Unit::Seconds => seconds,
        Unit::Share => percent,
    };
    let label = |mark: &Mark| {
        if let Style::Spans(labels) = &chart.style {
            labels[mark.x as usize].clone()
        } else {
            shown(mark.y)
        }
    };
    let labels =
        chart.series.iter().flat_map(|series| &series.marks).map(|mark| TICK.width(&label(mark)));
    let left = MARGIN
        + 13
        + chart.categories.iter().map(|name| TICK.width(name)).max().unwrap_or(0).min(380);
    let plot @ Plot { across, .. } =
        Plot { across: (left, right - labels.max().unwrap_or(0) - 10), up: (bottom, TOP) };
    draw_bottom_axis(canvas, &scale, plot);
    let group = group_width(chart);
    for (index, name) in (0..).zip(&chart.categories) {
        canvas.text(
            &TICK.fit(name, 380),
            (left - 13, TOP + group * index + group / 2),
            TICK,
            HPos::Right,
        );
    }
    for (index, series) in chart.series.iter().enumerate() {
        for mark in &series.marks {
            if let (Style::Spans(_), Some(span)) = (&chart.style, mark.interval) {
                let (top, [from, to]) = (
                    TOP + group * mark.x as i32 + 2,
                    [span.low, span.high].map(|end| scale.pixel(end, across)),
                );
                canvas.rectangle(
                    (from, top + 1),
                    (to.max(from + 2), top + width - 1),
                    shade(series),
                );
                if !label(mark).is_empty() {
                    canvas.text(&label(mark), (to + 10, top + width / 2), TICK, HPos::Left);
                }
                continue;
            }
            let top = TOP + group * mark.x as i32 + width / 4 + width * index as i32;
            let (middle, [zero, mut end]) =
                (top + width / 2, [0.0, mark.y].map(|value| scale.pixel(value, across)));

            canvas.rectangle((zero, top + 1), (end, top + width - 1), shade(series));
            if let Some(interval) = mark.interval.filter(|interval| interval.low < interval.high) {
                let ends = [interval.low, interval.high].map(|end| scale.pixel(end, across));
                canvas.line(&ends.map(|x| (x, middle)), INK, 2);
                ends.into_iter()
                    .for_each(|x| canvas.line(&[(x, middle - 7), (x, middle + 7)], INK, 2));
                end = ends[1];
            }
            canvas.text(&label(mark), (end.max(zero) + 10, middle), TICK, HPos::Left);
        }
    }
    draw_frame(canvas, plot);
    for guide in chart.guides.iter().filter(|guide| scale.shows(guide.value)) {
        draw_vertical_guide(canvas, &guide.label, scale.pixel(guide.value, across), plot);
    }
}
