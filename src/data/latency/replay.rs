//! The latencies of one label: in a few figures, or ready to replay.

use super::chronology::{Rows, Sequence};
use super::{Latencies, Origin, Run, Series};
use crate::data::Sampling;
use crate::engine::{Key, Time};
use crate::model::{CallLog, Chronology, Ending, Holdout, LoggedCall, Recorded, Response};
use rand::RngExt;
use rayon::prelude::*;
use std::sync::Arc;

/// A histogram of more counts is replayed as this many evenly spaced quantiles.
const REPLAYED: u64 = 1 << 22;
/// The stamps of a log count from here, so that a call that ends at the first can have begun before it.
const FIRST_STAMP: Time = Time(1 << 56);

/// One label's latencies, in a few figures.
#[derive(Clone, Debug, serde::Serialize)]
pub struct LatencySummary {
    /// What was called.
    pub label: String,
    /// The calls.
    pub records: u64,
    /// Those without a reply.
    pub no_reply: u64,
    /// Those of them that failed in a way that no client repeats.
    pub refused: u64,
    /// The seconds by which 50, 90, 99 and 99.9% of the calls had a reply; none where fewer ever did.
    pub quantiles: [Option<f64>; 4],
    /// The slowest reply.
    pub max: Option<f64>,
}

impl Run {
    /// The same, if a call of `timeout` or more has no reply.
    fn within(self, timeout: Time) -> Run {
        if self.response.time() < timeout {
            return self;
        }
        Run { response: Response::silence(timeout), ending: Ending::Silence, ..self }
    }

    fn call(self) -> LoggedCall {
        let Run { response, ending, .. } = self;
        LoggedCall {
            start: Time::ZERO,
            response,
            ending,
            in_backlog: false,
            caller: 0,
            rank: 0,
            held_out: false,
        }
    }
}

impl Series {
    /// The calls that failed and are not in the file. They take as long as its slowest.
    fn lost_run(&self, timeout: Time) -> Run {
        let longest = self.runs.iter().map(|run| run.response.time()).max().unwrap_or_default();
        Run::new(longest.min(timeout).0 as f64, Ending::Silence, self.lost)
    }
}

impl Latencies {
    /// Describes what `name` stands for. Records of `timeout` or more have no reply.
    pub fn summary(&self, name: &str, timeout: Time) -> LatencySummary {
        let mut all = Vec::new();
        for series in self.named(name) {
            all.extend(series.runs.iter().map(|run| run.within(timeout)));
            all.push(series.lost_run(timeout));
        }
        let count = |wanted: fn(Ending) -> bool| -> u64 {
            all.iter().filter(|run| wanted(run.ending)).map(|run| run.count).sum()
        };
        let (records, no_reply) = (count(|_| true), count(|ending| ending != Ending::Reply));
        let refused = count(|ending| ending == Ending::Refusal);
        all.retain(|run| run.response.replies() && run.count > 0);
        all.par_sort_unstable_by_key(|run| run.response);
        let at = |thousandths: u128| {
            let (rank, mut seen) = ((u128::from(records) * thousandths).div_ceil(1_000), 0);
            let reaches = |run: &&Run| {
                seen += u128::from(run.count);
                seen >= rank
            };
            all.iter().find(reaches).map(|run| run.response.time().secs())
        };
        LatencySummary {
            label: name.into(),
            records,
            no_reply,
            refused,
            quantiles: [500, 900, 990, 999].map(at),
            max: all.last().map(|run| run.response.time().secs()),
        }
    }

    /// Prepares what `name` stands for, which must exist, as part of data set number `data` of a model.
    pub fn replay(
        &self,
        name: &str,
        sampling: Sampling,
        timeout: Time,
        holdout: Holdout,
        data: usize,
    ) -> Recorded {
        let (all, split) = (self.named(name), holdout != Holdout::None);
        let lost: u64 = all.iter().map(|series| series.lost).sum();
        if !self.origins.is_empty() && lost <= REPLAYED {
            let mut rows = self.rows(&all, timeout);
            if sampling == Sampling::Independent {
                rows.untie();
            }
            let prepare = |mut sequence: Sequence| {
                if let [series] = all[..] {
                    sequence.add_lost(series.lost_run(timeout));
                }
                from_log(sequence.into_log(split), data)
            };
            let mut sequence = rows.arrange();
            let Some(as_recorded) = sequence.as_recorded.take().map(|own| prepare(*own)) else {
                return prepare(sequence);
            };
            return Recorded {
                // Arrivals at even gaps meet some records twice, and others never.
                measured: as_recorded.measured.div_ceil(2),
                best_case: Some(Arc::new(as_recorded)),
                ..prepare(sequence)
            };
        }
        let counted = |runs: fn(&Series) -> &[Run]| {
            let runs = all.iter().map(|&series| {
                let own = runs(series).iter().map(move |run| run.within(timeout));
                (own.chain([series.lost_run(timeout)]), series.is_in_order)
            });
            from_counts(halved(runs), split, data)
        };
        let has_buckets = all.iter().all(|series| !series.lower_edges.is_empty());
        Recorded {
            best_case: has_buckets.then(|| Arc::new(counted(|series| &series.lower_edges))),
            ..counted(|series| &series.runs)
        }
    }

