//! Disciplines, admission rules and sandboxes.

use crate::random_models::config;
use crate::support::*;
use proptest::prelude::*;
use slackline::sim::{Ended, Outcome};

/// Some jobs: their arrivals, their work and their relative deadline, in milliseconds.
type Class = (Vec<f64>, f64, f64);

fn class(arrivals: &[f64], work: f64, deadline: f64) -> Class {
    (arrivals.into(), work, deadline)
}

/// A workflow for each class, on one pool.
fn pool(servers: usize, classes: &[Class], policy: &str) -> String {
    let line = |(index, (arrivals, work, deadline)): (usize, &Class)| {
        let arrivals: Vec<String> = arrivals.iter().map(|time| format!("{time}ms")).collect();
        format!(
            "services.s{index} = {{ time = '{work}ms', pool = 'p' }}
             workflows.w{index} = {{ flow = 's{index}', arrivals = {{ at = {arrivals:?} }}, deadline = '{deadline}ms', priority = {index} }}\n"
        )
    };
    let classes: String = classes.iter().enumerate().map(line).collect();
    format!("replications = 1\npools.p.servers = {servers}\n{classes}policies.p = {{ {policy} }}")
}

fn millis(ended: &Ended) -> f64 {
    ended.end.0 as f64 / 1e6
}

fn finishes(servers: usize, classes: &[Class], policy: &str) -> Vec<f64> {
    instances(&pool(servers, classes, policy)).iter().map(millis).collect()
}

#[test]
fn a_preempted_job_resumes_where_it_stopped() {
    let classes = [class(&[0.0], 10.0, 100.0), class(&[2.0], 20.0, 50.0)];
    for discipline in ["'edf'", "{ priority = { preempt = true } }", "'sledge'"] {
        assert_eq!(finishes(1, &classes, &format!("discipline = {discipline}")), [30.0, 22.0]);
    }
    for discipline in ["{ edf = { preempt = false } }", "'priority'"] {
        assert_eq!(finishes(1, &classes, &format!("discipline = {discipline}")), [10.0, 30.0]);
    }
    let result = run(&pool(1, &classes, "discipline = 'edf'"));
    assert_eq!(
        ["queued_mean", "running_mean", "preempted_mean"]
            .map(|state| result.figure("service:s0", state).value),
        [0.0, 0.01, 0.02]
    );
}

#[test]
fn a_preempted_job_that_is_cancelled_never_resumes() {
    for due in [2.0, 5.0] {
        let text = pool(
            1,
            &[class(&[0.0], 10.0, due), class(&[2.0], 20.0, 50.0)],
            "discipline = { priority = { preempt = true } }, deadlines = 'ud'",
        );
        assert_eq!(
            (ends(&text), run(&text).figure("pool:p", "busy_time").value),
            (vec![due / 1e3, 0.022], 0.022)
        );
    }
}

#[test]
fn preemptive_edf_ignores_the_order_of_the_file() {
    let (a, b, c) = (class(&[0.0], 3.0, 100.0), class(&[1.0], 3.0, 9.0), class(&[1.0], 3.0, 19.0));
    assert_eq!(
        finishes(1, &[a.clone(), b.clone(), c.clone()], "discipline = 'edf'"),
        [9.0, 4.0, 7.0]
    );
    assert_eq!(finishes(1, &[c, b, a], "discipline = 'edf'"), [7.0, 4.0, 9.0]);
}

#[test]
fn edf_goes_by_an_activitys_own_deadline() {
    let classes = [class(&[0.0], 10.0, 50.0), class(&[1.0], 10.0, 100.0)];
    assert_eq!(
        finishes(1, &classes, "discipline = 'edf', deadlines.given.s1 = '20ms'"),
        [20.0, 11.0]
    );
}

