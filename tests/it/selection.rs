//! Binding services to activities.

use crate::support::{Sandbox, *};
use rand::RngExt;
use slackline::internals::{Key, Stream};
use slackline::model::*;
use slackline::plan::{Binding, front, plan};

fn random_flow(stream: &mut Stream, tasks: usize, depth: u32) -> Flow {
    let kind = if depth == 0 { 0 } else { stream.random_range(0..7) };
    let (count, chance) = (stream.random_range(2..4), stream.random_range(0.1..0.8));
    let mut parts: Vec<Flow> = (0..if kind == 0 { 0 } else { count })
        .map(|_| random_flow(stream, tasks, depth - 1))
        .collect();
    match kind {
        0 => Flow::Step(stream.random_range(0..tasks)),
        1 | 2 => Flow::Sequence(parts),
        3 => Flow::And(parts),
        4 => Flow::Xor(vec![
            (chance, parts.remove(0)),
            (1.0 - chance, Flow::Sequence(parts.split_off(1))),
        ]),
        5 => Flow::Loop { body: Box::new(parts.remove(0)), repeat: chance },
        _ => {
            let task = |(index, flow)| Task {
                name: String::new(),
                flow,
                after: (0..index).filter(|_| stream.random()).collect(),
            };
            Flow::Dag(parts.into_iter().enumerate().map(task).collect())
        }
    }
}

/// With `coarse`, qualities tie and some services never reply.
fn random_model(
    stream: &mut Stream,
    flow: Flow,
    [tasks, candidates]: [usize; 2],
    coarse: bool,
) -> Model {
    let mut model = Model::default();
    for task in 0..tasks {
        let first = model.services.len();
        for number in 0..candidates {
            let round = |value: f64| if coarse { value.ceil() } else { value };
            let mean = round(stream.random_range(0.1..5.0));
            let cost = round((5.5 - mean) * stream.random_range(0.5..1.5));
            let failure = if coarse {
                [0.0, 0.0, 0.1, 0.5, 1.0][stream.random_range(0..5)]
            } else {
                stream.random_range(0.0001..0.1)
            };
            model.services.push(Service {
                cost,
                failure,
                ..Service::new(format!("{task}.{number}"), Distribution::Exponential { mean })
            });
        }
        model
            .activities
            .push(Activity::new(task.to_string(), (first..first + candidates).collect()));
    }
    model.workflows.push(Workflow::new("w", flow));
    model
}

fn bind(model: &Model, select: Selecting, seed: u64) -> Binding {
    let settings = PolicySettings { select: Some(select), ..PolicySettings::default() };
    plan(model, &settings, seed).unwrap().workflows.remove(0).binding.unwrap()
}

/// Time, cost and reliability, straight from their definitions.
fn aggregate(flow: &Flow, step: &dyn Fn(usize) -> [f64; 3]) -> [f64; 3] {
    let parts: Vec<[f64; 3]> = flow.parts().iter().map(|part| aggregate(part, step)).collect();
    let all = parts.iter().fold([0.0, 0.0, 1.0], |a, b| [a[0] + b[0], a[1] + b[1], a[2] * b[2]]);
    match flow {
        Flow::Step(index) => step(*index),
        Flow::Sequence(_) => all,
        Flow::And(_) => [parts.iter().map(|part| part[0]).fold(0.0, f64::max), all[1], all[2]],
        Flow::Xor(branches) => {
            [0, 1, 2].map(|k| branches.iter().zip(&parts).map(|((p, _), part)| p * part[k]).sum())
        }
        Flow::Loop { repeat, .. } => {
            [all[0] / (1.0 - repeat), all[1] / (1.0 - repeat), all[2].powf(1.0 / (1.0 - repeat))]
        }
        Flow::Dag(tasks) => {
            let mut ends: Vec<f64> = Vec::new();
            for (task, part) in tasks.iter().zip(&parts) {
                ends.push(part[0] + task.after.iter().map(|&t| ends[t]).fold(0.0, f64::max));
            }
            [ends.into_iter().fold(0.0, f64::max), all[1], all[2]]
        }
        _ => unreachable!("random flows have no other block"),
    }
}

