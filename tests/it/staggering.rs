//! The formulas and the planners of invocation.

use crate::random_models::config;
use crate::random_models::flow;
use crate::support::*;
use proptest::prelude::*;
use slackline::engine::Time;
use slackline::internals::Candidates;
use slackline::model::Losers;
use slackline::plan::{WorkflowPlan, plan};
use slackline::policy::Schedule;
use slackline::stats::Verdict;

fn planned(text: &str) -> WorkflowPlan {
    let experiment = &load(text).points[0].experiment;
    plan(&experiment.model, &experiment.policies[0], 1).unwrap().workflows.remove(0)
}

fn offsets(plan: &WorkflowPlan, step: usize) -> Vec<f64> {
    plan.steps[step].schedule.attempts().iter().map(|attempt| attempt.offset.secs()).collect()
}

/// Services with failures and unequal prices. Whole times make ties common.
fn services(count: usize) -> impl Strategy<Value = String> {
    let time = prop_oneof![
        (0..4, 0..4, 1..9).prop_map(|(a, b, c)| format!("{{ samples = [{a}, {b}, {c}] }}")),
        (1..4).prop_map(|mean| format!("{{ exponential = {{ mean = {mean} }} }}")),
        Just("{ mixture = [{ p = 0.5, time = 1 }, { p = 0.5, time = { lognormal = { median = 2, sigma = 0.7 } } }] }".into()),
        Just("{ gamma = { shape = 2, scale = 0.7 } }".into()),
    ];
    let service = (
        time,
        prop::sample::select(&[0.0, 0.0, 0.2][..]),
        1..4,
        prop::sample::select(&["", ", compensation = 0", ", compensation = 30"][..]),
    );
    prop::collection::vec(service, count).prop_map(|services| {
        let line = |(index, (time, failure, cost, own)): (usize, &(String, f64, i32, &str))| {
            format!(
                "services.s{index} = {{ time = {time}, failure = {failure}, cost = {cost}{own} }}\n"
            )
        };
        let activities = "activities.a = { services = ['s0', 's1', 's2', 's3'], compensation = 10 }
                          activities.b = { services = ['s3', 's1', 's1', 's0'], scale = 0.5 }\n";
        services.iter().enumerate().map(line).collect::<String>() + activities
    })
}