#[test]
fn processor_sharing_slows_all_alike() {
    let sharing = "discipline = 'processor_sharing'";
    assert_eq!(finishes(1, &[class(&[0.0; 1000], 1.0, 1.0)], sharing), [1000.0; 1000]);
    assert_eq!(
        finishes(1, &[class(&[0.0], 40.0, 1.0), class(&[35.0], 10.0, 1.0)], sharing),
        [45.0, 50.0]
    );
    assert_eq!(
        finishes(2, &[class(&[0.0, 0.0], 2.0, 1.0), class(&[0.0], 5.0, 1.0)], sharing),
        [3.0, 3.0, 6.0]
    );
}

#[test]
fn round_robin_and_shortest_first() {
    let classes = [class(&[0.0], 7.0, 1.0), class(&[3.0], 3.0, 1.0), class(&[3.0], 1.0, 1.0)];
    // 0 to 4, then the second to 6, the third to 7, the first to 9, the second to 10.
    assert_eq!(finishes(1, &classes, "discipline.round_robin.quantum = '2ms'"), [11.0, 10.0, 7.0]);
    assert_eq!(finishes(1, &classes, "discipline = 'sjf'"), [7.0, 11.0, 8.0]);
    let misjudged = pool(1, &classes, "discipline = 'sjf'")
        .replace("time = '3ms'", "time = '3ms', estimate = '0.5ms'");
    assert_eq!(ends(&misjudged), [0.007, 0.01, 0.011]);
}

/// With any order that does not look at the work, M/M/1 keeps its mean. Under processor sharing so
/// does M/G/1. Cobham's formula gives the waits of two priorities.
#[test]
fn disciplines_have_their_textbook_means() {
    let queue = |time: &str, discipline: &str| {
        run(&format!(
            "services.s = {{ time = {time}, servers = 1 }}
             workflows.w = {{ flow = 's', arrivals = {{ poisson = 0.3 }}, instances = 40_000, priority = 1 }}
             workflows.low = {{ flow = 's', arrivals = {{ poisson = 0.3 }}, instances = 40_000 }}
             policies.p.discipline = {discipline}"
        ))
    };
    let exponential = "{ exponential = { mean = 1 } }";
    agrees(queue("{ samples = [0.1, 0.1, 2.8] }", "'processor_sharing'").of("latency_mean"), 2.5);
    agrees(queue(exponential, "{ round_robin = { quantum = 0.3 } }").of("latency_mean"), 2.5);
    agrees(queue(exponential, "{ priority = { preempt = true } }").of("latency_mean"), 1.0 / 0.7);
    let ranked = queue(exponential, "'priority'");
    agrees(ranked.of("latency_mean"), 1.0 + 0.6 / 0.7);
    agrees(ranked.figure("workflow:low", "latency_mean"), 1.0 + 0.6 / (0.7 * 0.4));
}

/// Sledge's scheduler, one millisecond after another, with a tick every second one.
fn sledge_by_steps(workers: usize, jobs: &[(u32, u32, u32)]) -> Vec<f64> {
    let (mut left, mut ends): (Vec<u32>, _) =
        (jobs.iter().map(|job| job.1).collect(), vec![0.0; jobs.len()]);
    let (mut global, mut own) = (Vec::<usize>::new(), vec![Vec::<usize>::new(); workers]);
    let due = |job: usize| jobs[job].0 + jobs[job].2;
    for now in 0..200 {
        // Completions come in the order of the workflows.
        for job in 0..jobs.len() {
            if let Some(stack) =
                own.iter_mut().find(|stack| stack.last() == Some(&job) && left[job] == 0)
            {
                stack.pop();
                ends[job] = f64::from(now);
                stack.extend((stack.is_empty() && !global.is_empty()).then(|| global.remove(0)));
            }
        }
        for job in (0..jobs.len()).filter(|&job| jobs[job].0 == now) {
            own.iter_mut().find(|stack| stack.is_empty()).unwrap_or(&mut global).push(job);
            global.sort_by_key(|&job| due(job));
        }
        for stack in own.iter_mut().filter(|stack| !stack.is_empty()) {
            if now % 2 == 0
                && global.first().is_some_and(|&first| due(first) < due(stack[stack.len() - 1]))
            {
                stack.push(global.remove(0));
            }
            left[stack[stack.len() - 1]] -= 1;
        }
    }
    ends
}

