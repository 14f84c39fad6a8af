//! `routes` and `any` run as they are written, and the formulas and planners follow them.

use crate::support::*;
use rand::RngExt;
use slackline::internals::Key;
use slackline::plan::plan;
use slackline::stats::Verdict;

/// The chances of going from each of 30 states to three others, and of ending.
fn thirty_states() -> (Vec<[usize; 3]>, String) {
    let stream = &mut Key::new(3).stream();
    let mut ways = Vec::new();
    let mut text = String::new();
    for state in 0..30 {
        let [a, b, c] = [(state + 1) % 30, stream.random_range(0..30), stream.random_range(0..30)];
        ways.push([a, b, c]);
        text += &format!(
            "services.s{state}.time = '{}ms'
             workflows.w.flow.routes.s{state} = [{{ p = 0.3, to = 's{a}' }}, {{ p = 0.3, to = 's{b}' }}, {{ p = 0.3, to = 's{c}' }}, {{ p = 0.1 }}]\n",
            state + 1
        );
    }
    (ways, text)
}

#[test]
fn thirty_tangled_states_are_visited_as_their_markov_chain_says() {
    let (ways, text) = thirty_states();
    let mut visits = [0.0; 30];
    let mut here = [0.0; 30];
    here[0] = 1.0;
    for _ in 0..400 {
        let mut next = [0.0; 30];
        for state in 0..30 {
            visits[state] += here[state];
            ways[state].iter().for_each(|&to| next[to] += 0.3 * here[state]);
        }
        here = next;
    }
    let result =
        run(&format!("{text}workflows.w.instances = 20_000\nworkflows.w.deadline = '200ms'"));
    for state in [0, 7, 29] {
        agrees(result.figure(&format!("activity:s{state}"), "calls_mean"), visits[state]);
    }
    agrees(
        result.of("latency_mean"),
        (0..30).map(|state| visits[state] * (state + 1) as f64 / 1e3).sum(),
    );
    assert!((result.of("predicted_calls").value - 10.0).abs() < 1e-9);
    agrees(result.of("on_time_rate"), result.of("predicted_on_time_rate").value);
}

