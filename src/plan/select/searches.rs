//! The paper's three searches: genetic, greedy and exhaustive.

use super::problem::{Problem, Score, Scored};
use crate::engine::{Chance, Stream, below};
use crate::model::Breeding;
use std::collections::HashMap;

/// The paper names no way of choosing parents. Here each is the better of two, the best binding
/// always survives, and one that breaks a limit ranks below all that do not.
pub(super) fn genetic(problem: &Problem, settings: Breeding, stream: &mut Stream) -> Vec<usize> {
    let (tasks, scratch) = (problem.tasks.len(), &mut Default::default());
    let (crossover, mutation) = (Chance::new(settings.crossover), Chance::new(settings.mutation));
    let mut random = |_| {
        let genes: Vec<usize> =
            (0..tasks).map(|task| below(problem.candidates(task), stream)).collect();
        let score = problem.score(&genes, scratch);
        (genes, score)
    };
    let mut parents: Vec<Scored> = (0..settings.population).map(&mut random).collect();
    let mut children = parents.clone();
    let fittest = |all: &[Scored]| {
        (0..all.len())
            .fold(0, |best, other| if all[other].1.beats(all[best].1) { other } else { best })
    };
    for _ in 0..settings.generations {
        children[0].clone_from(&parents[fittest(&parents)]);
        for (genes, score) in &mut children[1..] {
            let [mother, father] = [(); 2].map(|()| {
                let [a, b] = [(); 2].map(|()| &parents[below(parents.len(), stream)]);
                if b.1.beats(a.1) { &b.0 } else { &a.0 }
            });
            let cut =
                if crossover.happens(stream) { 1 + below(tasks.max(2) - 1, stream) } else { tasks };
            for (task, gene) in genes.iter_mut().enumerate() {
                *gene = match mutation.happens(stream) {
                    true => below(problem.candidates(task), stream),
                    false => (if task < cut { mother } else { father })[task],
                };
            }
            *score = problem.score(genes, scratch);
        }
        std::mem::swap(&mut parents, &mut children);
    }
    parents.swap_remove(fittest(&parents)).0
}

/// The shortest job goes first, to the service that would finish it soonest. `pool` gives the pool of
/// a task's candidate and its servers; work that is already bound to them counts as waiting.
pub(super) fn sjfr(
    problem: &Problem,
    pool: impl Fn(usize, usize) -> Option<(usize, u32)>,
) -> Vec<usize> {
    let times = |task: usize| &problem.tasks[task][0];
    let mut jobs: Vec<usize> = (0..problem.tasks.len()).collect();
    // The bits of non-negative floats sort as the floats do.
    jobs.sort_by_cached_key(|&task| times(task).iter().map(|time| time.to_bits()).min());
    let (mut binding, mut bound) = (vec![0; jobs.len()], HashMap::<usize, (u32, f64)>::new());
    for task in jobs {
        let end = |&candidate: &usize| {
            let wait = pool(task, candidate).and_then(|(pool, servers)| {
                bound
                    .get(&pool)
                    .filter(|(jobs, _)| *jobs >= servers)
                    .map(|(_, work)| work / f64::from(servers))
            });
            (wait.unwrap_or(0.0) + times(task)[candidate]).to_bits()
        };
        binding[task] = (0..times(task).len()).min_by_key(end).unwrap_or(0);
        if let Some((pool, _)) = pool(task, binding[task]) {
            let (jobs, work) = bound.entry(pool).or_default();
            (*jobs, *work) = (*jobs + 1, *work + times(task)[binding[task]]);
        }
    }
    binding
}

/// Scores every binding; those that differ only in the task with most candidates, at once.
pub(super) fn exhaustive(problem: &Problem) -> Vec<usize> {
    let (tasks, scratch) = (0..problem.tasks.len(), &mut Default::default());
    let mut binding = vec![0; tasks.len()];
    let (mut best, mut score) = (binding.clone(), Score::WORST);
    let Some(widest) = tasks.clone().max_by_key(|&task| problem.candidates(task)) else {
        return best;
    };
    loop {
        if problem.improve(&mut binding, widest, &mut score, scratch) {
            best.copy_from_slice(&binding);
        }
        let mut turn = |&task: &usize| {
            binding[task] = (binding[task] + 1) % problem.candidates(task);
            binding[task] > 0
        };
        if !tasks.clone().filter(|&task| task != widest).any(|task| turn(&task)) {
            return best;
        }
    }
}
