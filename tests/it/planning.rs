//! The planners that go beyond the papers: best fixed schedules, adaptive plans, held-out verdicts,
//! plans under load, and tuned deadlines.

use crate::real_data::{data, real_trace};
use crate::support::*;
use rand::seq::IndexedRandom;
use slackline::internals::Key;
use slackline::plan::plan;
use slackline::scenario::Scenario;
use slackline::sim::{Options, Outcome, Simulator};
use slackline::stats::Verdict;
use slackline::study::{Basis, PolicyResult};
use std::fmt::Write;
use std::path::Path;

fn offsets(result: &PolicyResult) -> Vec<f64> {
    let attempts = result.plan.workflows[0].steps[0].schedule.attempts();
    attempts.iter().map(|attempt| attempt.offset.secs()).collect()
}

#[test]
fn staggering_finds_the_analytic_optima() {
    for (services, best, calls) in
        [("'a', 'b'", &[0.0, 3.0922][..], 1.0454), ("'a', 'b', 'c'", &[0.0, 3.771, 4.321], 1.0307)]
    {
        let result = run(&format!(
            "services.a.time.exponential.mean = 1
             services.b.time.exponential.mean = 1
             services.c.time.exponential.mean = 1
             activities.x.services = [{services}]
             workflows.w = {{ flow = 'x', deadline = 5, target = 0.999, instances = 1000 }}
             policies.p.invoke = 'staggered'"
        ));
        let found = offsets(&result);
        assert_eq!(found.len(), best.len());
        assert!(found.iter().zip(best).all(|(a, b)| (a - b).abs() < 0.02), "{found:?}");
        assert!((result.of("predicted_calls").value - calls).abs() < 1e-4, "{found:?}");
        // The miss is the product of exp(-(5 - offset)).
        assert!(found.iter().map(|offset| offset - 5.0).sum::<f64>().exp() <= 0.001 + 1e-12);
    }
}

/// Six activities of three services with long tails, in any flow.
fn long_tails(flow: &str, deadline: f64, target: f64) -> String {
    let mut text = format!(
        "replications = 4
         workflows.w = {{ flow = {flow}, deadline = {deadline}, target = {target}, instances = 100_000 }}
         policies.anneal.invoke.staggered.method = 'anneal'
         policies.staggered.invoke = 'staggered'
         policies.adaptive.invoke = 'adaptive'\n"
    );
    for (index, name) in "abcdef".chars().enumerate() {
        for copy in 0..3 {
            let (median, cost) = (0.1 + 0.02 * (index + copy) as f64, 1 + copy % 2);
            let time = format!("{{ lognormal = {{ median = {median}, sigma = 1 }} }}");
            writeln!(
                text,
                "services.{name}{copy} = {{ time = {time}, cost = {cost}, failure = 0.01 }}"
            )
            .unwrap();
        }
        let services = format!("['{name}0', '{name}1', '{name}2']");
        writeln!(
            text,
            "activities.{name} = {{ services = {services}, compensation = {} }}",
            index % 2 * 10
        )
        .unwrap();
    }
    text
}

#[test]
fn plans_of_every_flow_shape_keep_their_promise_and_cost_less_than_annealing() {
    for (flow, deadline) in [
        ("['a', 'b', 'c', 'd', 'e', 'f']", 2.6),
        (
            "['a', { xor = [{ p = 0.3, flow = ['b', 'c'] }, { p = 0.6, flow = 'd' }, { p = 0.1, flow = [] }] }, 'e']",
            1.8,
        ),
        ("['a', { loop = { flow = ['b', 'c'], repeat = 0.3 } }, 'd']", 3.0),
        ("['a', { and = [['b', 'c'], 'd'] }, 'e']", 2.0),
        (
            "{ dag = { a = [], b = ['a'], c = ['a'], d = ['b', 'c'], e = ['c'], f = ['d', 'e'] } }",
            2.2,
        ),
    ] {
        let result = compare(&load(&long_tails(flow, deadline, 0.99)));
        let [anneal, fixed, adaptive] = [0, 1, 2].map(|index| &result.policies[index]);
        for policy in [fixed, adaptive] {
            let (rate, predicted) =
                (policy.of("on_time_rate"), policy.of("predicted_on_time_rate").value);
            assert!(
                predicted >= 0.99 && rate.value + 2.0 * rate.margin().unwrap() >= 0.99,
                "{flow}: {rate:?}"
            );
            assert!(rate.value < 0.9925, "{flow}: {rate:?} leaves the budget unspent");
            let cost = policy.of("cost_mean").value;
            assert!((policy.of("predicted_cost").value / cost - 1.0).abs() < 0.02, "{flow}");
        }
        let [anneal, fixed, adaptive] =
            [anneal, fixed, adaptive].map(|one| one.of("cost_mean").value);
        assert!(adaptive < 0.97 * fixed && fixed < anneal, "{flow}: {anneal} {fixed} {adaptive}");
    }
}

