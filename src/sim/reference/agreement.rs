//! Over random models with every feature, the fast paths, the core and the reference agree. Each run
//! also checks that nothing is left in flight.

use super::random_models::{config, network, scenario};
use super::system::simulate;
use crate::engine::Time;
use crate::model::{Budget, Client, Experiment, Retry, Warmup, limits};
use crate::plan::plan;
use crate::policy::needs::{self, Need, Needs};
use crate::policy::{Invocation, Job, Policy, PoolView, Schedule, Situation};
use crate::scenario::{Overrides, Scenario};
use crate::sim::compile::build::compile;
use crate::sim::{CallTally, Ended, Line, Options, Outcome, Setup, Simulator, Tally, Watch};
use proptest::prelude::*;
use std::path::Path;
use std::sync::Arc;

/// A scenario, with its first policy planned.
struct Case {
    experiment: Experiment,
    policy: Policy,
    options: Options,
}

impl Case {
    fn new(text: &str) -> Case {
        let path = Path::new("random.toml");
        let scenario = Scenario::parse(&text.replace('@', "s"), path, &Overrides::default());
        let experiment =
            scenario.unwrap_or_else(|error| panic!("{error}")).points.remove(0).experiment;
        let options = Options {
            warmup: if let Warmup::Fixed(warmup) = experiment.warmup { warmup } else { Time::ZERO },
            horizon: experiment.horizon,
            sustain_load: experiment.sustains_load(),
            window: Some(Time::from_secs(10.0)),
            ..Options::default()
        };
        let policy = plan(&experiment.model, &experiment.policies[0], 1).unwrap().policy;
        Case { experiment, policy, options }
    }

    /// Each step follows its schedule at some visits, and calls twice with a time-out at the others.
    fn choose_schedules_during_the_run(&mut self) {
        for invocation in self.policy.invocations.iter_mut().flatten() {
            let Some(usual) = invocation.fixed().cloned() else { continue };
            let schedules = vec![usual, Schedule::sequential([0, 0], Time::from_secs(2.0))];
            let choose = |now: Situation| (now.elapsed.0 / 1_000_000_000 + now.round) as usize % 2;
            *invocation = Invocation::Chosen(Arc::new((schedules, choose)));
        }
    }

    /// The tally, and the instances in order.
    fn run(&self, policy: &Policy, options: Options) -> (Tally, Vec<Ended>) {
        let mut all = Vec::new();
        let watch = Watch { ended: Some(&mut |ended| all.push(*ended)), progress: None };
        let simulator = Simulator::new(&self.experiment.model, policy, options).unwrap();
        let tally = simulator.watch(self.experiment.seed, 0, watch).unwrap();
        all.sort_by_key(|ended| (ended.workflow, ended.number));
        (tally, all)
    }

    fn check_agreement(&self) -> Result<(), TestCaseError> {
        let core_only = Options { run_ahead: false, ..self.options };
        let (tally, instances) = self.run(&self.policy, core_only);
        let fast = self.run(&self.policy, self.options);
        prop_assert!(fast.1 == instances, "a fast path ends an instance otherwise");
        prop_assert!(fast.0 == tally, "a fast path counts otherwise");

        // Keeping stretches puts a station, which can run any discipline, in place of each plain pool.
        let stations = self.run(&self.policy, Options { stretches: 5, ..self.options }).0;
        prop_assert!(stations.workflows == tally.workflows && stations.pools == tally.pools);

        let program = compile(&self.experiment.model, &self.policy, core_only, Setup::default());
        let program = program.unwrap();
        let mut reference = simulate(&program, self.experiment.seed);
        reference.ended.sort_by_key(|ended| (ended.workflow, ended.number));
        for (own, expected) in instances.iter().zip(&reference.ended) {
            prop_assert_eq!(own, expected);
        }
        prop_assert_eq!(instances.len(), reference.ended.len());
        let steps = tally.workflows.iter().flat_map(|workflow| &workflow.steps);
        let calls: Vec<CallTally> = steps.flat_map(|step| step.calls.clone()).collect();
        for (site, (own, expected)) in calls.iter().zip(&reference.tallies).enumerate() {
            prop_assert_eq!(own, expected, "at site {}", site);
        }
        Ok(())
    }

