//! Which streams are measured together, and over which stretch of time.

use super::{Arrivals, Model, Workflow};
use crate::engine::Time;
use petgraph::unionfind::UnionFind;

/// Streams that share only a service without a pool run together if their rates are within this factor.
const ALIKE: f64 = 1_000.0;

/// When a workflow is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    /// Its own figures leave out the instances that arrive before this.
    pub warmup: Time,
    /// The figures of its pools, services and activities cover `from..until`.
    pub from: Time,
    /// If it is `NEVER`, they cover the measured instances to their ends.
    pub until: Time,
    /// Its arrivals go on, unmeasured, until this. Others would otherwise see a lighter load.
    pub sustained: Time,
}

impl Period {
    /// The run as it is written, from the `warmup` until it has drained.
    pub fn as_written(warmup: Time) -> Period {
        Period { warmup, from: warmup, until: Time::NEVER, sustained: Time::ZERO }
    }

    /// How much of `begin..end` is within it.
    #[inline(always)]
    pub fn overlap(&self, begin: Time, end: Time) -> Time {
        end.min(self.until) - begin.max(self.from)
    }
}

impl Workflow {
    /// Whether its arrivals would go on for ever if nothing ended them.
    pub fn is_endless(&self) -> bool {
        !self.arrivals.is_alone() && !self.arrivals.is_finite()
    }

    /// Whether its `instances`, its `duration` or its arrivals say how long it runs.
    pub fn has_length(&self) -> bool {
        self.instances.is_some() || self.duration.is_some() || self.arrivals.is_finite()
    }

    /// For how long its measured instances arrive, at `rate` a second.
    pub fn length(&self, rate: f64) -> Time {
        let limit = self.instance_limit();
        let own = match &self.arrivals {
            Arrivals::At(times) => times.last().map_or(Time::ZERO, |&last| last + Time(1)),
            Arrivals::Rates { steps, repeat } => {
                steps.iter().fold(Time::ZERO, |sum, step| sum + step.duration) * *repeat
            }
            _ if limit == u64::MAX => Time::NEVER,
            Arrivals::Every(gap) => *gap * limit,
            _ => Time::from_secs(limit as f64 / rate).max(Time(1)),
        };
        own.min(self.duration.unwrap_or(Time::NEVER)).min(Time::LIMIT)
    }
}

impl Model {
    /// Arrivals a second. For closed-loop clients, if they never had to wait.
    pub fn rate(&self, workflow: &Workflow) -> f64 {
        let Arrivals::Closed { clients, think } = &workflow.arrivals else {
            return workflow.arrivals.mean_rate().unwrap_or(0.0);
        };
        let steps = workflow.steps().iter().zip(workflow.flow().visits());
        let work: f64 = steps.map(|(&activity, visits)| self.usual_time(activity) * visits).sum();
        f64::from(*clients) / (work + think.mean()).clamp(1e-6, 1e9)
    }

    /// The workflows that have arrivals, in the groups that are measured together: those that meet at
    /// pools. Streams without a length of their own also join those with which they share a service.
    pub fn groups(&self) -> Vec<Vec<usize>> {
        let streams: Vec<usize> = (0..self.workflows.len())
            .filter(|&index| !self.workflows[index].arrivals.is_alone())
            .collect();
        let rates: Vec<f64> = self.workflows.iter().map(|workflow| self.rate(workflow)).collect();
        let mut sets = UnionFind::new(self.workflows.len());
        let mut at_pool = vec![None; self.pools.len()];
        let mut at_service = vec![None; self.services.len()];
        for &index in &streams {
            let workflow = &self.workflows[index];
            for &service in workflow.steps().iter().flat_map(|&one| &self.activities[one].services)
            {
                if let Some(pool) = self.services[service].pool {
                    sets.union(index, *at_pool[pool].get_or_insert(index));
                } else if !workflow.has_length() {
                    let other = *at_service[service].get_or_insert(index);
                    if (1.0 / ALIKE..=ALIKE).contains(&(rates[index] / rates[other])) {
                        sets.union(index, other);
                    }
                }
            }
        }
        let mut groups = indexmap::IndexMap::<usize, Vec<usize>>::new();
        for index in streams {
            groups.entry(sets.find_mut(index)).or_default().push(index);
        }
        groups.into_values().collect()
    }

    /// The period of each workflow of `group`: one stretch of time in which all its endless streams run.
    /// `rates` are by workflow. Arrivals go on for the `cool_down` after it, since later calls can
    /// overtake.
    pub fn periods(
        &self,
        group: &[usize],
        rates: &[f64],
        warmup: Time,
        cool_down: Time,
    ) -> Vec<Period> {
        let mut from = warmup;
        let mut last_end = Time::ZERO;
        let mut surely_over = Time::ZERO;
        let mut first_stop = Time::NEVER;
        let stop_of = |workflow: &Workflow| Some(workflow.start.max(warmup) + workflow.duration?);
        for &index in group {
            let workflow = &self.workflows[index];
            let (begin, length) = (workflow.start.max(warmup), workflow.length(rates[index]));
            // A count of random arrivals can take longer than expected.
            let luck = match workflow.arrivals {
                Arrivals::Poisson(_) | Arrivals::Closed { .. } if group.len() > 1 => {
                    6.0 / (workflow.instance_limit() as f64).sqrt()
                }
                _ => 0.0,
            };
            let latest =
                (begin + length.scaled(1.0 + luck)).min(stop_of(workflow).unwrap_or(Time::NEVER));
            last_end = last_end.max(begin + length);
            surely_over = surely_over.max(latest);
            if workflow.is_endless() {
                from = from.max(begin);
                first_stop = first_stop.min(stop_of(workflow).unwrap_or(Time::NEVER));
            }
        }
        let until = last_end.min(first_stop);
        let any_endless = group.iter().any(|&index| self.workflows[index].is_endless());
        let period = |&index: &usize| {
            let workflow = &self.workflows[index];
            let goes_on =
                workflow.is_endless() && stop_of(workflow).is_none_or(|stop| stop >= last_end);
            let sustained = if goes_on { surely_over + cool_down } else { Time::ZERO };
            if any_endless && from < until {
                Period { warmup, from, until, sustained }
            } else {
                Period { sustained, ..Period::as_written(warmup) }
            }
        };
        group.iter().map(period).collect()
    }

    /// The period of every workflow, where nothing but the model and the `warmup` is known.
    pub fn sustained_periods(&self, warmup: Time) -> Vec<Period> {
        let rates: Vec<f64> = self.workflows.iter().map(|workflow| self.rate(workflow)).collect();
        let mut all = vec![Period::as_written(warmup); self.workflows.len()];
        for group in self.groups() {
            for (&index, period) in
                group.iter().zip(self.periods(&group, &rates, warmup, Time::ZERO))
            {
                all[index] = period;
            }
        }
        all
    }
}