#[test]
fn an_adaptive_plan_hedges_sooner_with_less_time_left() {
    let scenario = load(&long_tails("['a', 'b', 'c']", 1.6, 0.99));
    let experiment = &scenario.points[0].experiment;
    let plan = plan(&experiment.model, &experiment.policies[2], 1).unwrap();
    let table = plan.workflows[0].steps[2].by_time_left.as_ref().unwrap();
    let hedge =
        |elapsed: f64| table.at(slackline::engine::Time::from_secs(elapsed)).attempts()[1].offset;
    assert!(hedge(1.3) < hedge(0.8) && hedge(0.8) < hedge(0.2));
}

#[test]
fn a_target_out_of_reach_comes_with_what_can_be_reached() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "services.a.time.exponential.mean = 1
         activities.x.services = ['a', 'a']
         workflows.w = { flow = 'x', deadline = 1, target = 0.99, instances = 1000 }
         policies.p.invoke = 'adaptive'",
    );
    mentions(&sandbox.succeeds("run s.toml --no-charts"), &["no policy gets w to 99%", "86.5%"]);
    let result = run(&sandbox.read("s.toml"));
    // The faster of two is Exp(2).
    assert!((result.of("best_attainable_deadline").value / (100f64.ln() / 2.0) - 1.0).abs() < 0.03);
}

#[test]
fn a_missed_target_names_the_activity_behind_it() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "s.toml",
        "services.steady.time.constant = 1
         services.erratic.time.samples = [0.1, 0.1, 0.1, 3]
         workflows.w = { flow = ['erratic', 'steady'], deadline = 3.5, target = 0.9, instances = 1000 }",
    );
    mentions(&sandbox.succeeds("run s.toml --out out"), &["caused by erratic 100%"]);
    mentions(&sandbox.read("out/miss_share.svg"), &["erratic"]);
}

/// A trace of 200 users and 8 slices, in which `time` is of the user, the service and the slice.
fn on_trace(sandbox: &Sandbox, time: impl Fn(u32, u32, u32) -> f64, settings: &[&str]) -> Scenario {
    let mut trace = String::new();
    for (user, service, slice) in (0..200 * 3 * 8).map(|n| (n / 24, n / 8 % 3, n % 8)) {
        writeln!(trace, "{user} {service} {slice} {}", time(user, service, slice)).unwrap();
    }
    sandbox.write("trace.txt", trace);
    let text = "data.ws.path = 'trace.txt'
        activities.x.services = ['ws/0', 'ws/1', 'ws/2']
        workflows.w = { flow = 'x', deadline = 1, target = 0.95, instances = 20_000 }
        policies.p.invoke = 'staggered'";
    load_with(&sandbox.path("s.toml"), text, settings)
}

#[test]
fn on_a_joint_trace_the_hedge_goes_to_a_service_that_is_slow_for_others() {
    // Services 0 and 1 are slow for the same tenth of the users; service 2 for three other tenths.
    let time = |user: u32, service: u32, _| match (service, user % 10) {
        (0 | 1, 0) | (2, 1..=3) => 5.0,
        _ => 0.1,
    };
    let result = compare(&on_trace(&Sandbox::new(), time, &[])).policies.remove(0);
    assert_eq!(
        (result.of("on_time_rate").value, result.judgements[0].verdict),
        (1.0, Verdict::Met)
    );
    assert!((result.of("predicted_calls").value - 1.1).abs() < 1e-9);
}

