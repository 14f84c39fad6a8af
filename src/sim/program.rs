//! A model and a policy, compiled to dense tables.

use super::player::{Lead, Player};
use super::rank::Ranks;
use super::run_ahead::{self, Mode};
use super::sampler::ContextPicker;
use super::site::{Site, repeated_calls};
use super::{Error, Line, Options, Place, Setup, Slots};
use crate::engine::{Chance, Key, Time};
use crate::model::{Client, Effect, Flow, Model, Outage, Period, Task, Workflow};
use crate::policy::{Deadlines, Invocation, Policy};
use std::collections::HashMap;
use std::ops::Range;

/// No index. As a node, the end of the flow.
pub(super) const NONE: u32 = u32::MAX;

/// A flow is a graph of nodes along which tokens move. The steps of all workflows take the first
/// node numbers, and the gateways follow.
pub(super) struct Program<'a> {
    pub model: &'a Model,
    pub policy: &'a Policy,
    pub options: Options,
    pub setup: Setup,
    pub ranks: Ranks,
    pub workflows: Vec<Graph<'a>>,
    pub steps: Vec<Step<'a>>,
    gateways: Vec<Gateway>,
    /// For each node, a number above those of all the nodes that follow it, loops aside.
    pub upstream: Vec<u32>,
    pub sites: Vec<Site<'a>>,
    pub has_dag: bool,
    /// For each pool, whether it needs a station.
    pub managed: Vec<bool>,
    /// For each pool, the period of the streams that use it.
    pub pool_periods: Vec<Period>,
    /// The lines in which calls can wait, in rising order, if the setup speaks of any.
    pub lines: Vec<Line>,
}

/// What is compiled for a workflow as a whole.
pub(super) struct Graph<'a> {
    pub entry: u32,
    pub steps: Range<usize>,
    pub sites: Range<usize>,
    pub period: Period,
    /// Instances that arrive in one of these, or from `judged_before` on, are not judged.
    pub outages: Vec<Outage>,
    pub judged_before: Time,
    pub slots: Slots,
    /// Whether it can call a line that is unstable.
    pub held_up: bool,
    /// The words that an instance keeps: the policy's, then those of joins and loops.
    pub words: usize,
    /// Whether any of them is still in use when an instance completes.
    pub remembers: bool,
    /// Whether it never touches the calendar and meets no other workflow.
    pub apart: bool,
    pub deadline: Time,
    pub escalates: bool,
    /// Prices of escalation are summed as multiples of this, so that their order does not matter.
    pub price_unit: f64,
    /// The length of the windows of results over time.
    pub window: Option<Time>,
    pub pools: Vec<usize>,
    /// Set if a verdict needs misses by context.
    pub contexts: Option<ContextPicker<'a>>,
    /// The logs by whose blocks of time a verdict needs them.
    pub leads: Vec<Lead<'a>>,
}

pub(super) struct Step<'a> {
    pub mode: Mode,
    pub next: u32,
    /// The word that counts the rounds of the innermost loop, if there is one.
    pub round: u32,
    /// The site of its activity's first service; the others follow.
    pub site: u32,
    pub rank: u64,
    /// The mean time of the first service, if the workflow has a deadline. A late instance is blamed
    /// on the visit that exceeds it most.
    pub usual: Option<Time>,
    pub invocation: &'a Invocation,
    /// Set if more than the schedule decides its calls.
    pub client: Option<&'a Client>,
    pub services: usize,
    /// The workflow's deadline.
    pub deadline: Time,
    /// Set if its instances can be escalated.
    pub watched: Option<Watched<'a>>,
}

pub(super) struct Watched<'a> {
    pub deadlines: &'a dyn Deadlines,
    pub fixed: Option<Time>,
    /// The step's number in its workflow, and the words of the loops around it, outermost first.
    pub step: usize,
    pub loops: Vec<u32>,
    /// The price of undoing a visit, in [`Graph::price_unit`]s.
    pub price: u64,
    /// Whether a visit counts as work.
    pub counts: bool,
}

pub(super) struct Gateway {
    pub rule: Rule,
    pub targets: Vec<u32>,
}

#[repr(u8)]
pub(super) enum Rule {
    /// A token to each target.
    Fork,
    /// Keeps the number of tokens seen in `word`, and the latest one's time in the word after it.
    Join {
        word: u32,
        count: u64,
    },
    Choice {
        purpose: Key,
        round: u32,
        chances: Vec<Chance>,
    },
    /// The first target leaves the loop, and the second goes round again.
    Repeat {
        purpose: Key,
        round: u32,
        chance: Chance,
    },
}

