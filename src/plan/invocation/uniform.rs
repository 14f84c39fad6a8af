//! Uniform hedging: a count and one delay, which is all that most clients can express.

use super::planner::Planner;
use crate::analysis::Candidates;
use crate::engine::Time;
use crate::model::{Delay, Distribution, Hedge, Losers, Model, Service, Workflow};
use crate::plan::direct::Aim;
use crate::plan::direct::price::Tried;
use crate::plan::trials::trial;
use crate::plan::{Caveats, Prediction, StepPlan, WorkflowPlan};
use crate::policy::{Invocation, Policy, Schedule};

/// The delays that are tried from the longest down, and the halvings that follow, by formula and by trial.
const SCAN: u32 = 8;
const HALVINGS: [u32; 2] = [30, 4];
/// The least share of the cost that is worth a further call in the schedule, or a further trial.
const WORTH_SAVING: f64 = 1e-3;
/// The longest delay in a flow of several steps leaves this share of the first calls unanswered.
const RAREST: f64 = 1e-5;

/// `count` extra calls, a `delay` apart, that go round the `listed` services.
pub(crate) fn schedule(listed: &[usize], count: u32, delay: Time) -> Schedule {
    Schedule::of(
        listed
            .iter()
            .cycle()
            .zip(0..=u64::from(count))
            .map(|(&service, place)| (service, delay * place)),
    )
}

/// A step's services, those that it may call, and either its hedge to plan or its schedule.
struct Step {
    all: Candidates,
    listed: Vec<usize>,
    plan: Result<Hedge, Schedule>,
    /// The shortest delay that its records can speak for.
    least_delay: Time,
}

struct Uniform<'a> {
    model: &'a Model,
    workflow: &'a Workflow,
    steps: Vec<Step>,
    /// The other decisions, which trials need.
    base: &'a Policy,
    /// Whether formulas give the figures of a single visit, persistence aside.
    exact: bool,
    /// Whether a plan has to pass validation on the blocks of a joint trace.
    validates: bool,
    seed: u64,
}

impl Uniform<'_> {
    /// `patience` is from 0 to 1. A lone visit waits that share of the deadline; others wait until a
    /// quantile of their own times, the same for all.
    fn schedules(&self, count: u32, patience: f64, lone: bool) -> Vec<Schedule> {
        let deadline = self.workflow.deadline.unwrap_or_default();
        let one = |step: &Step| match step.plan {
            Ok(Hedge { count: most, delay }) => {
                let tick =
                    if let Delay::Planned(tick) = delay { tick.max(Time(1)) } else { Time(1) };
                let wait = match lone {
                    true => deadline.scaled(patience),
                    false => step.all.0[step.listed[0]]
                        .law
                        .quantile(1.0 - RAREST.powf(patience))
                        .min(deadline),
                };
                let least = step.least_delay.0.div_ceil(tick.0).max(1);
                schedule(&step.listed, count.min(most), tick * (wait.0 / tick.0).max(least))
            }
            Err(ref given) => given.clone(),
        };
        self.steps.iter().map(one).collect()
    }

    /// The calls of one visit to each step, if they were independent.
    fn rough_calls(&self, schedules: &[Schedule]) -> f64 {
        let calls = |(step, own): (&Step, &Schedule)| step.all.starts(own).iter().sum::<f64>();
        self.steps.iter().zip(schedules).map(calls).sum()
    }

    fn judge(&self, schedules: Vec<Schedule>, aim: f64) -> Tried<(Vec<Schedule>, Prediction)> {
        let (miss, margin, calls, cost) = if self.exact {
            let all = &self.steps[0].all;
            let activity = &self.model.activities[self.workflow.steps()[0]];
            let persistence = activity.persistence.unwrap_or(0.0);
            let (schedule, deadline) = (&schedules[0], self.workflow.deadline.unwrap_or_default());
            let (expected, first) = (
                all.expected(schedule, self.base.losers),
                &all.0[schedule.attempts()[0].candidate],
            );
            // Where slowness persists, the first call decides.
            let mix = |own: f64, free: f64| persistence * own + (1.0 - persistence) * free;
            let stuck = 1.0
                + schedule.attempts()[1..]
                    .iter()
                    .map(|attempt| first.law.late(attempt.offset))
                    .sum::<f64>();
            let miss = mix(first.law.late(deadline), all.waiting(schedule, deadline));
            (miss, 0.0, mix(stuck, expected.calls), mix(stuck * first.cost, expected.cost))
        } else {
            let invocations: Vec<_> = schedules.iter().cloned().map(Invocation::Fixed).collect();
            let trial = |rate: f64| {
                trial::alone(
                    self.model,
                    self.workflow,
                    invocations.clone(),
                    self.base,
                    rate,
                    self.seed,
                )
            };
            // Most plans are far from the aim, which a short trial shows.
            let mut short = [60.0, 15.0]
                .into_iter()
                .filter(|_| !self.validates)
                .map(|factor| trial(aim * factor));
            let clear = short.find(|short| {
                short.miss - short.margin > aim || short.miss + 2.0 * short.margin < aim
            });
            let figures = clear.unwrap_or_else(|| trial(aim * 4.0));
            let later = figures.later.filter(|_| self.validates).unwrap_or(0.0);
            (figures.miss, figures.margin.max(later), figures.calls, figures.cost)
        };
        let prediction = Prediction::new(miss, calls, cost);
        // One more call in the schedule has to save something.
        let extra =
            schedules.iter().map(|schedule| schedule.attempts().len()).max().unwrap_or(1) as f64;
        Tried {
            plan: (schedules, prediction),
            miss: miss + margin,
            cost: cost * (1.0 + WORTH_SAVING * extra),
        }
    }

    /// The cheapest schedules found that meet the aim, or else the surest, with their figures.
    fn plan(mut self, aim: Aim) -> (Vec<Schedule>, Option<Prediction>) {
        let most = self
            .steps
            .iter()
            .filter_map(|step| step.plan.as_ref().ok())
            .map(|hedge| hedge.count)
            .max()
            .unwrap_or(0);
        self.validates =
            aim.for_later().is_some() && self.model.contexts_of(self.workflow).is_some();
        let (mut aim, limit) = match aim {
            Aim::Budget(aim, limit) => (aim, limit),
            Aim::Effort(effort) => {
                let count = 1 + (effort.powi(4) * f64::from(most)) as u32;
                return (self.schedules(count, 0.6 * (1.0 - effort).powi(2), false), None);
            }
        };
        let lone = self.workflow.flow().visits() == [1.0];
        // Where not even the surest plan passes, there is only the plain aim.
        self.validates =
            self.validates && self.judge(self.schedules(most, 0.0, lone), limit).miss <= limit;
        if self.validates {
            aim = limit;
        }
        let attempt =
            |count: u32, patience: f64| self.judge(self.schedules(count, patience, lone), aim);
        let surest = attempt(most, 0.0);
        let aim = Aim::relaxed(aim, limit, surest.miss);
        let mut best = attempt(0, 0.0).better(surest, aim);
        // More calls meet more of the errors that end a visit, so the most are not always the surest.
        let refuses = self.model.services_of(self.workflow).any(Service::has_refusals);
        let settled = best.miss > aim && !refuses
            || best.miss <= aim
                && best
                    .plan
                    .0
                    .iter()
                    .zip(&self.steps)
                    .all(|(own, step)| step.plan.is_err() || own.attempts().len() == 1);
        for count in (1..=most).filter(|_| !settled) {
            // Trials are dear, and once a further call has saved nothing, more will not.
            let extra = best.plan.0.iter().map(|own| own.attempts().len() - 1).max().unwrap_or(0);
            if !self.exact && best.miss <= aim && extra + 1 < count as usize {
                break;
            }
            let mut meets = |patience: f64| {
                let tried = attempt(count, patience);
                let meets = tried.miss <= aim;
                best = best.clone().better(tried, aim);
                meets
            };
            let step = 1.0 / f64::from(SCAN);
            let Some(found) = (0..SCAN)
                .rev()
                .map(|place| f64::from(place) * step)
                .find(|&patience| meets(patience))
            else {
                continue;
            };
            let mut ends = (found, found + step);
            for _ in 0..HALVINGS[usize::from(!self.exact)] {
                let calls = |patience| self.rough_calls(&self.schedules(count, patience, lone));
                if !self.exact && calls(ends.0) < calls(ends.1) * (1.0 + WORTH_SAVING) {
                    break;
                }
                let middle = f64::midpoint(ends.0, ends.1);
                *if meets(middle) { &mut ends.0 } else { &mut ends.1 } = middle;
            }
        }
        (best.plan.0, Some(best.plan.1))
    }
}