proptest! {
    #![proptest_config(config(500))]

    #[test]
    fn skipping_idle_ticks_changes_nothing(workers in 1..6usize, jobs in prop::collection::vec((0..12u32, 1..10u32, 1..40u32), 1..16)) {
        let classes: Vec<Class> = jobs.iter().map(|&(at, work, due)| class(&[at.into()], work.into(), due.into())).collect();
        prop_assert_eq!(finishes(workers, &classes, "discipline.sledge.tick = '2ms'"), sledge_by_steps(workers, &jobs));
    }
}

/// The instances under the share rule and under look-ahead.
fn under_both(servers: usize, classes: &[Class], discipline: &str) -> [Vec<Ended>; 2] {
    ["share", "look_ahead"].map(|rule| {
        instances(&pool(
            servers,
            classes,
            &format!("discipline = '{discipline}', admission = '{rule}'"),
        ))
    })
}

/// How many were on time, late and rejected.
fn outcomes(all: &[Ended]) -> [usize; 3] {
    [Outcome::OnTime, Outcome::Late, Outcome::Rejected]
        .map(|outcome| all.iter().filter(|ended| ended.outcome == outcome).count())
}

fn latency(ended: &Ended) -> Option<f64> {
    (ended.outcome != Outcome::Rejected).then(|| (ended.end - ended.arrival).0 as f64 / 1e6)
}

#[test]
fn the_share_rule_admits_too_few() {
    let counts = |class: Class| under_both(15, &[class], "sledge").map(|all| outcomes(&all));
    assert_eq!(counts(class(&[0.0; 15], 900.0, 1000.0)), [[13, 0, 2], [15, 0, 0]]);
    assert_eq!(counts(class(&[0.0; 200], 1000.0, 10_000.0)), [[119, 0, 81], [135, 0, 65]]);
}

#[test]
fn the_share_rule_admits_what_cannot_be_on_time() {
    let last = |servers, classes: &[Class], discipline| {
        under_both(servers, classes, discipline).map(|all| latency(&all[all.len() - 1]))
    };
    assert_eq!(last(15, &[class(&[0.0], 30.0, 20.0)], "sledge"), [Some(30.0), None]);
    assert_eq!(
        last(15, &[class(&[0.0; 15], 100.0, 990.0), class(&[1.0], 950.0, 1000.0)], "sledge"),
        [Some(1049.0), None]
    );
    assert_eq!(
        last(15, &[class(&[0.0; 15], 1110.0, 20_000.0), class(&[1.1], 0.1, 0.5)], "sledge"),
        [Some(1.0), None]
    );
    // Both rules are blind to the scheduler.
    assert_eq!(
        last(15, &[class(&[0.0; 100], 1110.0, 20_000.0), class(&[1.0], 0.6, 20.0)], "fifo"),
        [Some(6659.6); 2]
    );
}

#[test]
fn the_share_rule_overlooks_that_work_does_not_migrate() {
    let [share, ahead] = under_both(
        2,
        &[class(&[0.0], 700.0, 1000.0), class(&[0.0], 100.0, 2000.0), class(&[10.0], 400.0, 800.0)],
        "sledge",
    );
    assert_eq!(
        (share.iter().map(millis).collect::<Vec<_>>(), latency(&ahead[2])),
        (vec![1100.0, 100.0, 410.0], None)
    );
}