fn any_flow() -> impl Strategy<Value = String> {
    flow(vec!["a".into(), "b".into()], true)
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn predictions_agree_with_simulation(
        services in services(4),
        flow in prop_oneof![Just("'a'".to_owned()), any_flow()],
        invoke in prop_oneof![
            3 => prop::collection::vec(0..4, 1..5).prop_map(|offsets| format!("schedule = {offsets:?}")),
            1 => (1..4).prop_map(|timeout| format!("sequential.timeout = {timeout}")),
        ],
        losers in prop::sample::select(&["run", "abort"][..]),
        deadline in 1..9,
    ) {
        prop_assume!(flow.contains("'a'") || flow.contains("'b'"));
        let result = run(&format!(
            "replications = 30\n{services}workflows.w = {{ flow = {flow}, instances = 4000, deadline = {deadline} }}
             policies.p = {{ invoke.{invoke}, losers = '{losers}' }}"
        ));
        for (metric, predicted) in [("on_time_rate", "predicted_on_time_rate"), ("calls_mean", "predicted_calls"), ("cost_mean", "predicted_cost")] {
            let (measured, predicted) = (result.of(metric), result.of(predicted).value);
            let (gap, bound) = (measured.value - predicted, 2.5 * measured.margin().unwrap() + 2e-4 * predicted + 1e-9);
            let one_sided = metric == "on_time_rate" && result.get("workflow:w", "prediction_is_lower_bound").is_some();
            prop_assert!(gap >= -bound && (one_sided || gap <= bound), "{metric}: {measured:?} against {predicted}");
        }
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn a_plan_keeps_its_promise_or_is_flagged(
        services in services(4),
        flow in any_flow(),
        invoke in prop::sample::select(&["'parallel'", "'staggered'", "'adaptive'", "{ staggered.method = 'anneal' }", "{ dynamic = { window = 2 } }", "{ staggered = { shortlist = 2, shift = 'random' } }"][..]),
        deadline in prop::sample::select(&[3, 20, 100][..]),
    ) {
        prop_assume!(flow.contains("'a'") || flow.contains("'b'"));
        let text = format!("{services}workflows.w = {{ flow = {flow}, instances = 2000, deadline = {deadline}, target = 0.9 }}\npolicies.p.invoke = {invoke}");
        prop_assume!(!load_fails(&text));
        let (result, scenario) = (run(&text), load(&text));
        let (model, plan) = (&scenario.points[0].experiment.model, &result.plan.workflows[0]);
        for (step, &activity) in plan.steps.iter().zip(model.workflows[0].steps()) {
            // A plan of the whole workflow shares nothing out.
            let Some(slot) = step.slot.filter(|_| plan.planned_miss.is_none()) else { continue };
            let all = Candidates::new(model, &model.activities[activity], Time::ZERO);
            prop_assert_eq!(all.waiting(&step.schedule, slot.length) <= slot.budget * (1.0 + 1e-9), slot.is_feasible());
            prop_assert!(slot.is_feasible() || step.schedule.attempts().iter().all(|attempt| attempt.offset == Time::ZERO));
        }
        if plan.infeasible() == Some(0) {
            prop_assert!(result.of("on_time_rate").interval.unwrap().high >= 0.895);
            prop_assert!(plan.prediction.is_none_or(|prediction| prediction.at_least || prediction.on_time_rate.unwrap() >= 0.9 - 1e-4));
        }
    }

    /// With whole times, the best offsets are whole too, so all schedules can be listed.
    #[test]
    fn brute_force_finds_the_cheapest_of_all_schedules(times in prop::collection::vec(prop::collection::vec(1..9, 5), 3), price in 0..2) {
        let services: String = times.iter().enumerate().map(|(index, times)| format!("services.s{index}.time.samples = {times:?}\n")).collect();
        let text = format!(
            "{services}activities.a = {{ services = ['s0', 's1', 's2'], compensation = {} }}
             workflows.w = {{ flow = 'a', deadline = 6, target = 0.9 }}
             policies.p.invoke.staggered.method = 'brute_force'", 20 * price
        );
        let (scenario, plan) = (load(&text), planned(&text));
        let model = &scenario.points[0].experiment.model;
        let all = Candidates::new(model, &model.activities[0], Time::ZERO);
        let offset = |index: u64| if index % 7 == 6 { Time::NEVER } else { Time::from_millis(1000 * (index % 7)) };
        let schedules = (0..343).map(|index| Schedule::staggered([index, index / 7, index / 49].map(offset)));
        let feasible = schedules.filter(|schedule| all.waiting(schedule, Time::from_secs(6.0)) <= 0.1);
        match feasible.map(|schedule| all.expected(&schedule, Losers::Run).cost).reduce(f64::min) {
            Some(cheapest) => prop_assert!((plan.prediction.unwrap().cost / cheapest - 1.0).abs() < 3e-4 && plan.infeasible() == Some(0)),
            None => prop_assert_eq!(plan.infeasible(), Some(1)),
        }
    }
}

fn load_fails(text: &str) -> bool {
    slackline::scenario::Scenario::parse(text, "test.toml".as_ref(), &Default::default()).is_err()
}

fn exponentials(count: usize, workflow: &str, invoke: &str) -> String {
    format!(
        "services.s.time.exponential.mean = 1
         activities.a.services = {:?}
         workflows.w = {{ {workflow} }}
         policies.p.invoke = {invoke}",
        vec!["s"; count]
    )
}

#[test]
fn both_searches_find_the_analytic_optima() {
    for method in ["anneal", "brute_force"] {
        for (best, calls) in [(&[0.0, 3.0922][..], 1.0454), (&[0.0, 3.771, 4.321], 1.0307)] {
            let invoke = format!("{{ staggered = {{ method = '{method}' }} }}");
            let plan = planned(&exponentials(
                best.len(),
                "flow = 'a', deadline = 5, target = 0.999",
                &invoke,
            ));
            assert!((plan.prediction.unwrap().calls - calls).abs() < 4e-4, "{plan:?}");
            assert!(
                offsets(&plan, 0).iter().zip(best).all(|(found, best)| (found - best).abs() < 0.12),
                "{plan:?}"
            );
        }
    }
}

/// Each of n calls misses 2 s with probability e^-2, so 99.9% takes four.
#[test]
fn parallel_calls_the_fewest_services_that_do() {
    let calls =
        |workflow: &str| offsets(&planned(&exponentials(6, workflow, "'parallel'")), 0).len();
    assert_eq!(calls("flow = 'a', deadline = 2, target = 0.999"), 4);
    assert_eq!(calls("flow = 'a', deadline = 2"), 6);
}

#[test]
fn the_product_of_twenty_steps_needs_a_deadline_of_198() {
    let infeasible = |deadline: f64, per_activity: bool| {
        let workflow = format!("flow = {:?}, deadline = {deadline}, target = 0.999", ["a"; 20]);
        planned(&exponentials(
            1,
            &workflow,
            &format!("{{ parallel = {{ per_activity = {per_activity} }} }}"),
        ))
        .infeasible()
    };
    assert_eq!(
        [infeasible(197.9, false), infeasible(198.2, false), infeasible(138.2, true)],
        [Some(20), Some(0), Some(0)]
    );
}

#[test]
fn workflow_annealing_gives_time_to_the_activity_that_needs_it() {
    let text = |invoke: &str| {
        format!(
            "services = {{ quick.time.exponential.mean = 0.1, slow.time.exponential.mean = 1 }}
             activities = {{ a.services = ['quick', 'quick'], b = {{ services = ['slow', 'slow'], compensation = 100 }} }}
             workflows.w = {{ flow = ['a', 'b'], deadline = 6, target = 0.999 }}
             policies.p.invoke.{invoke}.per_activity = true"
        )
    };
    assert_eq!(planned(&text("parallel")).infeasible(), Some(1));
    // `a` needs ln(1000) / 20 s. With the rest, `b` hedges at 2 × 5.655 − ln(1000) s.
    let (plan, least) =
        (planned(&text("staggered")), 1.0 + 101.0 * (1000f64.ln() - 2.0 * 5.5).exp());
    assert_eq!(plan.infeasible(), Some(0));
    assert!(
        plan.steps[1].slot.unwrap().length > Time::from_secs(5.2)
            && plan.steps[1].expected.as_ref().unwrap().cost < 1.5 * least,
        "{plan:?}"
    );
}

#[test]
fn equation_11_shares_the_deadline_by_lambda_and_cost() {
    let plan = planned(
        "services = { cheap = { time = 1, cost = 1 }, dear = { time = 1, cost = 3 } }
         workflows.w = { flow = ['cheap', 'dear'], deadline = 16, target = 0.9 }
         policies.p.invoke.dynamic.lambda = 0.25",
    );
    assert_eq!(
        plan.steps.iter().map(|step| step.slot.unwrap().length.secs()).collect::<Vec<_>>(),
        [2.0 + 3.0, 2.0 + 9.0]
    );
}

#[test]
fn dynamic_planning_spends_the_time_that_earlier_steps_left() {
    let workflow = format!("flow = {:?}, deadline = 40, target = 0.99", ["a"; 10]);
    let [fixed, dynamic] = ["{ staggered.method = 'anneal' }", "{ dynamic = { window = 2 } }"]
        .map(|invoke| run(&exponentials(3, &workflow, invoke)));
    assert!(dynamic.of("calls_mean").value - 10.0 < (fixed.of("calls_mean").value - 10.0) / 3.0);
    assert_eq!(dynamic.judgements[0].verdict, Verdict::Met);
}

#[test]
fn dynamic_planning_follows_a_service_that_changes() {
    let on_time = |invoke: &str| {
        let result = run(&format!(
            "services = {{ usual = {{ time = 1, changes = [{{ at = 49.5, scale = 10 }}] }}, spare = {{ time = 1.5, cost = 5 }} }}
             activities.a.services = ['usual', 'spare']
             workflows.w = {{ flow = 'a', arrivals = {{ every = 1 }}, instances = 100, deadline = 2, target = 0.9 }}
             policies.p.invoke = '{invoke}'"
        ));
        (result.of("on_time").value, result.of("cost_mean").value)
    };
    assert_eq!([on_time("staggered"), on_time("dynamic")], [(50.0, 1.0), (100.0, 3.0)]);
}

#[test]
fn a_target_out_of_reach_is_reported_with_the_best_attainable() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        exponentials(2, "flow = 'a', deadline = 1, target = 0.999", "'staggered'"),
    );
    // 1 − e^-2.
    mentions(&sandbox.succeeds("plan s.toml"), &["infeasible", "The best attainable is 86.5%"]);
    mentions(
        &sandbox.read("results/s/plan/summary.csv"),
        &["best_attainable_on_time_rate,0.864664716", "infeasible_steps,1,"],
    );
    mentions(
        &sandbox.read("results/s/plan/timeline-1-p.svg"),
        &["cannot meet its share", "deadline"],
    );
}