/// Of the cases a, b and both, each has a third of the chance.
#[test]
fn any_takes_each_branch_by_its_chance_given_that_one_is_taken() {
    let result = run("services = { a.time = 1, b = { time = 3, failure = 0.1 } }
         workflows.w = { flow.any = [{ p = 0.5, flow = 'a' }, { p = 0.5, flow = 'b' }], deadline = 2, instances = 20_000 }");
    agrees(result.of("on_time_rate"), 1.0 / 3.0);
    agrees(result.of("calls_mean"), 4.0 / 3.0);
    assert!((result.of("predicted_on_time_rate").value - 1.0 / 3.0).abs() < 1e-9);
    assert!((result.of("predicted_calls").value - 4.0 / 3.0).abs() < 1e-9);
}

#[test]
fn a_thousand_branches_of_an_any_are_a_thousand_steps() {
    let branches = vec!["{ p = 0.01, flow = 'a' }"; 1_000].join(", ");
    let text = format!(
        "services.a.time = 1\nworkflows.w = {{ flow.any = [{branches}], instances = 500 }}"
    );
    assert_eq!(load(&text).points[0].experiment.model.workflows[0].steps().len(), 1_000);
    agrees(run(&text).of("calls_mean"), 10.0 / (1.0 - 0.99f64.powi(1_000)));
}

/// Flows with the same paths: as `routes` or `any`, and as choices and loops.
const ALIKE: [(&str, &str); 3] = [
    (
        "{ routes = { a = 'b', b = [{ p = 0.3, to = 'b' }, { p = 0.7, to = 'c' }], c = [] } }",
        "['a', { loop = { flow = 'b', repeat = 0.3 } }, 'c']",
    ),
    (
        "{ routes = { a = [{ p = 0.4, to = 'b' }, { p = 0.6, to = 'c' }], b = 'c', c = [] } }",
        "['a', { xor = [{ p = 0.4, flow = 'b' }, { p = 0.6, flow = [] }] }, 'c']",
    ),
    (
        "['a', { any = [{ p = 1, flow = 'b' }, { p = 0.4, flow = 'c' }] }]",
        "['a', { and = ['b', { xor = [{ p = 0.4, flow = 'c' }, { p = 0.6, flow = [] }] }] }]",
    ),
];

/// The figures that `policy` is planned to give on `flow`.
fn planned(flow: &str, policy: &str, pool: &str) -> Vec<f64> {
    let text = format!(
        "services.x = {{ time.exponential.mean = 1{pool} }}
         services.y = {{ time.exponential.mean = 0.5, cost = 3, failure = 0.02 }}
         activities = {{ a.services = ['x', 'y'], b.services = ['x', 'y'], c.services = ['x', 'y'] }}
         workflows.w = {{ flow = {flow}, arrivals.poisson = 0.1, deadline = 8, target = 0.99 }}
         policies.p = {{ {policy} }}"
    );
    let experiment = &load(&text).points[0].experiment;
    let plan = plan(&experiment.model, &experiment.policies[0], 1).unwrap().workflows.remove(0);
    let mut figures = Vec::new();
    figures.extend(plan.prediction.iter().flat_map(|own| [own.on_time_rate.unwrap(), own.calls]));
    figures.extend(plan.binding.iter().flat_map(|own| own.qos.into_array()));
    figures.extend(plan.steps.iter().filter_map(|step| Some(step.timing?.deadline?.secs())));
    figures
}

#[test]
fn formulas_make_the_same_of_flows_with_the_same_paths() {
    let policies = [
        ("invoke.schedule = [0, 1]", ""),
        ("select = 'best'", ""),
        ("deadlines = 'ed'", ", servers = 1"),
        ("deadlines = 'bqn'", ", servers = 1"),
    ];
    for (native, nested) in ALIKE {
        for (policy, pool) in policies {
            let [own, expected] = [native, nested].map(|flow| planned(flow, policy, pool));
            assert!(own.len() >= 2 && own.len() == expected.len(), "{policy}: {own:?}");
            for (own, expected) in own.iter().zip(expected) {
                assert!(
                    (own - expected).abs() < 2e-4 * expected,
                    "{native}, {policy}: {own} against {expected}"
                );
            }
        }
    }
}

#[test]
fn planners_do_as_well_on_flows_with_the_same_paths() {
    for (native, nested) in ALIKE {
        for policy in ["invoke = 'staggered'", "invoke = 'adaptive'"] {
            let [own, expected] = [native, nested].map(|flow| planned(flow, policy, ""));
            assert!(
                own[0] > 0.989 && own[1] < 1.03 * expected[1],
                "{native}, {policy}: {own:?} {expected:?}"
            );
        }
    }
}

#[test]
fn a_plan_for_a_loop_of_several_states_holds() {
    for invoke in ["staggered", "adaptive", "dynamic"] {
        let result = run(&format!(
            "services.x.time.lognormal = {{ median = 1, sigma = 1 }}
             activities = {{ a.services = ['x', 'x', 'x'], b.services = ['x', 'x', 'x'] }}
             workflows.w.flow.routes = {{ a = [{{ p = 0.2, to = 'b' }}, {{ p = 0.8 }}], b = [{{ p = 0.5, to = 'a' }}, {{ p = 0.5 }}] }}
             workflows.w.deadline = 7
             workflows.w.target = 0.98
             policies.p.invoke = '{invoke}'"
        ));
        assert_ne!(verdict(&result), Verdict::Missed, "{invoke}");
        assert!(result.of("on_time_rate").value > 0.978, "{invoke}");
        // An instance makes 4/3 visits. The paper's planner saves nothing in a loop.
        assert!(invoke == "dynamic" || result.of("calls_mean").value < 1.6, "{invoke}");
    }
}

/// `check` has until 2 at first. When it comes round again it has until 10, as the whole loop does.
#[test]
fn a_later_round_of_routes_has_the_deadline_of_its_loop() {
    let result = run("services = { check.time = 1, fix.time = 2 }
         workflows.w = { flow.routes = { check = [{ p = 0.5, to = 'fix' }, { p = 0.5 }], fix = 'check' }, deadline = 10, instances = 20_000 }
         policies.p.deadlines.given = { check = 2, fix = 10 }");
    // Three rounds of 3 fit after the first check.
    agrees(result.of("escalated"), 20_000.0 * 0.5f64.powi(4));
}

#[test]
fn a_planner_declines_routes_that_it_would_take_too_long_over() {
    let text = "services.s.time = '1ms'
         workflows.w = { flow.routes.s = [{ p = 0.9999, to = 's' }, { p = 0.0001 }], deadline = 99, target = 0.9, instances = 5 }";
    let experiment =
        &load(&format!("{text}\npolicies.p.invoke = 'staggered'")).points[0].experiment;
    let error = plan(&experiment.model, &experiment.policies[0], 1).err().unwrap();
    mentions(&error.to_string(), &["cannot handle `routes`", "`w`"]);
    assert!((run(text).of("predicted_calls").value - 10_000.0).abs() < 1e-3);
}

#[test]
fn the_order_in_which_ways_are_written_changes_no_deadline() {
    let ways = ["{ p = 0.5, to = 'b' }", "{ p = 0.5, to = 'c' }"];
    let [first, second] = [[0, 1], [1, 0]].map(|[one, other]| {
        let flow = format!(
            "{{ routes = {{ a = [{}, {}], b = [{{ p = 0.1, to = 'c' }}, {{ p = 0.9 }}], c = {{ flow = ['c', 'c'], next = [{{ p = 0.1, to = 'b' }}, {{ p = 0.9 }}] }} }} }}",
            ways[one], ways[other]
        );
        let text = format!("services = {{ a.time = 1, b.time = 1, c.time = 2 }}\nworkflows.w = {{ flow = {flow}, deadline = 9, instances = 1 }}\npolicies.p.deadlines = 'ed'");
        run(&text).figure("activity:b", "deadline").value
    });
    assert_eq!(first, second);
}

/// Half of the instances take `a` alone, and the others wait for `x` as well.
#[test]
fn selection_goes_by_the_longest_of_the_branches_that_an_any_takes() {
    for branches in [
        "{ p = 1, flow = 'a' }, { p = 0.5, flow = 'x' }",
        "{ p = 0.5, flow = 'x' }, { p = 1, flow = 'a' }",
    ] {
        let result = run(&format!(
            "services = {{ a.time = 1, x.time = 2 }}
             workflows.w = {{ flow.any = [{branches}], instances = 1 }}
             policies.p.select = 'best'"
        ));
        assert_eq!(result.of("binding_time").value, 1.5);
    }
}

#[test]
fn an_any_of_tiny_chances_takes_one_branch() {
    let result = run("services = { a.time = 1, b = { time = 3, failure = 0.5 } }
         workflows.w = { flow = [{ any = [{ p = 1e-18, flow = 'a' }, { p = 1e-18, flow = 'b' }] }, 'a'], deadline = 3 }");
    assert!((result.of("predicted_on_time_rate").value - 0.5).abs() < 1e-9);
    assert!((result.of("predicted_calls").value - 1.75).abs() < 1e-9);
    agrees(result.of("calls_mean"), 1.75);
}
