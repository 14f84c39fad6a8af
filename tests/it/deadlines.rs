//! Deadline allocation and escalation.

use crate::random_models::config;
use crate::random_models::flow;
use crate::support::*;
use proptest::prelude::*;
use slackline::model::Flow;
use slackline::plan::Timing;
use slackline::sim::Outcome;
use slackline::study::{self, Settings};

const PLAN_ONLY: Settings = Settings {
    only: &[],
    plan_only: true,
    calendar_only: false,
    keep_replications: false,
    progress: None,
    custom: &[],
    journal: None,
    precision: None,
};

fn timings(scenario: &slackline::scenario::Scenario, policy: &str) -> Vec<Timing> {
    let result = study::compare(&scenario.points[0].experiment, PLAN_ONLY).unwrap();
    result.policy(policy).unwrap().plan.workflows[0]
        .steps
        .iter()
        .map(|step| step.timing.unwrap())
        .collect()
}

fn deadlines(timings: &[Timing]) -> Vec<f64> {
    timings.iter().map(|timing| timing.deadline.unwrap().secs()).collect()
}

#[track_caller]
fn near(found: &[f64], expected: &[f64], tolerance: f64) {
    let close = found.len() == expected.len()
        && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance);
    assert!(close, "{found:?} against {expected:?}");
}

#[test]
fn the_papers_workflow_has_the_printed_deadlines() {
    let scenario = bundled("bqn", &[]);
    let of = |scenario, policy| deadlines(&timings(scenario, policy));
    assert_eq!(of(&scenario, "ud"), [5.0; 11]);
    assert_eq!(of(&scenario, "ed"), [3.85, 4.05, 4.05, 4.25, 4.3, 4.4, 4.5, 4.5, 4.7, 4.8, 5.0]);
    near(
        &of(&scenario, "bqn"),
        &[0.1, 0.561, 0.561, 1.553, 1.653, 1.888, 2.123, 2.123, 3.115, 4.007, 5.0],
        0.005,
    );
    let expected = bundled("bqn", &["policies.bqn.deadlines.bqn.blocks=expected"]);
    near(
        &of(&expected, "bqn"),
        &[0.0998, 0.4823, 0.4823, 1.4788, 1.5786, 1.8114, 2.1105, 2.1105, 3.1070, 4.0035, 5.0],
        6e-5,
    );
    let off_path: Vec<usize> =
        (0..11).filter(|&step| !timings(&scenario, "bqn")[step].critical).collect();
    assert_eq!(off_path, [2]);
}

/// Means and standard deviations of 24 runs of an independent prototype: on time, escalated activities.
#[test]
fn the_papers_workflow_agrees_with_the_reference_table() {
    let reference = [
        (
            "ud",
            [
                [9970, 8, 375, 97],
                [8535, 120, 14163, 986],
                [1993, 152, 48785, 703],
                [937, 113, 41538, 665],
                [1193, 115, 35879, 528],
            ],
        ),
        (
            "ed",
            [
                [9972, 8, 344, 91],
                [8724, 88, 12206, 715],
                [3998, 123, 37050, 570],
                [2486, 90, 34561, 601],
                [2225, 94, 30326, 565],
            ],
        ),
        (
            "bqn",
            [
                [7965, 40, 755, 58],
                [7326, 42, 2918, 248],
                [6118, 74, 7840, 415],
                [4790, 81, 11783, 618],
                [3804, 53, 12798, 382],
            ],
        ),
    ];
    let points = study::sweep(&bundled("bqn", &[]).points, Settings::default()).unwrap();
    for (policy, rates) in reference {
        for (point, cells) in points.iter().zip(rates) {
            let result = point.policy(policy).unwrap();
            assert!(result.unstable.is_empty());
            for (metric, cell) in
                ["on_time", "escalated_activities"].into_iter().zip(cells.chunks(2))
            {
                let measured = result.figure("workflow:order", metric).value;
                assert!(
                    (measured - f64::from(cell[0])).abs() <= f64::from(cell[1]),
                    "{policy} {metric} at {:?}: {measured}",
                    point.values
                );
            }
        }
    }
}

#[test]
fn bqn_names_the_station_that_is_overloaded() {
    let sandbox = Sandbox::new();
    for command in ["run", "check"] {
        let message = sandbox.fails(&format!(
            "{command} {} --set policies.bqn.deadlines=bqn",
            bundled_path("bqn").display()
        ));
        mentions(&message, &["station `a4` is overloaded", "1.200", "rate = "]);
    }
}