#[test]
fn a_plan_is_judged_on_records_that_it_has_not_seen() {
    // Service 0 is the obvious choice until half-time.
    let time = |_, service: u32, slice: u32| if (service == 0) == (slice < 4) { 0.1 } else { 5.0 };
    let sandbox = Sandbox::new();
    let later = compare(&on_trace(&sandbox, time, &[])).policies.remove(0);
    let judged = &later.judgements[0];
    assert_eq!(
        (judged.basis, judged.on_time_rate, judged.verdict),
        (Basis::HeldOut, 0.0, Verdict::Missed)
    );
    let whole = compare(&on_trace(&sandbox, time, &["data.ws.holdout=false"])).policies.remove(0);
    assert_eq!((whole.judgements[0].basis, whole.judgements[0].on_time_rate), (Basis::Fitted, 1.0));
}

#[test]
fn under_load_the_plan_is_never_worse_than_not_hedging() {
    for (load, deadline, target) in [
        (0.45, 6.0, 0.99),
        (0.45, 3.0, 0.9),
        (0.45, 10.0, 0.999),
        (0.1, 4.0, 0.99),
        (0.1, 2.0, 0.99),
    ] {
        let result = compare(&crate::support::load(&format!(
            "services.a = {{ time.exponential.mean = 1, servers = 1 }}
             services.b = {{ time.exponential.mean = 1, servers = 1 }}
             activities = {{ x.services = ['a', 'b'], y.services = ['b', 'a'] }}
             [workflows.w]
             flow.xor = [{{ p = 0.5, flow = 'x' }}, {{ p = 0.5, flow = 'y' }}]
             arrivals.poisson = {}
             instances = 40_000
             deadline = {deadline}
             target = {target}
             [policies]
             none = {{}}
             planned.invoke = 'staggered'",
            2.0 * load
        )));
        let [none, planned] = [0, 1].map(|index| result.policies[index].of("miss_rate"));
        // Unhedged, each replica is M/M/1.
        assert!(
            (none.value - f64::exp((load - 1.0) * deadline)).abs() < 2.2 * none.margin().unwrap()
        );
        assert!(
            planned.value <= none.value * if load > 0.2 { 1.0 } else { 0.5 },
            "{load}: {planned:?}"
        );
    }
}

#[test]
fn tuned_deadlines_match_the_best_rule_and_waste_less() {
    let text = std::fs::read_to_string(bundled_path("bqn")).unwrap();
    let scenario = load(&format!("{text}\n[policies.tuned]\ndeadlines = 'tuned'"));
    for point in &scenario.points {
        let result = slackline::study::compare(&point.experiment, Default::default()).unwrap();
        let figure =
            |policy, metric| result.policy(policy).unwrap().figure("workflow:order", metric).value;
        let best = ["ud", "ed", "bqn"]
            .map(|policy| figure(policy, "on_time"))
            .into_iter()
            .fold(0.0, f64::max);
        assert!(figure("tuned", "on_time") >= 0.99 * best, "{:?}", point.values);
        let waste = figure("tuned", "escalated_activities") / figure("bqn", "escalated_activities");
        assert!(point.values[0].parse::<f64>().unwrap() < 6.0 || waste <= 0.5, "{waste}");
    }
}

fn beside_data(path: &str) -> std::path::PathBuf {
    data("..").join(path)
}

#[test]
#[ignore = "needs the real trace"]
fn a_hundred_adaptive_activities_cost_a_third_of_dynamic_windows() {
    let path = beside_data("scenarios/workflow-100.toml");
    let scenario = load_with(&path, &std::fs::read_to_string(&path).unwrap(), &["replications=5"]);
    let result = compare(&scenario);
    let figure = |policy, metric| result.policy(policy).unwrap().figure("workflow:long", metric);
    assert!(figure("adaptive", "predicted_on_time_rate").value >= 0.999);
    assert!(figure("adaptive", "on_time_rate").interval.unwrap().high >= 0.999);
    let cost = figure("adaptive", "cost_mean").value;
    assert!(cost <= 240.0 && 3.0 * cost <= figure("dynamic", "cost_mean").value, "{cost}");
}

fn one_activity(services: &[String], deadline: &str, target: f64, settings: &[&str]) -> Scenario {
    let text = format!(
        "replications = 2
         data.ws.path = ''
         activities.x.services = {services:?}
         workflows.w = {{ flow = 'x', deadline = {deadline}, target = {target}, instances = 50_000 }}
         policies.p.invoke = 'staggered'"
    );
    load_with(Path::new("s.toml"), &text, &[&[real_trace().as_str()], settings].concat())
}