impl<'a> Program<'a> {
    pub fn compile(
        model: &'a Model,
        policy: &'a Policy,
        options: Options,
        setup: Setup,
    ) -> Result<Self, Error> {
        let mut program = Program {
            model,
            policy,
            options,
            setup,
            ranks: Ranks::new(model),
            workflows: Vec::new(),
            steps: Vec::new(),
            gateways: Vec::new(),
            upstream: Vec::new(),
            sites: Vec::new(),
            has_dag: false,
            managed: Vec::new(),
            pool_periods: vec![Period::as_written(Time::ZERO); model.pools.len()],
            lines: Vec::new(),
        };
        for (index, workflow) in model.workflows.iter().enumerate() {
            let invocations = policy.invocations.get(index).filter(|all| {
                index < policy.deadlines.len()
                    && policy.pools.len() == model.pools.len()
                    && fits(model, workflow, all)
            });
            invocations.ok_or_else(|| Error::Policy(workflow.name.clone()))?;
        }
        program.managed =
            policy.pools.iter().map(|pool| !pool.is_plain() || options.stretches > 0).collect();
        let sandboxed = model.services.iter().filter(|service| service.sandbox.is_some());
        sandboxed.filter_map(|service| service.pool).for_each(|pool| program.managed[pool] = true);
        for fault in &model.disruptions {
            let Effect::Stall(services) = &fault.effect else { continue };
            services
                .iter()
                .filter_map(|&service| model.services[service].pool)
                .for_each(|pool| program.managed[pool] = true);
        }
        let ahead = options.run_ahead
            && model.disruptions.is_empty()
            && options.horizon.is_none()
            && !policy.deadlines.iter().flatten().any(|deadlines| deadlines.observes_pools())
            && policy.in_flight.is_none();
        // Only calls that are on the calendar can be counted, or seen to come from an unstable line.
        let mut on_calendar = program.managed.clone();
        for line in &program.setup.unstable {
            on_calendar[line.pool] = true;
        }
        if program.setup.census.is_some() || !program.setup.ballast.is_empty() {
            on_calendar.fill(true);
        }
        let modes = run_ahead::modes(model, policy, &on_calendar, ahead);
        let mut site_ends = vec![0];
        for (index, workflow) in model.workflows.iter().enumerate() {
            program.add_steps(
                workflow,
                &policy.invocations[index],
                policy.deadlines[index].as_deref(),
                &modes[index],
            );
            site_ends.push(program.sites.len());
        }
        let periods = match &program.setup.periods[..] {
            [] if options.sustain_load => model.sustained_periods(options.warmup),
            [] => vec![Period::as_written(options.warmup); model.workflows.len()],
            given => given.to_vec(),
        };
        program.upstream = vec![0; program.steps.len()];
        let apart = run_ahead::apart(model, &modes, ahead && !policy.escalates());
        let mut first = 0;
        for (workflow, modes) in model.workflows.iter().zip(&modes) {
            let mut linker = Linker {
                program: &mut program,
                first,
                words: policy.memory,
                draws: 0,
                loops: false,
                around: Vec::new(),
                linked: 0,
            };
            let entry = linker.link(workflow.flow(), NONE, NONE);
            let Linker { words, loops, .. } = linker;
            let judged = workflow.target.and(model.contexts_of(workflow));
            let index = program.workflows.len();
            let mut period = Period::as_written(Time::ZERO);
            if !workflow.arrivals.is_alone() {
                period = periods[index];
                for pool in model.pools_of(workflow) {
                    program.pool_periods[pool] = period;
                }
            }
            let last_judged = match options.horizon.zip(workflow.deadline) {
                Some((horizon, deadline)) if deadline > horizon => None,
                Some((horizon, deadline)) => Some(horizon - deadline),
                None => Some(Time::NEVER),
            };
            program.workflows.push(Graph {
                entry,
                sites: site_ends[index]..site_ends[index + 1],
                period,
                outages: model.outages(workflow),
                judged_before: last_judged.map_or(Time::ZERO, |last| last + Time(1)),
                slots: Slots::of(model, workflow),
                held_up: false,
                steps: first..first + modes.len(),
                words,
                remembers: policy.memory > 0 || loops,
                apart: apart[index],
                deadline: workflow.deadline.unwrap_or(Time::NEVER),
                escalates: policy.deadlines[index].is_some(),
                price_unit: price_unit(model, workflow),
                window: options
                    .window
                    .filter(|&window| window > Time::ZERO && !workflow.arrivals.is_alone()),
                pools: model.pools_of(workflow),
                contexts: judged.and_then(|(data, _)| ContextPicker::new(data)),
                leads: judged_leads(model, workflow),
            });
            first += modes.len();
        }
        if program.setup.census.is_some() || !program.setup.unstable.is_empty() {
            program.find_lines();
        }
        Ok(program)
    }

