//! Pilot runs of one group of workflows under one policy, on seeds of their own.

use crate::engine::{Key, Time};
use crate::model::{Arrivals, Change, Model, Workflow};
use crate::plan::{Plan, WorkflowPlan};
use crate::policy::Policy;
use crate::sim::{self, Census, Line, Options, Place, Setup, Simulator, Tally};
use crate::study::try_each;
use rand::Rng;
use rayon::prelude::*;
use std::collections::BTreeMap;

/// The bins of a census.
pub(in crate::study) const BINS: u32 = 32;

/// A group of workflows as it would go on for ever: without its faults, and with its services as they
/// end up.
pub(super) struct Pilot {
    pub model: Model,
    pub plan: Plan,
    /// The places whose calls wait in each line.
    pub lines: BTreeMap<Line, Vec<Place>>,
    /// By workflow, its arrivals a second, and the effort of one instance. Runs make both better.
    pub rates: Vec<f64>,
    efforts: Vec<f64>,
    key: Key,
}

impl Pilot {
    /// The pilot of the workflows that are `members`, with the services as they are at the `end`.
    pub fn new(
        whole: &Model,
        policy: &Policy,
        members: &[usize],
        end: Time,
        seed: u64,
    ) -> Result<Pilot, sim::Error> {
        let mut model = Model {
            workflows: members.iter().map(|&index| whole.workflows[index].clone()).collect(),
            data: whole.data.clone(),
            pools: whole.pools.clone(),
            services: whole.services.clone(),
            activities: whole.activities.clone(),
            generators: Vec::new(),
            faults: Vec::new(),
        };
        for workflow in &mut model.workflows {
            workflow.start = Time::ZERO;
        }
        for service in &mut model.services {
            let last = service.changes.drain(..).rfind(|change| change.at < end);
            service.changes =
                last.map(|last| Change { at: Time::ZERO, ..last }).into_iter().collect();
        }
        let policy = Policy {
            invocations: members.iter().map(|&index| policy.invocations[index].clone()).collect(),
            deadlines: members.iter().map(|&index| policy.deadlines[index].clone()).collect(),
            clients: policy.clients.clone(),
            pools: policy.pools.clone(),
            ..*policy
        };
        // This checks that the policy fits, which finding the lines takes for granted.
        Simulator::new(&model, &policy, Options::default())?;
        let mut lines = BTreeMap::<Line, Vec<Place>>::new();
        for place in (0..members.len()).flat_map(|workflow| Place::all(&model, &policy, workflow)) {
            if let Some(line) = place.line(&model, &policy) {
                lines.entry(line).or_default().push(place);
            }
        }
        let mut pilot = Pilot {
            rates: model.workflows.iter().map(|workflow| model.rate(workflow)).collect(),
            efforts: Vec::new(),
            plan: Plan { policy, workflows: vec![WorkflowPlan::default(); members.len()] },
            lines,
            model,
            key: Key::new(seed).named("pilot"),
        };
        pilot.efforts = pilot.efforts_under(Setup::default(), None)?;
        Ok(pilot)
    }

    pub fn policy(&self) -> &Policy {
        &self.plan.policy
    }

    /// The arrivals a second of all its workflows. Lone instances count as one a second.
    pub fn rate(&self) -> f64 {
        let rate: f64 = self.rates.iter().sum();
        if rate > 0.0 { rate } else { 1.0 }
    }

    /// The effort of one simulated second, on the quickest path.
    pub fn effort(&self) -> f64 {
        self.per_second(&self.efforts)
    }

    fn per_second(&self, efforts: &[f64]) -> f64 {
        let rate = |&rate: &f64| if rate > 0.0 { rate } else { 1.0 };
        self.rates.iter().map(rate).zip(efforts).map(|(rate, effort)| rate * effort).sum()
    }

