//! Plans for services that queue. A hedge is work for a server, so plans are tried on the real queues.

use crate::analysis::loads;
use crate::engine::Time;
use crate::model::{Change, Model, Workflow};
use crate::plan::direct::Aim;
use crate::plan::trials::trial::{self, Figures};
use crate::plan::{Caveats, Error, Plan, Prediction};
use crate::policy::Policy;
use crate::policy::needs::{self, Need, Needs};
use crate::sim::{Options, Outcome, Simulator, Tally};
use crate::stats::{Estimate, Ratio};

/// The visits of each trial.
const VISITS: f64 = 6e5;
/// The most work of a trial without hedges, in the units of [`Simulator::effort`].
const WORK: f64 = 2.5e7;
/// The efforts that are tried in each round, and the halvings between the best and the one below.
const EFFORTS: [f64; 8] = [0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9, 1.0];
const HALVINGS: usize = 3;

struct Trial {
    plan: Plan,
    effort: f64,
    runs: Vec<Tally>,
    figures: Vec<Figures>,
    /// In each run, the highest miss rate of a workflow over its budget.
    strain: Vec<f64>,
}

/// The mean of `values`, and its standard error.
fn mean(values: impl Iterator<Item = f64>) -> (f64, f64) {
    let estimate = Estimate::mean(&values.map(Ratio::single).collect::<Vec<_>>());
    estimate.map_or((f64::INFINITY, 0.0), |mean| (mean.value, mean.margin().unwrap_or(0.0) / 2.4))
}

impl Trial {
    fn meets(&self) -> bool {
        let (strain, error) = mean(self.strain.iter().copied());
        strain + 2.5 * error <= 1.0
    }

    /// The cheaper of two that meet the targets. Otherwise a plan has to be surer beyond doubt to
    /// replace one that is cheaper.
    fn beats(&self, other: &Trial) -> bool {
        let cost = |trial: &Trial| trial.figures.iter().map(|figures| figures.cost).sum::<f64>();
        if self.meets() || other.meets() {
            return self.meets() && (!other.meets() || cost(self) < cost(other));
        }
        let (gain, error) =
            mean(other.strain.iter().zip(&self.strain).map(|(other, own)| other - own));
        gain > if cost(self) < cost(other) { 0.0 } else { 2.5 * error }
    }
}

/// What short trials can show: anything that stays as it is.
const SUPPORTED: Needs = enumset::enum_set_difference!(Need::FLAT, Need::CHANGING);

/// What the trials of `workflow` are too short to show, if anything.
pub(crate) fn unmodelled(
    model: &Model,
    policy: &Policy,
    workflow: &Workflow,
) -> Option<&'static str> {
    let (pools, loads) = (model.pools_of(workflow), loads(model, policy));
    // A queue at this load takes about so many calls to forget that it began empty.
    let relaxation =
        |load: f64| if load < 1.0 { 4.0 / (1.0 - load).powi(2) } else { f64::INFINITY };
    let queueing = pools.iter().map(|&pool| relaxation(loads[pool].nominal)).fold(0.0, f64::max);
    let visits: f64 = workflow.flow().visits().iter().sum();
    let work: f64 = workflow.steps().iter().map(|&activity| model.usual_time(activity)).sum();
    let filling = 5.0 * work * workflow.arrivals.steady_rate().unwrap_or(0.0);
    let slow = workflow.is_endless()
        && queueing.max(filling) * visits > 0.05 * VISITS / f64::from(trial::RUNS);
    let sandboxed = model.services_of(workflow).any(|service| service.sandbox.is_some());
    let builds_up = slow || sandboxed && workflow.is_endless();
    let workflows = 0..model.workflows.len();
    let needs = workflows.map(|index| needs::under_policy(model, policy, index)).sum();
    needs::declined(needs, SUPPORTED).or(builds_up.then_some("a state that takes long to build up"))
}