#[test]
fn best_equals_exhaustive_search_on_random_problems() {
    let (mut bound_by_limits, mut infeasible) = (0, 0);
    for seed in 0..std::env::var("PROPTEST_CASES").map_or(1_500, |cases| cases.parse().unwrap()) {
        let stream = &mut Key::new(seed).stream();
        let size = [stream.random_range(1..7), stream.random_range(1..7)];
        let flow = random_flow(stream, size[0], 3);
        let model = random_model(stream, flow, size, seed % 4 == 0);
        let weights = [(); 3].map(|()| f64::from(stream.random_range(0..4)) + 1e-3).into();
        let free =
            Selecting { weights, per_task: seed % 3 == 0, ..Selecting::new(Selector::Exhaustive) };
        let Binding { qos, ideal, fitness, .. } = bind(&model, free, 1);
        let limit = |k: usize| {
            let (ideal, own) = (ideal.into_array()[k], qos.into_array()[k]);
            stream
                .random_bool(0.6)
                .then(|| (ideal + (own - ideal) * stream.random_range(-0.05..1.6)).max(0.0))
        };
        let limited = Selecting { limits: [0, 1, 2].map(limit).into(), ..free };
        let [all, best] = [Selector::Exhaustive, Selector::BEST]
            .map(|selector| bind(&model, Selecting { selector, ..limited }, 1));
        assert_eq!(
            (all.feasible, all.hopeless, all.gap),
            (best.feasible, best.hopeless, best.gap),
            "seed {seed}"
        );
        assert!(
            (all.fitness - best.fitness).abs() < 1e-9 || !all.feasible && seed % 4 == 0,
            "seed {seed}: {all:?} {best:?}"
        );
        let workflow = &model.workflows[0];
        let direct = aggregate(workflow.flow(), &|step| {
            let activity = workflow.steps()[step];
            let service =
                &model.services[model.activities[activity].services[best.ranked[&activity][0]]];
            [service.time.mean(), service.cost, 1.0 - service.failure]
        });
        assert!(
            direct.iter().zip(best.qos.into_array()).all(|(a, b)| (a - b).abs() <= 1e-9 * a),
            "seed {seed}"
        );
        bound_by_limits += u32::from(all.feasible && all.fitness < fitness);
        infeasible += u32::from(!all.feasible);
    }
    assert!(bound_by_limits > 100 && infeasible > 100, "{bound_by_limits} {infeasible}");
}

#[test]
fn large_problems_end_with_a_proven_gap() {
    for (size, per_task) in [([50, 100], true), ([200, 200], true), ([50, 100], false)] {
        let (stream, n) = (&mut Key::new(3).stream(), size[0] as f64);
        let model = random_model(
            stream,
            Flow::Sequence((0..size[0]).map(Flow::Step).collect()),
            size,
            false,
        );
        let limits = [2.0 * n, 2.3 * n, (-0.02 * n).exp()].map(Some).into();
        let select = Selecting { limits, per_task, ..Selecting::new(Selector::BEST) };
        let best = bind(&model, select, 1);
        assert!(best.gap.unwrap() <= 1.0001e-4 && best.qos.time <= 2.0 * n, "{:?}", best.gap);
        let genetic = bind(
            &model,
            Selecting { selector: Selector::Genetic(Breeding::default()), ..select },
            1,
        );
        assert!(!genetic.feasible || genetic.fitness < best.fitness);
    }
}

#[test]
fn the_genetic_algorithm_is_within_one_percent_at_the_papers_size() {
    let scenario = bundled("papers/cheng-fig5", &[]);
    let ratio = |run: u32| {
        let model = scenario.points[5].experiment.model.generate(1, run);
        assert_eq!(
            (model.workflows[0].steps().len(), model.activities[4].services.len()),
            (12, 60)
        );
        let [genetic, best] = [Selector::Genetic(Breeding::default()), Selector::BEST]
            .map(|selector| bind(&model, Selecting::new(selector), run.into()).fitness);
        genetic / best
    };
    assert!((0.99..=1.0).contains(&((0..50).map(ratio).sum::<f64>() / 50.0)));
}