#[test]
fn the_share_rule_frees_a_share_too_early() {
    let short: Vec<f64> =
        [0.0].into_iter().chain((0..200).map(|index| f64::from(1 + 10 * index))).collect();
    let [share, ahead] =
        under_both(1, &[class(&short, 10.0, 40.0), class(&[2.0], 200.0, 1000.0)], "sledge");
    assert_eq!((latency(&share[201]), outcomes(&share[..201])[1]), (Some(1178.0), 2));
    assert_eq!(outcomes(&ahead)[..2], [184, 0]);
}

#[test]
fn one_pull_a_tick_makes_calls_late_under_both_rules() {
    let both =
        under_both(1, &[class(&[0.0], 1000.0, 20_000.0), class(&[0.5; 20], 0.1, 10.0)], "sledge");
    assert_eq!(both.map(|all| outcomes(&all)[1]), [10, 10]);
}

#[test]
fn an_estimate_is_the_configured_one_until_a_call_has_finished() {
    let text = pool(
        15,
        &[class(&[vec![0.0; 100], vec![60_000.0; 1000]].concat(), 1110.0, 20_000.0)],
        "admission = 'share'",
    );
    let all = instances(&text.replace("time = '1110ms'", "time = '1110ms', estimate = '10s'"));
    assert_eq!([outcomes(&all[..100])[0], outcomes(&all[100..])[0]], [23, 216]);
}

#[test]
fn caps_and_expiry_turn_calls_away() {
    let counts = |rule: &str| {
        outcomes(&instances(&pool(
            2,
            &[class(&[0.0; 10], 4.0, 9.0)],
            &format!("admission = {rule}"),
        )))
    };
    assert_eq!(
        ["{ queue = 1 }", "{ in_flight = 5 }", "'expired'"].map(counts),
        [[3, 0, 7], [4, 1, 5], [4, 2, 4]]
    );
}

#[test]
fn a_policy_can_run_each_pool_in_its_own_way() {
    let classes = [class(&[0.0], 10.0, 100.0), class(&[2.0], 20.0, 50.0)];
    assert_eq!(
        finishes(1, &classes, "discipline = 'edf', pools.p.discipline = 'fifo'"),
        [10.0, 30.0]
    );
    assert_eq!(
        ends(&format!("pools.p.discipline = 'edf'\n{}", pool(1, &classes, "discipline = 'fifo'"))),
        [0.03, 0.022]
    );
}

#[test]
fn a_rejected_client_pays_its_overhead_or_is_refused_for_spinning() {
    let text = |overhead: u32| {
        format!(
            "warmup = 0
             services.s = {{ time = 9, servers = 1, waiting_room = 0 }}
             workflows.w = {{ flow = 's', arrivals = {{ closed = {{ clients = 2 }} }}, duration = 10, overhead = {overhead} }}"
        )
    };
    let result = run(&text(2));
    assert_eq!(
        ["on_time", "rejected", "latency_mean", "calls_mean"].map(|metric| result.of(metric).value),
        [1.0, 5.0, 11.0, 1.0]
    );
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", text(0));
    mentions(&sandbox.fails("run s.toml"), &["at one instant", "`overhead`"]);
}

#[test]
fn a_sandbox_is_reused_until_its_keep_alive_ends() {
    let text = "services.f = { time = 1, sandbox = { start = 2, keep_alive = 5 } }
                workflows.w = { flow = 'f', arrivals = { at = [0, 1, 7, 7, 7, 15] } }";
    assert_eq!(ends(text), [3.0, 4.0, 8.0, 8.0, 10.0, 18.0]);
    assert_eq!(
        ["cold_start_rate", "starting_mean"]
            .map(|metric| run(text).figure("service:f", metric).value),
        [4.0 / 6.0, 8.0 / 6.0]
    );
}

#[test]
fn a_chain_sends_a_message_to_each_of_one_or_more_successors() {
    let result = run(
        "services = { a.time = 1, b.time = 2, c.time = 4 }
         workflows.w = { flow = ['a', { any = [{ p = 0.5, flow = 'b' }, { p = 0.5, flow = 'c' }] }], message = 0.5 }",
    );
    agrees(result.of("calls_mean"), 1.0 + 4.0 / 3.0);
    agrees(result.of("latency_mean"), 1.5 + (2.0 + 4.0 + 4.0) / 3.0);
}