/// `model` with each service slowed by the mean wait that its calls met.
fn slowed(model: &Model, runs: &[Tally]) -> Model {
    let mut slowed = model.clone();
    for service in &mut slowed.services {
        let pools = service
            .pool
            .into_iter()
            .flat_map(|pool| runs.iter().map(move |run| run.pools[pool].calls));
        let (wait, calls) = pools.fold((0.0, 0.0), |(wait, calls), own| {
            (wait + own.wait as f64 / 1e9, calls + own.started as f64)
        });
        let factor = 1.0 + wait / (calls * service.time.mean()).max(1e-9);
        let (time, scale, failure) = service.behaviour_at(Time::ZERO);
        let time = time.recorded().is_none().then(|| time.clone());
        service.changes = vec![Change {
            at: Time::ZERO,
            time,
            scale: scale * factor.min(1e3),
            failure: Some(failure),
        }];
    }
    slowed
}

/// The visits of each trial: fewer where they are slow to simulate, as under short quanta.
fn affordable_visits(model: &Model, policy: &Policy) -> f64 {
    let Ok(simulator) = Simulator::new(model, policy, Options::default()) else { return VISITS };
    let of_a_visit = |(index, workflow): (usize, &Workflow)| {
        simulator.effort(index, None, 0.0) / workflow.flow().visits().iter().sum::<f64>().max(1.0)
    };
    VISITS.min(WORK / model.workflows.iter().enumerate().map(of_a_visit).fold(1.0, f64::max))
}

/// The cheapest plan that meets the `budgets` of the workflows in trials, or else the surest. `build`
/// plans for a model of idle services; with no aim it does not hedge.
pub(crate) fn settle(
    model: &Model,
    budgets: &[Option<f64>],
    seed: u64,
    build: impl Fn(&Model, Option<Aim>) -> Result<Plan, Error>,
) -> Result<Plan, Error> {
    let short = trial::shortened(model, affordable_visits(model, &build(model, None)?.policy));
    let attempt = |idle: &Model, effort: f64| -> Result<Trial, Error> {
        let plan = build(idle, (effort > 0.0).then_some(Aim::Effort(effort)))?;
        let runs = trial::runs(
            &short,
            &plan.policy,
            Options { sustain_load: true, ..Options::default() },
            seed,
        );
        let strain = |run: &Tally| {
            let each = run.workflows.iter().zip(budgets).filter_map(|(counted, &budget)| {
                Some(
                    (1.0 - counted.count(Outcome::OnTime) as f64 / counted.arrived().max(1) as f64)
                        / budget?.max(1e-12),
                )
            });
            each.fold(0.0, f64::max)
        };
        let figures = short.workflows.iter().enumerate().map(|(index, workflow)| {
            Figures::of(model, workflow, runs.iter().map(|run| &run.workflows[index]))
        });
        Ok(Trial {
            effort,
            figures: figures.collect(),
            strain: runs.iter().map(strain).collect(),
            runs,
            plan,
        })
    };
    let mut best = attempt(model, 0.0)?;
    for _ in 0..2 {
        let (idle, before) = (slowed(model, &best.runs), best.strain.clone());
        let consider = |best: &mut Trial, effort: f64| -> Result<(bool, bool), Error> {
            let trial = attempt(&idle, effort)?;
            // More hedging only makes an overload worse.
            let outcome = (
                trial.meets(),
                mean(trial.strain.iter().copied()).0
                    > 3.0 * mean(before.iter().copied()).0.max(1.0),
            );
            if trial.beats(best) {
                *best = trial;
            }
            Ok(outcome)
        };
        let mut below = 0.0;
        for effort in EFFORTS {
            let (meets, overloads) = consider(&mut best, effort)?;
            let mut ends = (below, effort);
            for _ in 0..if meets && best.effort > 0.0 { HALVINGS } else { 0 } {
                let middle = f64::midpoint(ends.0, ends.1);
                *if consider(&mut best, middle)?.0 { &mut ends.1 } else { &mut ends.0 } = middle;
            }
            if meets || overloads {
                break;
            }
            below = effort;
        }
        if best.strain == before {
            break;
        }
    }
    let mut plan = best.plan;
    for ((own, figures), _) in plan
        .workflows
        .iter_mut()
        .zip(best.figures)
        .zip(budgets)
        .filter(|(_, budget)| budget.is_some())
    {
        own.prediction = Some(Prediction::new(figures.miss, figures.calls, figures.cost));
        (own.caveats, own.best_attainable, own.attainable_deadline) =
            (Caveats::default(), None, None);
        own.planned_miss = Some(figures.miss);
        own.steps.iter_mut().for_each(|step| step.expected = None);
    }
    Ok(plan)
}