#[test]
#[ignore = "needs the real trace"]
fn fixed_schedules_are_as_cheap_as_the_best_known() {
    let table = std::fs::read_to_string(beside_data("methods/best-schedules.csv")).unwrap();
    let excess = |line: &str| {
        let fields: Vec<&str> = line.split(',').collect();
        let services: Vec<_> = fields[0].split(' ').map(|id| format!("ws/{id}")).collect();
        let settings = ["data.ws.sampling=independent", "data.ws.holdout=false"];
        let result =
            compare(&one_activity(&services, fields[1], 0.999, &settings)).policies.remove(0);
        assert!(result.of("predicted_on_time_rate").value >= 0.999);
        result.of("predicted_calls").value / fields[3].parse::<f64>().unwrap() - 1.0
    };
    let all: Vec<f64> = table.lines().skip(1).map(excess).collect();
    assert!(
        all.iter().sum::<f64>() <= 0.003 * all.len() as f64 && all.iter().all(|&one| one <= 0.015),
        "{all:?}"
    );
}

#[test]
#[ignore = "needs the real trace"]
fn plans_that_are_met_hold_on_later_slices() {
    let (sandbox, mut trace) = (Sandbox::new(), String::new());
    let file = std::fs::File::open(data("wsdream/rtdata-300.txt.gz")).unwrap();
    std::io::Read::read_to_string(&mut flate2::read::MultiGzDecoder::new(file), &mut trace)
        .unwrap();
    let is_early =
        |line: &&str| line.split_whitespace().nth(2).unwrap().parse::<u32>().unwrap() < 42;
    let (early, late): (Vec<&str>, Vec<&str>) = trace.lines().partition(is_early);
    sandbox.write("early.txt", early.join("\n"));
    sandbox.write("late.txt", late.join("\n"));
    let all: Vec<String> = (0..300).map(|index| format!("ws/{}", 15 * index)).collect();
    let (mut stream, sets) = (Key::new(7).stream(), 200);
    for (deadline, target) in [(1, 0.95), (3, 0.9)] {
        let mut text =
            "replications = 1\npolicies.p.invoke = 'staggered'\ndata.ws.path = ''\n".to_string();
        for set in 0..sets {
            let services: Vec<_> = all.sample(&mut stream, 16).collect();
            writeln!(text, "activities.a{set}.services = {services:?}").unwrap();
            let goal = format!("deadline = {deadline}, target = {target}, instances = 40_000");
            writeln!(text, "workflows.w{set} = {{ flow = 'a{set}', {goal} }}").unwrap();
        }
        let [early, late] = ["early", "late"].map(|name| {
            load_with(&sandbox.path("s.toml"), &text, &[&format!("data.ws.path={name}.txt")])
        });
        let result = compare(&early).policies.remove(0);
        let model = &late.points[0].experiment.model;
        let later = Simulator::new(model, &result.plan.policy, Options::default())
            .unwrap()
            .run(5, 0)
            .unwrap();
        let [mut met, mut broken, mut easy, mut easy_and_met] = [0, 0, 0, 0];
        for ((judged, plan), later) in
            result.judgements.iter().zip(&result.plan.workflows).zip(&later.workflows)
        {
            let is_met = judged.verdict == Verdict::Met;
            let is_easy = 1.0 - plan.best_attainable.unwrap() <= (1.0 - target) / 2.0;
            met += u32::from(is_met);
            broken +=
                u32::from(is_met && (later.count(Outcome::OnTime) as f64) < target * 40_000.0);
            easy += u32::from(is_easy);
            easy_and_met += u32::from(is_easy && is_met);
        }
        assert!(
            20 * broken <= met && 5 * easy_and_met >= 4 * easy && met > 0,
            "{met} {broken} {easy_and_met} {easy}"
        );
    }
}

#[test]
fn time_in_transit_is_set_aside_and_counts_as_no_call() {
    for invoke in
        ["'parallel'", "'staggered'", "'adaptive'", "{ staggered.method = 'anneal' }", "'first'"]
    {
        let result = run(&format!(
            "services.s.time.exponential.mean = 0.1
             activities = {{ a.services = ['s', 's', 's'], b.services = ['s', 's', 's'] }}
             workflows.w = {{ flow = ['a', 'b'], deadline = 2, target = 0.99, overhead = 1.2 }}
             policies.p.invoke = {invoke}"
        ));
        let (predicted, measured) =
            (result.of("predicted_calls").value, result.of("calls_mean").value);
        assert!((predicted / measured - 1.0).abs() < 0.02, "{invoke}: {predicted} {measured}");
        assert!(
            result.get("workflow:w", "infeasible_steps").is_none_or(|steps| steps.value == 0.0)
        );
    }
}