#[test]
fn the_simfaas_example_has_its_figures() {
    let result = compare(&bundled("simfaas", &["replications=4"])).policies.remove(0);
    let figures = [
        ("cold_start_rate", 0.00136, 0.00015),
        ("sandboxes_mean", 7.69, 0.15),
        ("sandboxes_busy_mean", 1.792, 0.015),
        ("sandboxes_idle_mean", 5.9, 0.15),
        ("sandbox_lifetime_mean", 6330.0, 633.0),
    ];
    for (metric, reference, tolerance) in figures {
        let measured = result.figure("service:function", metric).value;
        assert!((measured - reference).abs() <= tolerance, "{metric}: {measured}");
    }
    assert_eq!(result.figure("workflow:request", "rejected").value, 0.0);
}

/// Instances on time by an independent prototype, under share, no reserve and look-ahead; 0 is not run.
#[test]
fn the_admission_rules_compare_as_the_prototype_found() {
    let result = compare(&bundled("admission", &[]));
    let count = |policy: &str, load: &str, metric: &str| -> f64 {
        let scopes = ["", "-short", "-long"].map(|class| format!("workflow:{load}{class}"));
        scopes
            .iter()
            .filter_map(|scope| result.policy(policy).unwrap().get(scope, metric))
            .map(|figure| figure.value)
            .sum()
    };
    let reference = [
        ("burst", [216, 270, 270]),
        ("burst-noisy", [216, 261, 261]),
        ("overload", [1011, 1065, 1065]),
        ("tight", [3255, 0, 3492]),
        ("tight-noisy", [3130, 0, 3187]),
        ("mixed", [4400, 4438, 3968]),
        ("mixed-noisy", [4223, 4331, 3940]),
    ];
    for (load, counts) in reference {
        for (policy, expected) in ["share", "no reserve", "look-ahead"]
            .into_iter()
            .zip(counts)
            .filter(|&(_, count)| count > 0)
        {
            let measured = count(policy, load, "on_time");
            assert!(
                (measured / f64::from(expected) - 1.0).abs() < 0.05,
                "{load} {policy}: {measured}"
            );
        }
    }
    assert_eq!([count("none", "burst", "on_time"), count("none", "burst", "late")], [270.0, 730.0]);
    assert!(count("look-ahead", "mixed", "on_time") < 0.95 * count("share", "mixed", "on_time"));
    assert!(count("look-ahead", "mixed", "late") < count("share", "mixed", "late") / 10.0);
}

#[test]
fn the_papers_runs_have_the_prototypes_latencies_and_counts() {
    let result = compare(&bundled("papers/sledge-scheduling", &[]));
    let reference = [
        ("FIFO", "fib10", [8.25, 8.25, 8.25, 11.85], 13_100.0),
        ("FIFO", "fib10-con", [6672.0; 4], 300.0),
        ("FIFO", "fib40", [6667.65, 7770.0, 7777.65, 7777.65], 295.0),
        ("FIFO", "fib40-con", [7746.0, 7770.0, 7777.65, 7777.65], 430.0),
        ("EDF", "fib10-con", [9.0, 9.0, 9.0, 14.43], 13_100.0),
        ("EDF", "fib40", [6667.65, 7770.0, 7777.65, 7777.65], 295.0),
        ("EDF", "fib40-con", [7691.4, 8241.6, 8320.2, 8327.85], 430.0),
    ];
    for (policy, run, latencies, count) in reference {
        let figure = |metric: &str| {
            result.policy(policy).unwrap().figure(&format!("workflow:{run}"), metric).value
        };
        assert_eq!(figure("sledge_accepted"), count, "{policy} {run}");
        for (percent, expected) in [50, 90, 99, 100].into_iter().zip(latencies) {
            let measured = 1e3 * figure(&format!("sledge_latency_p{percent}"));
            assert!(
                (measured - expected).abs() <= f64::max(0.001 * expected, 0.05),
                "{policy} {run} p{percent}: {measured}"
            );
        }
    }
}

