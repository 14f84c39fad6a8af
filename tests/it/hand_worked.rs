//! Small cases with fixed times, whose answers are exact.

use crate::support::*;
use slackline::sim::Outcome;
use slackline::study::{self, Settings};

fn hedge(first: f64, offset: f64, second: f64, losers: &str, servers: &str) -> String {
    format!(
        "services = {{ a = {{ time = {first} {servers} }}, b = {{ time = {second} {servers} }} }}
         activities.x = {{ services = ['a', 'b'], compensation = 100 }}
         workflows.w = {{ flow = 'x', arrivals = {{ at = [0] }} }}
         policies.p = {{ invoke = {{ schedule = [0, {offset}] }}, losers = '{losers}' }}"
    )
}

#[test]
fn a_hedge_completes_once_and_its_loser_runs_or_is_aborted() {
    for servers in ["", ", servers = 1"] {
        for (losers, work, cost) in
            [("run", 7.0, 102.0), ("dequeue", 7.0, 102.0), ("abort", 5.0, 2.0)]
        {
            let text = hedge(5.0, 1.0, 2.0, losers, servers);
            let (result, busy) = (run(&text), ["service:a", "service:b"]);
            assert_eq!(ends(&text), [3.0]);
            assert_eq!(
                busy.map(|scope| result.figure(scope, "busy_time").value).iter().sum::<f64>(),
                work
            );
            assert_eq!(result.of("cost_mean").value, cost);
        }
    }
}

#[test]
fn a_reply_at_the_instant_of_a_hedge_stops_it() {
    for servers in ["", ", servers = 1"] {
        assert_eq!(run(&hedge(1.0, 1.0, 2.0, "run", servers)).of("calls_mean").value, 1.0);
    }
}

#[test]
fn of_two_replies_at_one_instant_one_is_surplus() {
    for losers in ["run", "abort"] {
        assert_eq!(
            run(&hedge(3.0, 1.0, 2.0, losers, ", servers = 1")).of("cost_mean").value,
            102.0
        );
    }
}

#[test]
fn a_loser_that_still_waits_can_be_dequeued() {
    for (losers, busy) in [("run", 4.0), ("dequeue", 2.0), ("abort", 2.0)] {
        let result = run(&format!(
            "services = {{ slow = {{ time = 2, servers = 1 }}, fast = {{ time = 1 }} }}
             activities.x.services = ['slow', 'fast']
             workflows.first = {{ flow = 'slow', arrivals = {{ at = [0] }} }}
             workflows.w = {{ flow = 'x', arrivals = {{ at = [0] }} }}
             policies.p = {{ invoke = 'parallel', losers = '{losers}' }}"
        ));
        assert_eq!(result.figure("pool:slow", "busy_time").value, busy);
    }
}

#[test]
fn a_reply_after_its_time_out_is_ignored_and_compensated() {
    let text = |second: f64| {
        format!(
            "services = {{ a.time = 1.5, b.time = {second} }}
             activities.x = {{ services = ['a', 'b'], compensation = 100 }}
             workflows.w = {{ flow = 'x', instances = 1 }}
             policies.p.invoke.sequential.timeout = 1"
        )
    };
    assert_eq!((ends(&text(1.0)), run(&text(1.0)).of("cost_mean").value), (vec![2.0], 102.0));
    let failed = run(&text(1.1));
    assert_eq!((failed.of("failed").value, failed.of("cost_mean").value), (1.0, 202.0));
    assert_eq!(failed.get("workflow:w", "latency_mean"), None);
}