#[test]
fn plan_shows_loads_mean_times_deadlines_and_the_critical_path() {
    let sandbox = Sandbox::new();
    let out = sandbox.succeeds(&format!(
        "plan {} --set lambda=4 --policy bqn --out o",
        bundled_path("bqn").display()
    ));
    let row = |name: &str| {
        out.lines()
            .find(|line| line.trim().starts_with(name))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [row("a3 "), row("a4 ")],
        ["a3 0.2 100 ms 125 ms 563.9 ms", "a4 0.8 200 ms 1 s 1.557 s critical"]
    );
    mentions(&sandbox.read("o/deadlines-1-bqn.svg"), &["critical path", "1.557 s"]);
}

fn impatient(escalate: &str) -> slackline::study::PolicyResult {
    run(&format!(
        "services.s = {{ time = {{ exponential = {{ mean = 1 }} }}, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ poisson = 0.9 }}, instances = 100_000, deadline = 2 }}
         policies.p = {{ deadlines = 'ud', escalate = '{escalate}' }}"
    ))
}

#[test]
fn each_moment_of_removal_loses_its_share_of_mm1() {
    let e = (-0.1f64 * 2.0).exp();
    agrees(impatient("deadline").of("escalated"), 1e5 * 0.1 * e / (1.0 - 0.9 * e));
    agrees(impatient("start").of("escalated"), 1e5 * 0.1 * 0.9 * e / (1.0 - 0.81 * e));
    agrees(impatient("end").of("escalated"), 1e5 * e);
}

#[test]
fn a_crowd_is_escalated_at_its_deadline() {
    let result = run(&format!(
        "services.s = {{ time = 1, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ at = {:?} }}, deadline = 10.5 }}
         policies.p.deadlines = 'ud'",
        [0; 512]
    ));
    assert_eq!(
        [result.of("on_time"), result.of("escalated"), result.figure("pool:s", "busy_time")]
            .map(|figure| figure.value),
        [10.0, 502.0, 10.5]
    );
}

#[test]
fn escalation_cancels_the_other_branches_and_undoes_finished_visits() {
    let text = "services = { a.time = 1, b.time = 5, c = { time = 9, servers = 1 } }
                activities.first = { services = 'a', escalation_cost = 30 }
                workflows.w = { flow = ['first', { and = ['b', ['a', 'c']] }], arrivals = { at = [0] }, deadline = 20 }
                policies.p.deadlines.given = { first = 1, b = 4 }";
    let (result, all) = (run(text), instances(text));
    assert_eq!(
        (all[0].outcome, all[0].end.secs(), all[0].cause),
        (Outcome::Escalated, 4.0, Some(1))
    );
    assert_eq!(
        ["escalated_activities", "cost_mean"].map(|metric| result.of(metric).value),
        [2.0, 4.0 + 30.0]
    );
    assert_eq!(
        (
            result.figure("pool:c", "busy_time").value,
            result.figure("activity:b", "escalated").value
        ),
        (2.0, 1.0)
    );
}

#[test]
fn an_instance_with_no_hope_of_a_reply_is_escalated() {
    let all = instances(
        "services.s = { time = 1, failure = 1 }\nworkflows.w = { flow = 's', instances = 1, deadline = 9 }\npolicies.p.deadlines = 'ud'",
    );
    assert_eq!((all[0].outcome, all[0].end.secs()), (Outcome::Escalated, 1.0));
}

#[test]
fn later_rounds_of_a_loop_have_the_deadline_of_its_end() {
    // Round n ends `a` at 2n − 1 and `b` at 2n. Only the end's deadline lets a second round start.
    let all = instances(
        "services = { a.time = 1, b.time = 1 }
         workflows.w = { flow = { loop = { flow = ['a', 'b'], repeat = 0.5 } }, instances = 200, deadline = 100 }
         policies.p.deadlines.given = { a = 1, b = 4.5 }",
    );
    let ends: std::collections::BTreeSet<_> =
        all.iter().map(|ended| (ended.end.0 / 100_000_000, ended.outcome.name())).collect();
    assert_eq!(Vec::from_iter(ends), [(20, "on_time"), (40, "on_time"), (45, "escalated")]);
}

