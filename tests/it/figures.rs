//! Random workflows, claims, and `reproduce`.

use crate::support::*;
use slackline::report::Report;
use slackline::study::{self, Finding, Settings};

const RANDOM: &str = "
    parameters.share = 0.5
    data.ws = { synthetic = { services = 20, users = 20, slices = 8 }, sampling = 'independent' }
    [workflows.w]
    flow.random = { from = 'ws', activities = 4, services = 5, scale = [1, 2], compensation = 9, non_idempotent = '$share' }
    instances = 100
    deadline = 12
    target = 0.9
    [policies]
    proactive.invoke = 'staggered'
    dynamic.invoke = 'dynamic'";

#[test]
fn each_replication_draws_its_own_workflow_whatever_the_sweep() {
    let scenario = load(&format!("sweep.share = [0.5, 1]\n{RANDOM}"));
    let drawn = |point: usize, replication| {
        scenario.points[point].experiment.model.generate(1, replication).activities.clone()
    };
    let services = |point, replication| {
        drawn(point, replication).into_iter().map(|activity| activity.services).collect::<Vec<_>>()
    };
    assert!(services(0, 0) != services(0, 1) && services(0, 1) == services(1, 1));
    assert_eq!(
        [0, 1].map(|point| drawn(point, 3)
            .iter()
            .filter(|activity| activity.compensation == 9.0)
            .count()),
        [2, 4]
    );
    for activity in (0..20).flat_map(|replication| drawn(0, replication)) {
        let distinct: std::collections::HashSet<_> = activity.services.iter().collect();
        assert!(distinct.len() == 5 && (1.0..2.0).contains(&activity.scale));
    }
}

#[test]
fn shared_planning_changes_no_result() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", RANDOM);
    let rows = |arguments: &str| {
        sandbox.succeeds(&format!("sweep s.toml --no-charts {arguments}"));
        sandbox
            .read("results/s/summary.csv")
            .lines()
            .filter(|line| line.starts_with("12,dynamic"))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let alone = rows("--vary workflows.w.deadline=12 --policy dynamic --threads 1");
    mentions(&alone, &["cost_mean_median", "cost_mean_sd"]);
    assert_eq!(rows("--vary workflows.w.deadline=30,8,12 --threads 4"), alone);
}

/// The mean latency is 1 + `mean`.
#[test]
fn claims_are_judged_on_the_run() {
    let claims = [
        (
            "near = { of = { metric = 'latency_mean', at = { mean = 2 } }, min = 2.9, max = 3.1 }",
            Finding::Holds,
        ),
        (
            "near = { of = { metric = 'latency_mean', over = 'lowest' }, min = 2.5 }",
            Finding::Differs,
        ),
        (
            "near = { of = { metric = 'latency_mean' }, min = 2.99999, max = 3.00001 }",
            Finding::Undecided,
        ),
        (
            "order = [{ metric = 'latency_mean', at = { mean = 1 } }, { metric = 'latency_mean', at = { mean = [2, 3] } }]",
            Finding::Holds,
        ),
        ("order = [{ metric = 'latency_p99' }, { metric = 'latency_p50' }]", Finding::Differs),
        (
            "ratio = { of = { metric = 'latency_mean', at = { mean = 3 } }, to = { metric = 'latency_mean', at = { mean = 1 } }, min = 1.9, max = 2.1 }",
            Finding::Holds,
        ),
        ("minimum = { of = { metric = 'latency_mean' }, along = 'mean', max = 1 }", Finding::Holds),
        (
            "minimum = { of = { metric = 'latency_mean' }, along = 'mean', min = 2 }",
            Finding::Differs,
        ),
        (
            "minimum = { of = { metric = 'calls_mean' }, along = 'mean', min = 2 }",
            Finding::Undecided,
        ),
        ("near = { of = { metric = 'latency' }, min = 0 }", Finding::Undecided),
    ];
    let text = "parameters.mean = 1
                services = { a.time = 1, b.time.exponential.mean = '$mean' }
                workflows.w.flow = ['a', 'b']
                sweep.mean = [1, 2, 3]\n";
    let scenario = load(&claims.iter().fold(text.to_owned(), |text, (test, _)| {
        format!("{text}[[claims]]\nclaim = 'so'\n{test}\n")
    }));
    let points =
        study::sweep(&scenario.points, Settings { keep_replications: true, ..Settings::default() })
            .unwrap();
    let rows = Report::new(&scenario, &points).claims();
    assert_eq!(
        rows.iter().map(|row| row.verdict).collect::<Vec<_>>(),
        claims.map(|(_, finding)| finding)
    );
    mentions(&rows[9].measured, &["not measured: unknown metric `latency`"]);
}

#[test]
fn reproduce_writes_every_figure_and_measures_every_claim() {
    let sandbox = Sandbox::new();
    mentions(
        &sandbox.succeeds("reproduce bach --set replications=2 --out o"),
        &["(synthetic data)"],
    );
    for figure in 8..=12 {
        mentions(&sandbox.read(&format!("o/bach-fig{figure}.svg")), &["synthetic data"]);
        mentions(&sandbox.read(&format!("o/bach-fig{figure}/summary.csv")), &["on_time_rate"]);
        mentions(&sandbox.read("o/claims.csv"), &[&format!("\nbach-fig{figure},")]);
    }
    let claims = sandbox.read("o/claims.csv");
    assert!(
        claims.starts_with("figure,claim,paper,measured,verdict\n")
            && !claims.contains("not measured")
    );
    mentions(&sandbox.fails("reproduce bch"), &["did you mean `bach`"]);
}

#[test]
fn reproduce_son_reports_table_1_as_it_is() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("reproduce son --out o");
    let claims = sandbox.read("o/claims.csv");
    for figure in ["fig10", "fig11", "fig12", "fig13", "fig14", "fig15", "table1"] {
        mentions(&claims, &[&format!("\nson-{figure},")]);
        assert!(sandbox.path(&format!("o/son-{figure}.png")).exists());
    }
    // At rate 8 a station with a service rate of 5 passes at most 6,250 of 10,000.
    let verdict = |claim: &str| {
        claims
            .lines()
            .find(|line| line.contains(claim))
            .unwrap()
            .rsplit(',')
            .next()
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        [verdict("at rate 8 with hard deadlines"), verdict("than UD and ED at rate 8")],
        ["differs", "holds"]
    );
    assert!(!claims.contains("not measured"));
}
