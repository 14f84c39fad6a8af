//! `plot`.

use super::args::PlotArgs;
use super::console::{Failure, say};
use crate::model::{ChartSettings, Selection};
use crate::report::{chart_of, file_name, read_frame, write_file};
use serde_json::Value;
use std::path::Path;

pub(super) fn plot(args: PlotArgs) -> Result<(), Failure> {
    let csv = if args.csv.is_dir() { args.csv.join("summary.csv") } else { args.csv };
    let (frame, folder) = (read_frame(&csv)?, csv.parent().unwrap_or(Path::new("")));
    let only = args.only.iter().map(|text| {
        let (key, values) =
            text.split_once('=').ok_or_else(|| format!("--only {text}: expected KEY=VALUES"))?;
        Ok((key.trim().into(), values.split(',').map(|value| value.trim().into()).collect()))
    });
    let settings = ChartSettings {
        note: None,
        name: file_name(&format!("plot-{}-by-{}", args.y, args.x)),
        title: args.title,
        x: args.x,
        x_label: None,
        y: Selection {
            metric: args.y,
            scope: args.scope,
            only: only.collect::<Result<_, String>>()?,
        },
        log_x: args.log_x,
        log_y: args.log_y,
    };
    let manifest = std::fs::read(folder.join("manifest.json"))
        .ok()
        .and_then(|text| serde_json::from_slice(&text).ok());
    let manifest: Value = manifest.unwrap_or_default();
    let mut chart =
        chart_of(&frame, &settings, manifest["title"].as_str().unwrap_or(&settings.y.metric))?;
    chart.notes.extend((manifest["synthetic"] == true).then(|| "synthetic data".into()));

    let out = args.out.unwrap_or(folder.into());
    let is_file = out.extension().is_some_and(|extension| extension == "svg" || extension == "png");
    for (name, bytes) in chart.files(&settings.name) {
        let path = if is_file { out.clone() } else { out.join(&name) };
        if path.extension() == Path::new(&name).extension() {
            write_file(&path, |file| file.write_all(&bytes))?;
            say(format_args!("Wrote {}\n", path.display()));
        }
    }
    Ok(())
}