    /// The single calls of `all` these series, in the order of the file.
    fn rows(&self, all: &[&Series], timeout: Time) -> Rows {
        let mut runs: Vec<(u32, u32, &Run)> = Vec::new();
        for (label, series) in (0..).zip(all) {
            runs.extend(series.rows.iter().zip(&series.runs).map(|(&row, run)| (row, label, run)));
        }
        runs.sort_by_key(|&(row, ..)| row);
        let by = |group: fn(Origin, u32) -> u32| -> Vec<u32> {
            runs.iter().map(|&(row, label, _)| group(self.origins[row as usize], label)).collect()
        };
        let groupings = vec![
            by(|origin, _| origin.caller),
            by(|_, label| label),
            by(|origin, _| origin.kind[0]),
            by(|origin, _| origin.kind[1]),
        ];
        let stamps = self.stamps.as_ref().map_or(&[][..], |stamps| &stamps.micros);
        let first = stamps.iter().copied().min().unwrap_or(0);
        let call = |(row, _, run): (u32, u32, &Run)| {
            let since = stamps.get(row as usize).map_or(0, |stamp| stamp.abs_diff(first));
            LoggedCall {
                start: FIRST_STAMP + Time(since) * 1_000,
                rank: self.origins[row as usize].thread,
                ..run.within(timeout).call()
            }
        };
        Rows {
            calls: runs.into_iter().map(call).collect(),
            stamped: self.stamps.as_ref().and_then(|stamps| stamps.stamped),
            groupings,
            is_access_log: self.format.is_access_log(),
        }
    }
}

impl Sequence {
    /// Spreads failures whose times are not known evenly among the calls.
    fn add_lost(&mut self, lost: Run) {
        let (count, known) = (lost.count as usize, self.calls.len());
        if count == 0 {
            return;
        }
        let mut calls = Vec::with_capacity(known + count);
        for (place, &call) in self.calls.iter().enumerate() {
            calls.push(call);
            let own = (place + 1) * count / known - place * count / known;
            let failure = LoggedCall { response: lost.response, ending: lost.ending, ..call };
            calls.extend(std::iter::repeat_n(failure, own));
        }
        self.calls = calls;
        if let Chronology::Clock(clock) = &mut self.chronology {
            clock.is_partial = true;
        }
    }
}

fn from_log(log: CallLog, data: usize) -> Recorded {
    let mut halves = [Vec::new(), Vec::new()];
    for call in &log.calls {
        halves[usize::from(call.held_out)].push(call.response);
    }
    halves.par_iter_mut().for_each(|half| half.sort_unstable());
    let [earlier, later] = &halves;
    let mut marked: Vec<(Response, bool)> = Vec::with_capacity(log.calls.len());
    marked.extend(earlier.iter().map(|&response| (response, false)));
    marked.extend(later.iter().map(|&response| (response, true)));
    // A stable sort only merges the two.
    marked.sort();
    let is_split = !earlier.is_empty() && !later.is_empty();
    Recorded {
        held_out: is_split.then(|| marked.iter().map(|&(_, mark)| mark).collect()),
        worst: log.calls.iter().map(|call| call.ending).max().unwrap_or(Ending::Reply),
        log: Some(Arc::new(log)),
        ..Recorded::new(data, marked.iter().map(|&(response, _)| response).collect())
    }
}

/// The runs of several series in rising order, each with whether it is from the later half of its series.
/// Where a series is not in order of time, each call goes to a half at random.
fn halved<I>(all: impl Iterator<Item = (I, bool)>) -> Vec<(Run, bool)>
where
    I: Iterator<Item = Run> + Clone,
{
    let (mut halved, mut stream) = (Vec::new(), Key::new(0).named("halves").stream());
    for (runs, is_in_order) in all {
        let mut earlier = runs.clone().map(|run| run.count).sum::<u64>().div_ceil(2);
        for run in runs {
            let first = if is_in_order {
                run.count.min(earlier)
            } else {
                stream
                    .sample(rand_distr::Binomial::new(run.count, 0.5).expect("a half is a chance"))
            };
            earlier = earlier.saturating_sub(first);
            halved.push((Run { count: first, ..run }, false));
            halved.push((Run { count: run.count - first, ..run }, true));
        }
    }
    halved.par_sort_unstable_by_key(|&(run, later)| (run.response, run.ending, later, run.count));
    halved
}

fn from_counts(runs: Vec<(Run, bool)>, split: bool, data: usize) -> Recorded {
    let total: u64 = runs.iter().map(|(run, _)| run.count).sum();
    let endings = runs.iter().filter(|(run, _)| run.count > 0).map(|(run, _)| run.ending);
    let worst = endings.max().unwrap_or(Ending::Reply);
    let has_errors = worst >= Ending::Error;
    let (kept, mut seen) = (total.min(REPLAYED), 0);
    let (mut responses, mut marks, mut calls) = (Vec::new(), Vec::new(), Vec::new());
    for (run, held_out) in runs {
        // Rounding down gives each kept record the slowest of those that it stands for.
        seen += u128::from(run.count);
        let length = (seen * u128::from(kept) / u128::from(total)) as usize;
        responses.resize(length, run.response);
        marks.resize(length, held_out);
        if has_errors {
            calls.resize(length, LoggedCall { held_out, ..run.call() });
        }
    }
    let is_split = split && marks.contains(&true) && marks.contains(&false);
    Recorded {
        measured: total as usize,
        held_out: is_split.then(|| marks.into()),
        worst,
        log: has_errors.then(|| Arc::new(CallLog::new(calls, Chronology::Unknown, false))),
        ..Recorded::new(data, responses.into())
    }
}