/// Times run from 2 to 7 and costs from 2 to 14. The four bindings have (2, 14), (4, 10), (5, 6), (7, 2).
const TWO_TASKS: &str = "
    [services]
    a1 = { time = 1, cost = 5 }
    a2 = { time = 3, cost = 1 }
    b1 = { time = 1, cost = 9 }
    b2 = { time = 4, cost = 1 }
    [activities]
    a.services = ['a1', 'a2']
    b.services = ['b1', 'b2']
    [workflows]
    w = { flow = ['a', 'b'], instances = 10, deadline = 5 }
    [policies]";

#[test]
fn a_binding_is_worked_by_hand_and_simulated() {
    let result = run(&format!(
        "{TWO_TASKS}\np.select.best = {{ weights = {{ time = 1, cost = 3 }}, limits.time = 5 }}"
    ));
    assert!((result.of("fitness").value - (0.25 * 2.0 / 5.0 + 0.75 * 8.0 / 12.0)).abs() < 1e-12);
    let figures = ["predicted_cost", "cost_mean", "latency_mean", "on_time_rate"];
    assert_eq!(figures.map(|metric| result.of(metric).value), [6.0, 6.0, 5.0, 1.0]);
    assert_eq!(run(&format!("{TWO_TASKS}\np.select = 'sjfr'")).of("latency_mean").value, 2.0);
    // The cheap services are bound, and the runners-up are the hedges.
    let hedged = run(&format!(
        "{TWO_TASKS}\np = {{ select.best.weights.cost = 1, invoke.schedule = [0, 2.5] }}"
    ));
    assert_eq!(hedged.of("latency_mean").value, 3.0 + 3.5);

    let model = &load(TWO_TASKS).points[0].experiment.model;
    let points: Vec<_> =
        front(model, &model.workflows[0], None).iter().map(|qos| (qos.time, qos.cost)).collect();
    assert_eq!(points, [(2.0, 14.0), (4.0, 10.0), (5.0, 6.0), (7.0, 2.0)]);
}

#[test]
fn limits_that_nothing_meets_are_reported_with_the_nearest_values() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.toml", format!("{TWO_TASKS}\np.select.best.limits = {{ time = 4.5, cost = 7 }}"));
    mentions(
        &sandbox.succeeds("run s.toml --no-charts"),
        &[
            "no binding of w keeps to the limits",
            "has time 5 s, cost 6,",
            "reach: time 2 s, cost 2,",
        ],
    );
}

#[test]
fn exhaustive_search_refuses_an_absurd_number() {
    let model = random_model(
        &mut Key::new(1).stream(),
        Flow::Sequence((0..20).map(Flow::Step).collect()),
        [20, 10],
        false,
    );
    let settings = PolicySettings {
        select: Some(Selecting::new(Selector::Exhaustive)),
        ..PolicySettings::default()
    };
    mentions(&plan(&model, &settings, 1).err().unwrap().reason, &["1.00e20 bindings"]);
}

#[test]
fn the_bundled_scenario_is_split_matched_and_bound() {
    let scenario = bundled("selection", &[]);
    let model = &scenario.points[0].experiment.model;
    // The paper's example: A, (B, C), D, E.
    assert_eq!(model.workflows[0].flow().depths(), [1, 2, 2, 3, 4]);
    let mut payers: Vec<&str> =
        model.activities[1].services.iter().map(|&s| model.services[s].name.as_str()).collect();
    payers.sort_unstable();
    assert_eq!(payers[..3], ["bank-transfer", "card-broker", "card-direct"]);
    assert!(!payers.contains(&"wallet"), "no wallet is on offer");
    let result = compare(&scenario);
    let best = result.policy("best").unwrap();
    let figure = |metric| best.figure("workflow:order", metric);
    agrees(figure("cost_mean"), figure("predicted_cost").value);
    agrees(figure("failed"), 50_000.0 * (1.0 - figure("binding_reliability").value));
}