#[test]
fn reproduce_sledge_agrees_wherever_the_model_can() {
    let sandbox = Sandbox::new();
    let out = sandbox.succeeds("reproduce sledge --out o");
    mentions(&out, &["After Rama Krishna", "Of 48 claims that test the model", "Of 12 more"]);
    let claims = sandbox.read("o/claims.csv");
    mentions(
        &claims,
        &[
            "sledge-table1,",
            "sledge-table2,",
            "sledge-table3,",
            "sledge-table4,",
            "sledge-table5,",
            "[calibrated or fitted]",
        ],
    );
    // The report's caveats give the cause of each.
    let beyond_the_model = [
        " fib10 p9",
        " fib10 p100",
        "EDF fib10-con p9",
        "EDF fib10-con p100",
        "fib40-con p100",
        "EDF fib40-con p90",
        " fib40 requests",
        "Disabled p",
        "Disabled: share",
    ];
    for line in claims.lines().skip(1) {
        let cells: Vec<&str> = line.rsplitn(4, ',').collect();
        if ["Enabled p50", "Enabled p99"].iter().any(|cell| line.contains(cell)) {
            // These are one round of the long function later.
            let [ours, paper] = [1, 2].map(|place| cells[place].parse::<f64>().unwrap());
            assert!((ours - paper - 1.11).abs() < 0.03 && cells[0] == "differs", "{line}");
        } else if line.contains("fitted]")
            || !beyond_the_model.iter().any(|cell| line.contains(cell))
        {
            assert_eq!(cells[0], "holds", "{line}");
        }
    }
    mentions(
        &sandbox.read("o/report.html"),
        &["Serverless Cloud Computing", "within 5%", "TCP connection"],
    );
    mentions(&sandbox.read("o/sledge-latency.svg"), &["EDF: paper", "7.657 s"]);
    mentions(&sandbox.read("o/sledge-fig6.svg"), &["rests on assumed", "docker run"]);
}

#[test]
fn events_come_with_a_chart_of_each_server() {
    let sandbox = Sandbox::new();
    sandbox.succeeds(&format!(
        "run {} --events --set replications=1 --policy sledge --out o",
        bundled_path("edge").display()
    ));
    mentions(&sandbox.read("o/gantt-1-sledge-workers.svg"), &["server 0", "fib10", "fib40"]);
}

#[test]
fn a_quantum_that_would_never_finish_is_refused() {
    let text = pool(1, &[class(&[0.0], 100.0, 1.0)], "discipline.round_robin.quantum = '1ns'");
    mentions(&refusal(&text), &["million quanta", "processor_sharing"]);
}

/// Two calls of 4 share a server from 0, so 2 of their 8 seconds come after a warm-up of 6.
#[test]
fn work_before_the_warm_up_does_not_count_however_it_was_interleaved() {
    for discipline in ["'processor_sharing'", "{ round_robin = { quantum = 1 } }"] {
        let result = run(&format!(
            "warmup = 6
             services.s = {{ time = 4, servers = 1 }}
             workflows.w = {{ flow = 's', arrivals.at = [0, 0, 10] }}
             policies.p.discipline = {discipline}"
        ));
        assert!((result.figure("pool:s", "busy_time").value - 6.0).abs() < 1e-6, "{discipline}");
    }
}

#[test]
fn an_empty_branch_adds_nothing_to_the_analytic_mean() {
    let result = run(
        "services.s = { time.exponential.mean = 1, servers = 1 }\nworkflows.w.flow.and = ['s', []]",
    );
    assert!((result.of("analytic_latency_mean").value - 1.0).abs() < 1e-6);
}