    /// Adds every rule that cannot fire in this model, and expects the same results.
    fn check_idle_rules(&self) -> Result<(), TestCaseError> {
        let model = &self.experiment.model;
        let workflows = 0..model.workflows.len();
        let needs: Needs = workflows.map(|own| needs::under_policy(model, &self.policy, own)).sum();
        // A caller waits for a silent call until its time-out, however long that is.
        let can_be_silent = !needs.is_disjoint(Need::Failures | Need::Records);
        let can_retry = !needs.is_disjoint(
            Need::Errors
                | Need::WaitingRooms
                | Need::Admission
                | Need::Timeouts
                | Need::ScheduledTimeouts,
        );
        let add_to_client = |client: &mut Client| {
            if !can_be_silent {
                client.timeout = client.timeout.min(Time::from_secs(1e8));
            }
            if !can_retry && !can_be_silent {
                client.retry = Retry::immediate(3);
            }
            client.budget = client.budget.or(Some(Budget { ratio: 1.0, burst: 1e9 }));
        };
        let mut with_clients = self.policy.clone();
        with_clients.clients.iter_mut().for_each(add_to_client);
        let mut with_limits = self.policy.clone();
        with_limits.in_flight = with_limits.in_flight.or(Some(1_000_000));
        let mut with_rules = self.policy.clone();
        for (limited, ruled) in with_limits.pools.iter_mut().zip(&mut with_rules.pools) {
            limited.queue_limit = limited.queue_limit.or(Some(1_000_000));
            ruled.admission.push(Arc::new(|| Box::new(|_: &Job, _: &dyn PoolView| true)));
        }
        let (tally, instances) = self.run(&self.policy, self.options);
        for policy in [with_clients, with_limits, with_rules] {
            let (own, own_instances) = self.run(&policy, self.options);
            prop_assert!(own_instances == instances, "an idle rule ends an instance otherwise");
            prop_assert!(own.workflows == tally.workflows && own.pools == tally.pools);
        }
        Ok(())
    }
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn all_paths_agree_on_any_model(
        text in scenario(true),
        horizon in prop::option::weighted(0.1, 12..60),
        adapts in prop::bool::weighted(0.2),
    ) {
        let cut = horizon.map(|horizon| format!("horizon = {horizon}\n")).unwrap_or_default();
        let mut case = Case::new(&(cut + &text));
        if adapts {
            case.choose_schedules_during_the_run();
        }
        case.check_agreement()?;
    }

    #[test]
    fn all_paths_agree_on_networks_that_mostly_run_ahead(text in network()) {
        Case::new(&text).check_agreement()?;
    }

    #[test]
    fn a_rule_that_never_fires_changes_nothing(text in scenario(true)) {
        Case::new(&text).check_idle_rules()?;
    }
}

#[test]
fn all_paths_agree_on_the_schedules_that_planners_adapt() {
    for invoke in ["adaptive", "dynamic"] {
        let case = Case::new(&format!(
            "services.s.time.lognormal = {{ median = 1, sigma = 1 }}
             activities.a.services = ['s', 's', 's']
             workflows.w = {{ flow = ['a', 'a', {{ loop = {{ flow = 'a', repeat = 0.1 }} }}], instances = 2000, deadline = 7, target = 0.95 }}
             policies.p.invoke = '{invoke}'"
        ));
        assert!(case.policy.invocations[0].iter().any(|own| own.fixed().is_none()), "{invoke}");
        case.check_agreement().unwrap();
    }
}

/// One stream floods its pool behind a step that could run ahead, and another has a pool of its own.
#[test]
fn a_flood_cuts_its_own_streams_at_the_same_instant_on_every_path() {
    let case = Case::new(
        "warmup = 0
         services = { hop.time = '1ms', s = { time = 1, servers = 1 }, t = { time = 1, servers = 1 } }
         workflows.w = { flow = ['hop', 's', 'hop'], arrivals.every = '1us', instances = 900_000 }
         workflows.v = { flow = ['t', 't'], arrivals.every = 3, instances = 50 }",
    );
    let [fast, core] = [true, false].map(|run_ahead| {
        let setup = Setup { unstable: vec![Line { pool: 0, rank: 0 }], ..Setup::default() };
        let options = Options { run_ahead, ..case.options };
        Simulator::with_setup(&case.experiment.model, &case.policy, options, setup)
            .unwrap()
            .run(1, 0)
            .unwrap()
    });
    assert!(fast == core && fast.overflowed);
    // A thousand more are on their way to the pool.
    assert_eq!(fast.workflows[0].count(Outcome::Unfinished), limits::BACKLOG as u64 + 1 + 1_000);
    assert_eq!(fast.workflows[1].count(Outcome::OnTime), 50);
}

/// Calls with one deadline that came at one instant have had different shares of their work.
#[test]
fn look_ahead_does_not_go_by_the_order_in_which_a_pool_keeps_its_calls() {
    let case = Case::new(
        "seed = 708
         warmup = 0
         services.s1 = { time.samples = [3, 1], servers = 2 }
         activities.a1 = { services = ['s1'], persistence = 0.1 }
         workflows.w0 = { flow = 'a1', arrivals.closed = { clients = 3, think = 1 }, instances = 56, deadline = 10 }
         policies.p = { losers = 'dequeue', deadlines = 'ed', discipline.round_robin.quantum = 1, admission = 'look_ahead', timeout = 2, retry = 2 }",
    );
    case.check_agreement().unwrap();
}

/// Running ahead changes which slots instances get, and so whose old timers they would meet.
#[test]
fn an_instance_is_not_escalated_in_the_turn_of_one_that_has_ended() {
    let case = Case::new(
        "seed = 168
         warmup = 6
         services.s0.time = 0
         services.s1 = { time = { samples = [0, 2] }, servers = 1 }
         services.s4.time.samples = [1, 0]
         activities = { a0.services = ['s1'], a1.services = ['s0'] }
         workflows.w0 = { flow = { dag = { a = { flow = 's4' }, b = { flow = 'a0' }, c = { flow = 's0', after = ['a'] }, d = { flow = 's0', after = ['a', 'b'] } } }, arrivals = { closed = { clients = 3, think = 1 } }, instances = 13, deadline = 7 }
         workflows.w1 = { flow = { xor = [{ p = 0.3, flow = 's0' }, { p = 0.7, flow = { loop = { flow = 's4', repeat = 0.4 } } }] }, arrivals = { every = 2 }, instances = 1, deadline = 2 }
         policies.p = { deadlines = { given = { a0 = 2, a1 = 4 } }, slack = 'none' }",
    );
    case.check_agreement().unwrap();
}