impl Planner<'_> {
    /// A hedge that leaves before the next record would be credited with that record's later start.
    /// Records that are too sparse for any delay set no limit.
    fn least_delay(&self, workflow: &Workflow, activity: usize) -> Time {
        let services = self.model.activities[activity].services.iter();
        let clocks = services.filter_map(|&service| self.model.log_of(service)?.clock());
        let least = clocks.map(|clock| clock.resolution * 2).max().unwrap_or_default();
        if least * 2 < workflow.deadline.unwrap_or_default() { least } else { Time::ZERO }
    }

    pub fn plan_uniform(&self, workflow: &Workflow, aim: Aim, policy: &mut Policy) -> WorkflowPlan {
        let step = |(step, &activity): (usize, &usize)| Step {
            all: Candidates::new(self.model, &self.model.activities[activity], Time::ZERO),
            listed: self.shortlist(workflow, step, None),
            plan: self
                .settings
                .invoke_of(activity)
                .planned_hedge()
                .ok_or_else(|| self.given(workflow, step)),
            least_delay: self.least_delay(workflow, activity),
        };
        let (steps, caveats): (Vec<_>, _) = (
            workflow.steps().iter().enumerate().map(step).collect(),
            self.caveats(workflow, policy),
        );
        // Persistence alone has a formula too, for one service whose losers cost nothing.
        let persists = |&activity: &usize| {
            let (own, service) = (
                &self.model.activities[activity],
                &self.model.services[self.model.activities[activity].services[0]],
            );
            own.services.len() == 1
                && policy.rules(activity).is_none()
                && !service.can_err()
                && (own.compensation_of(service) == 0.0 || policy.losers == Losers::Abort)
                && !self.model.samples_jointly(workflow)
        };
        let exact = workflow.flow().visits() == [1.0]
            && (!caveats.dependent || persists(&workflow.steps()[0]))
            && !matches!(
                self.model.services_of(workflow).next().map(|service| &service.time),
                Some(Distribution::Cycle(_))
            );
        let (schedules, prediction) = Uniform {
            model: self.model,
            workflow,
            steps,
            base: policy,
            exact,
            validates: false,
            seed: self.seed,
        }
        .plan(aim);
        policy.invocations.push(schedules.iter().cloned().map(Invocation::Fixed).collect());
        WorkflowPlan {
            steps: schedules.into_iter().map(|schedule| StepPlan::new(schedule, None)).collect(),
            planned_miss: prediction
                .and_then(|prediction| prediction.on_time_rate)
                .map(|rate| 1.0 - rate),
            prediction,
            caveats: Caveats { dependent: false, ..caveats },
            ..WorkflowPlan::default()
        }
    }
}
