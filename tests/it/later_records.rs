//! Whether plans hold on later records of the real trace, which neither planner nor verdict has seen.

use crate::real_data::data;
use crate::support::*;
use rand::RngExt;
use rand::seq::index::sample;
use slackline::engine::Time;
use slackline::internals::Key;
use slackline::model::Model;
use slackline::policy::Schedule;
use slackline::stats::Verdict;
use slackline::study::{self, Settings};
use std::fmt::Write;

/// The real trace in two files: `early.txt` has slices 0 to 31, and `late.txt` the others.
fn split_trace() -> Sandbox {
    let text =
        slackline::internals::read_text(&data("wsdream/rtdata-300.txt.gz"), u64::MAX / 2).unwrap();
    let is_early =
        |line: &&str| line.split_whitespace().nth(2).unwrap().parse::<u32>().unwrap() < 32;
    let (early, late): (Vec<&str>, Vec<&str>) = text.lines().partition(is_early);
    let sandbox = Sandbox::new();
    sandbox.write("early.txt", early.join("\n"));
    sandbox.write("late.txt", late.join("\n"));
    sandbox
}

/// A workflow for each case: one activity of 2 to 8 services, a deadline of 1 to 5 s, and a target.
fn random_cases(count: usize, seed: u64) -> String {
    let (mut stream, mut text) = (Key::new(seed).stream(), String::new());
    for set in 0..count {
        let size = stream.random_range(2..=8);
        let services: Vec<String> = sample(&mut stream, 300, size)
            .iter()
            .map(|index| format!("ws/{}", 15 * index))
            .collect();
        let compensation = if stream.random_bool(0.5) { 100 } else { 0 };
        let deadline = stream.random_range(1..=5);
        writeln!(
            text,
            "activities.a{set} = {{ services = {services:?}, compensation = {compensation} }}"
        )
        .unwrap();
        for target in [90, 95, 99] {
            writeln!(
                text,
                "workflows.w{set}-{target} = {{ flow = 'a{set}', instances = 20000, deadline = {deadline}, target = 0.{target} }}"
            )
            .unwrap();
        }
    }
    text
}

/// Whether the only step of workflow `index` is on time in each context, worked out without the simulator.
fn on_time(model: &Model, index: usize, schedule: &Schedule) -> Vec<bool> {
    let workflow = &model.workflows[index];
    let (activity, deadline) = (&model.activities[workflow.steps()[0]], workflow.deadline.unwrap());
    let mut ends = vec![Time::NEVER; model.contexts_of(workflow).unwrap().1.list().len()];
    for attempt in schedule.attempts() {
        let recorded =
            model.services[activity.services[attempt.candidate]].time.recorded().unwrap();
        for (end, response) in ends.iter_mut().zip(&*recorded.responses) {
            if response.replies() {
                *end = (attempt.offset + response.time()).min(*end);
            }
        }
    }
    ends.into_iter().map(|end| end <= deadline).collect()
}

#[test]
#[ignore = "needs the real trace"]
fn plans_that_are_met_hold_in_the_next_period() {
    let (sandbox, cases) = (split_trace(), random_cases(150, 3));
    let [early, late] = ["early", "late"].map(|name| {
        let text = format!("data.ws.path = '{name}.txt'\npolicies.p.invoke = 'staggered'\n{cases}");
        load_with(&sandbox.path("s.toml"), &text, &[])
    });
    let (result, later) = (compare(&early).policies.remove(0), &late.points[0].experiment.model);
    let (mut met, mut failed, mut below) = (0, 0, 0);
    for (index, judgement) in result.judgements.iter().enumerate() {
        let contexts = on_time(later, index, &result.plan.workflows[index].steps[0].schedule);
        let share = contexts.iter().filter(|&&own| own).count() as f64 / contexts.len() as f64;
        if judgement.verdict == Verdict::Met {
            met += 1;
            failed += usize::from(share < judgement.target);
            below += usize::from(share < judgement.bounds.unwrap().low);
        }
    }
    let cases = result.judgements.len();
    println!(
        "{met} of {cases} are met; {failed} of those fail later, and {below} fall below their bound"
    );
    assert!(10 * met >= 3 * cases && 20 * failed <= met && 100 * below <= 8 * met);
}

#[test]
#[ignore = "needs the real trace"]
fn a_long_workflow_holds_on_later_records() {
    let path = data("../scenarios/workflow-100.toml");
    let text = std::fs::read_to_string(&path).unwrap();
    for (sampling, target, cost) in [("independent", 0.999, 270.0), ("joint", 0.85, 3_500.0)] {
        let (sampled, aimed) =
            (format!("data.ws.sampling={sampling}"), format!("workflows.long.target={target}"));
        let settings = ["data.ws.holdout=later", "replications=4", &sampled, &aimed];
        let scenario = load_with(&path, &text, &settings);
        let only = Settings { only: &["adaptive".into()], ..Settings::default() };
        let result =
            study::compare(&scenario.points[0].experiment, only).unwrap().policies.remove(0);
        let later = |metric| result.figure("workflow:long", metric).value;
        assert!(later("held_out_on_time_rate") >= target && later("held_out_cost_mean") <= cost);
    }
}