    /// Tells each site its line, and whether that is unstable.
    fn find_lines(&mut self) {
        let (model, policy) = (self.model, self.policy);
        let places = (0..model.workflows.len()).flat_map(|index| Place::all(model, policy, index));
        let queued: Vec<(Place, Line)> =
            places.filter_map(|place| Some((place, place.line(model, policy)?))).collect();
        self.lines = queued.iter().map(|&(_, line)| line).collect();
        self.lines.sort_unstable();
        self.lines.dedup();
        for (place, line) in queued {
            let graph = &mut self.workflows[place.workflow];
            let first = self.steps[graph.steps.start + place.step].site as usize;
            let site = &mut self.sites[first + place.candidate];
            site.line = self.lines.partition_point(|&other| other < line) as u32;
            site.unstable = self.setup.unstable.binary_search(&line).is_ok();
            graph.held_up |= site.unstable;
        }
    }

    #[inline(always)]
    pub fn gateway(&self, node: u32) -> &Gateway {
        &self.gateways[node as usize - self.steps.len()]
    }

    fn add_steps(
        &mut self,
        workflow: &'a Workflow,
        invocations: &'a [Invocation],
        deadlines: Option<&'a dyn Deadlines>,
        modes: &[Mode],
    ) {
        let model = self.model;
        let repeated = repeated_calls(model, workflow);
        let leads = model.leads(workflow);
        let listers = steps_that_list(model, workflow, &leads);
        let (mut occurrences, price_unit) = (Occurrences::default(), price_unit(model, workflow));
        for (step, &index) in workflow.steps().iter().enumerate() {
            let activity = &model.activities[index];
            let usual = |_| Time::from_secs(model.usual_time(index));
            self.steps.push(Step {
                mode: modes[step],
                next: NONE,
                round: NONE,
                site: self.sites.len() as u32,
                rank: Ranks::step(step),
                usual: workflow.deadline.map(usual),
                deadline: workflow.deadline.unwrap_or(Time::NEVER),
                watched: deadlines.map(|deadlines| Watched {
                    deadlines,
                    fixed: deadlines.fixed(step),
                    step,
                    loops: Vec::new(),
                    price: (activity.escalation_cost() / price_unit).round() as u64,
                    counts: !activity.transit,
                }),
                invocation: &invocations[step],
                client: run_ahead::rules(model, self.policy, index, &invocations[step]),
                services: activity.services.len(),
            });
            let visit = Key::default().named(&activity.name).with(occurrences.next(index));
            let mut listings = Occurrences::default();
            for (&index, &repeated) in activity.services.iter().zip(&repeated[step]) {
                let service = &model.services[index];
                let player = listers.get(&index).and_then(|steps| {
                    let earlier = steps.partition_point(|&other| other < step);
                    Player::new(model, (index, leads[&index]), (earlier as u64, steps.len() as u64))
                });
                self.sites.push(Site::new(
                    model,
                    activity,
                    index,
                    (workflow, deadlines.is_some()),
                    (repeated, player),
                    (visit, visit.named(&service.name).with(listings.next(index))),
                ));
            }
        }
    }
}

fn judged_leads<'a>(model: &'a Model, workflow: &Workflow) -> Vec<Lead<'a>> {
    let leads = model.ordered_leads(workflow).into_iter().filter(|_| workflow.target.is_some());
    leads.filter_map(|(service, _)| Lead::new(model, service)).collect()
}

/// For each service that has a lead, the steps of `workflow` that list it.
fn steps_that_list(
    model: &Model,
    workflow: &Workflow,
    leads: &indexmap::IndexMap<usize, usize>,
) -> HashMap<usize, Vec<usize>> {
    let mut listers: HashMap<usize, Vec<usize>> = HashMap::new();
    for (step, &activity) in workflow.steps().iter().enumerate() {
        for &service in
            model.activities[activity].services.iter().filter(|&own| leads.contains_key(own))
        {
            let steps = listers.entry(service).or_default();
            if steps.last() != Some(&step) {
                steps.push(step);
            }
        }
    }
    listers
}

/// A power of two of which the dearest escalation is about 2^62.
fn price_unit(model: &Model, workflow: &Workflow) -> f64 {
    let prices = workflow.steps().iter().map(|&index| model.activities[index].escalation_cost());
    2f64.powi(prices.fold(1e-200, f64::max).log2() as i32 - 62)
}