#[test]
fn finishing_exactly_at_the_deadline_is_on_time() {
    let result = run("services.s.time.cycle = ['100ms', '101ms']
         workflows.w = { flow = ['s', 's', 's'], instances = 2, deadline = 0.3 }");
    assert_eq!((result.of("on_time").value, result.of("late").value), (1.0, 1.0));
}

#[test]
fn a_run_that_is_cut_leaves_instances_unfinished() {
    let result = run("horizon = 40
         services.s = { time = 60, servers = 1 }
         workflows.w = { flow = 's', arrivals = { at = [0, 2.5] }, deadline = 30 }");
    assert_eq!(
        ["arrived", "on_time", "unfinished"].map(|metric| result.of(metric).value),
        [2.0, 0.0, 2.0]
    );
    assert_eq!(result.figure("pool:s", "busy_time").value, 40.0);
}

#[test]
fn a_server_is_free_for_an_arrival_at_the_instant_it_finishes() {
    let result = run("services.s = { time = 1, servers = 1, waiting_room = 0 }
         workflows.w = { flow = 's', arrivals = { every = 1 }, instances = 24 }");
    assert_eq!((result.of("on_time").value, result.of("rejected").value), (24.0, 0.0));
}

#[test]
fn a_crowd_is_aborted_at_its_time_out() {
    let result = run(&format!(
        "services.s = {{ time = 1, servers = 1 }}
         workflows.w = {{ flow = 's', arrivals = {{ at = {:?} }} }}
         policies.p = {{ invoke = {{ sequential = {{ timeout = 10.5 }} }}, losers = 'abort' }}",
        [0; 512]
    ));
    assert_eq!((result.of("on_time").value, result.of("failed").value), (10.0, 502.0));
    assert_eq!(result.figure("pool:s", "busy_time").value, 10.5);
}

#[test]
fn two_stations_in_sequence() {
    let text = "services = { a = { time = 2, servers = 1 }, b = { time = 3, servers = 1 } }
                workflows.w = { flow = ['a', 'b'], arrivals = { at = [0, 1] } }";
    assert_eq!(ends(text), [5.0, 8.0]);
    assert_eq!(
        ["pool:a", "pool:b"].map(|pool| run(text).figure(pool, "utilization").value),
        [0.5, 0.75]
    );
}

#[test]
fn a_join_waits_for_its_slowest_branch_each_time() {
    let both = "{ and = ['a', 'b'] }";
    let text = format!(
        "services = {{ a.time = 2, b.time = 3 }}\nworkflows.w = {{ flow = [{both}, {both}, {both}], instances = 1 }}"
    );
    assert_eq!(ends(&text), [9.0]);
}

#[test]
fn a_dag_takes_its_critical_path() {
    let text = "services = { a.time = 1, b.time = 5, c.time = 2, d.time = 1 }
                workflows.w.instances = 1
                [workflows.w.flow.dag]
                d = ['b', 'c']
                c = ['a']
                b = []
                a = []
                again = { after = ['c'], flow = ['c', 'c'] }";
    assert_eq!(ends(text), [7.0]);
}

#[test]
fn a_lone_instance_waits_only_for_its_own_calls() {
    let text = "services.s = { time = 2, servers = 1 }\nworkflows.w = { flow = { and = ['s', 's'] }, instances = 3 }";
    assert_eq!(ends(text), [4.0; 3]);
}

#[test]
fn ties_go_by_workflow_and_instance_not_by_who_was_scheduled_first() {
    // Both instances reach `s` at 3. The later one set out for it first.
    let text = "services = { a.time.cycle = [2.5, 0], b.time.cycle = [0.5, 2], s = { time = 1, servers = 1 } }
                workflows.w = { flow = ['a', 'b', 's'], arrivals = { at = [0, 1] } }
                workflows.x = { flow = 's', arrivals = { at = [3] } }";
    assert_eq!(ends(text), [4.0, 5.0, 6.0]);
}

#[test]
fn a_call_without_a_reply_fails_when_its_work_ends() {
    let all = instances(
        "services.s = { time = '4ms', failure = 1 }\nworkflows.w = { flow = 's', instances = 1, deadline = 15 }",
    );
    assert_eq!((all[0].outcome, all[0].end.secs()), (Outcome::Failed, 0.004));
}

#[test]
fn a_miss_is_blamed_on_the_step_that_was_unusually_slow() {
    let result = run("services = { long.time = 10, erratic.time.cycle = [1, 5] }
         workflows.w = { flow = ['long', 'erratic'], instances = 2, deadline = 12 }");
    assert_eq!(
        ["activity:long", "activity:erratic"].map(|scope| result.figure(scope, "miss_share").value),
        [0.0, 1.0]
    );
}

#[test]
fn closed_clients_think_between_instances_until_their_duration_ends() {
    let text = "services.s = { time = 2, servers = 1 }
                workflows.w = { flow = 's', arrivals = { closed = { clients = 2, think = 1 } }, start = 10, duration = 7 }";
    assert_eq!(ends(text), [12.0, 14.0, 16.0, 18.0]);
}

#[test]
fn time_that_runs_out_or_stands_still_is_an_error() {
    let cases = [
        ("services.s.time = '200years'\nworkflows.w.flow = ['s', 's']", "292 years"),
        (
            "services.s.time = 1\nworkflows.w = { flow = 's', arrivals = { poisson = 1e-9 } }",
            "292 years",
        ),
        (
            "services.s.time = 0\nworkflows.w = { flow = 's', arrivals = { closed = { clients = 1 } }, duration = 1 }",
            "`think`",
        ),
    ];
    for (text, cause) in cases {
        let error =
            study::compare(&load(text).points[0].experiment, Settings::default()).err().unwrap();
        mentions(&error.to_string(), &["workflow `w`", cause]);
    }
}