#[test]
fn formulas_decline_what_they_do_not_model() {
    let figures = |service: &str, policy: &str| {
        let scenario = load(&format!(
            "services.s = {{ time.exponential.mean = 2{service} }}
             workflows.w = {{ flow = 's', arrivals.poisson = 0.2, deadline = 30, target = 0.9 }}
             policies.p = {{ {policy} }}"
        ));
        let settings = slackline::study::Settings { plan_only: true, ..Default::default() };
        let result = slackline::study::compare(&scenario.points[0].experiment, settings).unwrap();
        ["predicted_on_time_rate", "analytic_latency_mean"]
            .map(|metric| result.policies[0].get("workflow:w", metric).is_some())
    };
    assert_eq!(figures("", "invoke = 'hedge'"), [true, false]);
    assert_eq!(figures(", servers = 1", ""), [false, true]);
    for (service, policy) in [
        ("", "invoke = 'hedge', admission.in_flight = 1"),
        ("", "admission.in_flight = 1"),
        ("", "invoke = 'parallel', timeout = 1"),
        (", changes = [{ at = 9, scale = 50 }]", "invoke = 'staggered'"),
        (", servers = 1", "invoke = 'parallel', discipline = 'sjf'"),
        (", servers = 1", "timeout = 3, retry = 2"),
        (", servers = 1, waiting_room = 1", ""),
        (", servers = 1, error = { chance = 0.1, after = 20 }", ""),
    ] {
        assert_eq!(figures(service, policy), [false, false], "{service}; {policy}");
    }
}

#[test]
fn the_bundled_plan_is_met_without_paying_for_a_margin_that_it_does_not_need() {
    for seed in ["seed=1", "seed=2", "seed=3"] {
        let result = compare(&bundled("hedging", &[seed, "workflows.trip.instances=20000"]));
        let planned = result.policy("planned").unwrap();
        assert_eq!(verdict(planned), Verdict::Met);
        assert!(planned.figure("workflow:trip", "cost_mean").value <= 35.0, "{seed}");
    }
}

#[test]
fn a_service_that_has_never_failed_still_gets_a_backup() {
    // Service 0 is the quickest, and flawless until it hangs for a tenth of the later calls.
    let time = |user: u32, service: u32, slice: u32| match service {
        0 if slice >= 4 && user.is_multiple_of(10) => 19.95,
        0 => 0.1,
        _ => 0.3,
    };
    let settings = ["data.ws.sampling=independent", "workflows.w.target=0.99"];
    let result = compare(&on_trace(&Sandbox::new(), time, &settings)).policies.remove(0);
    assert_eq!(result.of("held_out_on_time_rate").value, 1.0);
    assert_eq!(result.of("predicted_calls").value, 1.0);
}

#[test]
fn a_bound_is_for_a_later_period_and_knows_no_target() {
    // In each half, blocks of time have by turns 2% and 6% of their users slow.
    let time = |user: u32, _, slice: u32| if user < 4 + 8 * (slice % 2) { 5.0 } else { 0.1 };
    let low = |target: &str| {
        let scenario = on_trace(&Sandbox::new(), time, &["policies.p.invoke=first", target]);
        compare(&scenario).policies[0].judgements[0].bounds.unwrap().low
    };
    let margin = 1.8946 * 0.02 * (8.0f64 / 7.0 * 9.0 / 8.0).sqrt();
    assert!((low("workflows.w.target=0.9") - (0.96 - margin)).abs() < 0.002);
    assert_eq!(low("workflows.w.target=0.9"), low("workflows.w.target=0.99"));
}

#[test]
fn a_backup_that_would_always_fire_is_not_bought_on_an_assumption() {
    let time = |user: u32, service: u32, _| 0.6 + 0.003 * f64::from((user + 7 * service) % 100);
    let settings = [
        "data.ws.sampling=independent",
        "workflows.w.target=0.99",
        "activities.x.compensation=100",
    ];
    let result = compare(&on_trace(&Sandbox::new(), time, &settings)).policies.remove(0);
    assert!(result.of("cost_mean").value <= 3.0 && result.of("on_time_rate").value == 1.0);
}