/// At a planned rate of 0 there is no waiting, so BQN shares the deadline of 6 as the service times:
/// `book` ends by 4 and `log` by 6. The instances arrive together, and hedge at 1.
///
/// | Instance | `main` (2 s) | `spare` (2.5 s) | `log` (1 s) |
/// |---|---|---|---|
/// | 0 | 0 to 2, wins | 1 to 2, aborted | 2 to 3 |
/// | 1 | 2 to 4, wins just in time | 2 to 4, aborted | 4 to 5 |
/// | 2 | gets the server at 4 | the same | escalated at 4 |
#[test]
fn hedged_calls_into_queues_under_bqn() {
    let text = "services = { main = { time = 2, servers = 1 }, spare = { time = 2.5, servers = 1 }, log = { time = 1, servers = 1 } }
                activities.book.services = ['main', 'spare']
                workflows.w = { flow = ['book', 'log'], arrivals = { at = [0, 0, 0] }, deadline = 6 }
                policies.p = { invoke = { schedule = [0, 1] }, losers = 'abort', deadlines = { bqn = { rate = 0 } } }";
    let result = run(text);
    assert_eq!(deadlines(&timings(&load(text), "p")), [4.0, 6.0]);
    assert_eq!(ends(text), [3.0, 5.0, 4.0]);
    assert_eq!(["on_time", "escalated"].map(|metric| result.of(metric).value), [2.0, 1.0]);
    assert_eq!(
        ["pool:main", "pool:spare", "pool:log"].map(|pool| result.figure(pool, "busy_time").value),
        [4.0, 3.0, 2.0]
    );
}

/// `a` ends at 1, which is 3 ahead of plan. `b` never ends in time, so its deadline shows when the
/// instance is escalated. Its budget is 2; its mean time is 30 and that of `c` is 10.
#[test]
fn each_rule_hands_on_its_share_of_the_slack() {
    let escalated = |policy: &str| {
        let text = format!(
            "services = {{ a.time = 1, b.time.cycle = [59, 1], c = {{ time = 10, servers = 1 }} }}
             activities = {{ b = {{ services = 'b', escalation_cost = 1 }}, c = {{ services = 'c', escalation_cost = 2 }} }}
             workflows.w = {{ flow = ['a', 'b', 'c'], arrivals = {{ at = [0] }}, deadline = 49 }}
             workflows.others = {{ flow = 'c', arrivals = {{ at = [0, 0] }} }}
             policies.p = {{ {policy} }}"
        );
        ends(&text)[0]
    };
    let given = ["tsl", "none", "pex", "pes", "plo"].map(|slack| {
        escalated(&format!("deadlines.given = {{ a = 4, b = 6 }}, slack = '{slack}'"))
    });
    assert_eq!(given, [6.0, 3.0, 3.0 + 2.25, 3.0 + 1.0, 3.0 + 0.75]);
    // 8 s are left beyond the service times.
    assert_eq!(
        [escalated("slack = 'eqs'"), escalated("deadlines = 'eqf'")],
        [31.0 + 4.0, 31.0 + 6.0]
    );
}

#[test]
fn only_deadlines_away_from_the_critical_path_may_be_overrun() {
    let end = |soft: &str| {
        let text = format!(
            "services = {{ long.time = 5, short.time.cycle = [4, 0] }}
             workflows.w = {{ flow = {{ and = ['long', 'short'] }}, instances = 1, deadline = 9 }}
             policies.p = {{ deadlines = {{ given = {{ short = 2 }} }}, soft = {{ {soft} }} }}"
        );
        ends(&text)[0]
    };
    assert_eq!(
        [end("overrun = '50%'"), end("overrun = 1"), end("overrun = 1, distance = 3")],
        [3.0, 5.0, 2.0]
    );
}

const SHARED: &str = "
    pools.agent.servers = 1
    services = { quick = { time = { exponential = { rate = 10 } }, pool = 'agent' }, slow = { time = { exponential = { rate = 8 } }, pool = 'agent' } }
    workflows.w = { flow = 'quick', arrivals = { poisson = 3 }, instances = 100_000, deadline = 100 }
    workflows.other = { flow = 'slow', arrivals = { poisson = 3 }, deadline = 100 }
    policies.exact.deadlines = 'bqn'
    policies.printed.deadlines.bqn.shared = 'printed'";