#[test]
fn on_a_joint_trace_the_prediction_is_marked_and_the_replay_decides() {
    let sandbox = Sandbox::new();
    let arguments = format!(
        "{} --set policies.staggered.invoke={{staggered={{moves=50000}}}} --set workflows.trip.target=0.99 --no-charts --out o",
        bundled_path("hedging").display()
    );
    mentions(
        &sandbox.succeeds(&format!("plan {arguments}")),
        &["%*", "assume that calls are independent"],
    );
    mentions(&sandbox.succeeds(&format!("run {arguments}")), &["%*", "no policy gets trip to 99%"]);
    let result = compare(&bundled(
        "hedging",
        &["policies.staggered.invoke={staggered={moves=50000}}", "workflows.trip.target=0.99"],
    ));
    let (staggered, figure) = (result.policy("staggered").unwrap(), |policy, metric| {
        result.policy(policy).unwrap().figure("workflow:trip", metric).value
    });
    assert!(
        figure("staggered", "predicted_on_time_rate") >= 0.99
            && staggered.judgements[0].verdict == Verdict::Missed
    );
    assert!(
        (figure("staggered", "best_attainable_on_time_rate") - figure("parallel", "on_time_rate"))
            .abs()
            < 0.002
    );
    assert_eq!(figure("staggered", "prediction_assumes_independence"), 1.0);
}

#[test]
fn a_planner_needs_a_target() {
    mentions(
        &refusal(&exponentials(2, "flow = 'a', deadline = 1", "'staggered'")),
        &["policy `p`", "`target`"],
    );
}