    fn efforts_under(&self, setup: Setup, seen: Option<&Tally>) -> Result<Vec<f64>, sim::Error> {
        let simulator =
            Simulator::with_setup(&self.model, self.policy(), Options::default(), setup)?;
        let servers = |line: &Line| f64::from(self.model.pools[line.pool].servers);
        let crowd: f64 = match seen {
            Some(tally) => tally
                .backlog
                .iter()
                .map(|own| own.calls.last().map_or(0.0, |calls| calls.min(servers(&own.line))))
                .sum(),
            None => self.lines.keys().map(servers).sum::<f64>().min(self.rate() * self.flow_time()),
        };
        let clients = |workflow: &Workflow| match workflow.arrivals {
            Arrivals::Closed { clients, .. } => f64::from(clients),
            _ => 0.0,
        };
        let crowd = crowd + self.model.workflows.iter().map(clients).sum::<f64>();
        let effort = |workflow: usize| {
            simulator.effort(workflow, seen.map(|tally| &tally.workflows[workflow]), crowd)
        };
        Ok((0..self.model.workflows.len()).map(effort).collect())
    }

    /// The effort of one simulated second under a census, which needs the calendar.
    pub fn census_effort(&self, seen: Option<&Tally>) -> Result<f64, sim::Error> {
        let census = Some(Census { bin: Time(1), bins: 1 });
        Ok(self.per_second(&self.efforts_under(Setup { census, ..Setup::default() }, seen)?))
    }

    /// Takes the efforts, and the rates of closed-loop clients, from a run of this `length`.
    pub fn learn(&mut self, seen: &Tally, length: Time) -> Result<(), sim::Error> {
        for (index, workflow) in self.model.workflows.iter().enumerate() {
            if let Arrivals::Closed { clients, .. } = workflow.arrivals {
                let returns = seen.workflows[index].arrived().saturating_sub(clients.into());
                self.rates[index] = returns.max(1) as f64 / length.secs();
            }
        }
        self.efforts = self.efforts_under(Setup::default(), Some(seen))?;
        Ok(())
    }

    /// `count` runs of `model`. Those with one `purpose` meet the same draws.
    pub fn runs<T: Send>(
        &self,
        (model, setup): (&Model, Setup),
        purpose: Key,
        count: u32,
        keep: impl Fn(u32, Tally) -> T + Sync + Send,
    ) -> Result<Vec<T>, sim::Error> {
        let simulator = Simulator::with_setup(model, self.policy(), Options::default(), setup)?;
        let seed = self.key.join(purpose).stream().next_u64();
        try_each((0..count).into_par_iter(), |run| Ok(keep(run, simulator.run(seed, run)?)))
    }

    /// Runs that count the backlog for this `length`, and begin with `ballast`.
    pub fn census(
        &self,
        length: Time,
        ballast: Vec<(Place, u32)>,
        purpose: &str,
        count: u32,
    ) -> Result<Vec<Tally>, sim::Error> {
        let bin = Time((length.0 / u64::from(BINS)).max(1));
        let mut model = self.model.clone();
        for workflow in &mut model.workflows {
            workflow.instances = None;
            workflow.duration = Some(bin * BINS.into());
        }
        let census = Some(Census { bin, bins: BINS });
        let setup = Setup { ballast, census, clients_think_first: true, ..Setup::default() };
        self.runs((&model, setup), Key::new(length.0).named(purpose), count, |_, mut tally| {
            tally.workflows.iter_mut().for_each(|own| own.latency = Default::default());
            tally
        })
    }

    /// So many `calls` for `line`, shared among its places as the calls of a run were.
    pub fn ballast(&self, line: Line, calls: f64, seen: &Tally) -> Vec<(Place, u32)> {
        let places = &self.lines[&line];
        let made = |place: &Place| {
            seen.workflows[place.workflow].steps[place.step].calls[place.candidate].started as f64
        };
        let total: f64 = places.iter().map(made).sum();
        let mut shared = Vec::new();
        let (mut due, mut given) = (0.0, 0);
        for place in places {
            due +=
                calls * if total > 0.0 { made(place) / total } else { 1.0 / places.len() as f64 };
            let own = due.round() as u32 - given;
            given += own;
            shared.push((*place, own));
        }
        shared
    }
}