#[test]
fn a_shared_agent_has_the_multi_class_mean_and_not_the_printed_one() {
    let result = compare(&load(SHARED));
    let [exact, printed] = ["exact", "printed"]
        .map(|policy| result.policy(policy).unwrap().of("analytic_latency_mean").value);
    // 1 / (10 − 3 − (10 − 8 + 3)), against 0.1 + (0.03 + 3 / 64) / (1 − 0.675).
    near(&[printed, exact], &[0.5, 0.1 + 0.076_875 / 0.325], 1e-9);
    agrees(result.policies[0].of("latency_mean"), exact);
    let negative = study::compare(
        &load(&SHARED.replace("rate = 10", "rate = 20")).points[0].experiment,
        PLAN_ONLY,
    );
    mentions(
        &negative.err().unwrap().to_string(),
        &["policy `printed`", "negative rate at station `agent`"],
    );
}

/// The latest deadline and the longest service path at the end of `flow`, checking on the way that deadlines never fall.
fn follow(flow: &Flow, before: (f64, f64), timings: &[Timing]) -> (f64, f64) {
    let later = |a: (f64, f64), b: (f64, f64)| (a.0.max(b.0), a.1.max(b.1));
    match flow {
        Flow::Step(step) => {
            let (timing, due) = (timings[*step], timings[*step].deadline.unwrap().secs());
            assert!(
                due + 1e-8 >= before.0 + timing.service,
                "step {step} has less than its service time"
            );
            (due, before.1 + timing.service)
        }
        Flow::Sequence(parts) => {
            parts.iter().fold(before, |before, part| follow(part, before, timings))
        }
        Flow::Dag(tasks) => {
            let mut ends = Vec::new();
            for task in tasks {
                ends.push(follow(
                    &task.flow,
                    task.after.iter().map(|&task| ends[task]).fold(before, later),
                    timings,
                ));
            }
            ends.into_iter().fold(before, later)
        }
        _ => flow.parts().into_iter().map(|part| follow(part, before, timings)).fold(before, later),
    }
}

fn network(flow: &str, rest: &str) -> String {
    let services = [
        (0.05, "servers = 1"),
        (0.1, "servers = 1"),
        (0.3, "servers = 2, agents = 2"),
        (0.2, "cost = 1"),
    ];
    let line = |(index, (mean, servers)): (usize, (f64, &str))| {
        format!(
            "services.s{index} = {{ time = {{ exponential = {{ mean = {mean} }} }}, {servers} }}\n"
        )
    };
    let services: String = services.into_iter().enumerate().map(line).collect();
    format!(
        "{services}workflows.w = {{ flow = {flow}, arrivals = {{ poisson = 0.5 }}, instances = 20_000, deadline = 30 }}\n{rest}"
    )
}

fn nested(dags: bool) -> impl Strategy<Value = String> {
    flow((0..4).map(|service| format!("s{service}")).collect(), dags)
        .prop_filter("it needs a step", |flow| flow.contains("'s"))
}

proptest! {
    #![proptest_config(config(300))]

    /// Deadlines rise by at least the service times, and the last is the workflow's: so exactly the
    /// workflow's slack is shared out along the longest path.
    #[test]
    fn the_slack_is_shared_out_and_deadlines_never_fall(flow in nested(true)) {
        let scenario = load(&network(&flow, "policies = { ed.deadlines = 'ed', bqn.deadlines = 'bqn', eqf.deadlines = 'eqf', mean.deadlines.bqn.blocks = 'expected' }"));
        prop_assume!(study::compare(&scenario.points[0].experiment, PLAN_ONLY).is_ok());
        for policy in ["ed", "bqn", "mean", "eqf"] {
            let (last, service) = follow(scenario.points[0].experiment.model.workflows[0].flow(), (0.0, 0.0), &timings(&scenario, policy));
            prop_assert!(service < 30.0 && (last - 30.0).abs() < 1e-8, "{policy}: {last}");
        }
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn analytic_means_agree_with_simulation_where_they_are_exact(flow in nested(false).prop_filter("no joins", |flow| !flow.contains("and"))) {
        let result = run(&network(&flow, ""));
        prop_assume!(result.plan.workflows[0].mean_time.is_some());
        prop_assert_eq!(result.plan.workflows[0].approximation, None);
        agrees(result.of("latency_mean"), result.of("analytic_latency_mean").value);
    }
}

#[test]
fn a_formula_that_does_not_hold_is_called_approximate() {
    let cases = [
        ("{ and = ['s0', 's1'] }", "", "join"),
        ("['s0', 'x']", "services.x = { time = 0.1, servers = 1 }", "mean and variance"),
    ];
    for (flow, more, reason) in cases {
        mentions(run(&network(flow, more)).plan.workflows[0].approximation.unwrap(), &[reason]);
    }
}