fn fits(model: &Model, workflow: &Workflow, invocations: &[Invocation]) -> bool {
    let fits = |(&activity, invocation): (&usize, &Invocation)| {
        let services = model.activities[activity].services.len();
        let attempts = invocation.fixed().map(|schedule| schedule.attempts());
        attempts.is_none_or(|all| !all.is_empty() && all.iter().all(|a| a.candidate < services))
    };
    invocations.len() == workflow.steps().len()
        && workflow.steps().iter().zip(invocations).all(fits)
}

/// Counts how often each index has come up before.
#[derive(Default)]
struct Occurrences(HashMap<usize, u64>);

impl Occurrences {
    fn next(&mut self, index: usize) -> u64 {
        *self.0.entry(index).and_modify(|count| *count += 1).or_default()
    }
}

/// Joins one workflow's steps up, from the end backwards.
struct Linker<'p, 'a> {
    program: &'p mut Program<'a>,
    first: usize,
    words: usize,
    draws: u64,
    loops: bool,
    /// The words of the loops that are being linked.
    around: Vec<u32>,
    linked: u32,
}

impl Linker<'_, '_> {
    /// Returns the node at which `flow` is entered. `round` is the innermost loop's word.
    fn link(&mut self, flow: &Flow, next: u32, round: u32) -> u32 {
        match flow {
            Flow::Step(step) => {
                let node = self.first + step;
                let step = &mut self.program.steps[node];
                (step.next, step.round) = (next, round);
                step.watched.iter_mut().for_each(|watched| watched.loops.clone_from(&self.around));
                self.linked += 1;
                self.program.upstream[node] = self.linked;
                node as u32
            }
            Flow::Sequence(parts) => {
                parts.iter().rfold(next, |next, part| self.link(part, next, round))
            }
            Flow::And(parts) => {
                let join = self.join(parts.len(), next);
                let targets = parts.iter().map(|part| self.link(part, join, round)).collect();
                self.fork(targets, join)
            }
            Flow::Xor(branches) => {
                let targets =
                    branches.iter().map(|(_, flow)| self.link(flow, next, round)).collect();
                let chances = Chance::cumulative(branches.iter().map(|(p, _)| *p));
                let purpose = self.purpose();
                self.add(Rule::Choice { purpose, round, chances }, targets)
            }
            Flow::Loop { body, repeat } => {
                // The gateway and the body lead to each other, so the gateway's place comes first.
                let (round, place) = (self.reserve(1), self.program.gateways.len());
                let (purpose, chance) = (self.purpose(), Chance::new(*repeat));
                let node = self.add(Rule::Repeat { purpose, round, chance }, vec![next]);
                self.around.push(round);
                let body = self.link(body, node, round);
                self.around.pop();
                self.program.gateways[place].targets.push(body);
                self.loops = true;
                body
            }
            Flow::Dag(tasks) => {
                self.program.has_dag = true;
                let successors = Task::successors(tasks);
                let end = self.join(successors.iter().filter(|s| s.is_empty()).count(), next);
                let mut entries = vec![NONE; tasks.len()];
                for (index, task) in tasks.iter().enumerate().rev() {
                    let after =
                        self.fork(successors[index].iter().map(|&s| entries[s]).collect(), end);
                    let entry = self.link(&task.flow, after, round);
                    entries[index] = self.join(task.after.len(), entry);
                }
                let roots = tasks.iter().zip(entries).filter(|(task, _)| task.after.is_empty());
                self.fork(roots.map(|(_, entry)| entry).collect(), end)
            }
        }
    }

    fn fork(&mut self, targets: Vec<u32>, otherwise: u32) -> u32 {
        match targets[..] {
            [] => otherwise,
            [only] => only,
            _ => self.add(Rule::Fork, targets),
        }
    }

    fn join(&mut self, count: usize, next: u32) -> u32 {
        if count <= 1 {
            return next;
        }
        let word = self.reserve(2);
        self.add(Rule::Join { word, count: count as u64 }, vec![next])
    }

    fn reserve(&mut self, words: usize) -> u32 {
        self.words += words;
        (self.words - words) as u32
    }

    fn purpose(&mut self) -> Key {
        self.draws += 1;
        Key::default().named("gateway").with(self.draws)
    }

    fn add(&mut self, rule: Rule, targets: Vec<u32>) -> u32 {
        self.linked += 1;
        self.program.gateways.push(Gateway { rule, targets });
        self.program.upstream.push(self.linked);
        self.program.upstream.len() as u32 - 1
    }
}
