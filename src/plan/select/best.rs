//! The best binding, by branch and bound.
//!
//! Each task keeps only its Pareto front. A node's [`Relaxation`] gives a bound, and each candidate a
//! regret: by how much choosing it lowers that bound. Bindings are then listed in order of total
//! regret, which on sequences alone closes the gap. A node that stays open is split.

use super::circuit::Scratch;
use super::problem::{Problem, SIGNS, Score, Scored, Triple, extremes};
use super::relaxation::{Choice, Duals, Relaxation, chord_error, risk};
use std::collections::BTreeMap;

/// Until this much work is done, in candidates looked at, no gap is good enough; nor ever for this
/// few bindings.
const PATIENCE: usize = 1_000_000;
const FEW: f64 = 1e9;
/// The work of listing bindings at the root, and at other nodes.
const LISTING: [usize; 2] = [2_000_000, 10_000];

#[derive(Clone)]
struct Node {
    domains: Vec<Vec<Choice>>,
    risks: (f64, f64),
    duals: Duals,
}

struct Search<'a> {
    problem: &'a Problem,
    /// By how much the limits are loosened, and whether any binding within them will do.
    excess: f64,
    any: bool,
    gap: f64,
    best: Scored,
    work: usize,
    /// The work of scoring a binding.
    size: usize,
    scratch: [Scratch; 3],
}

/// The best binding that is found within `effort`, and a proven bound on the fitness of all that
/// keep to the limits. If it breaks a limit, the bound is `None` where every binding does.
pub(super) fn best(problem: &Problem, gap: f64, effort: usize) -> (Vec<usize>, Option<f64>) {
    let domains: Vec<_> = problem.tasks.iter().map(front).collect();
    let few = domains.iter().map(|domain| domain.len() as f64).product::<f64>() <= FEW;
    let root = Node { domains, risks: (0.0, f64::MAX), duals: Duals::new(problem) };
    let mut search = Search {
        problem,
        excess: 0.0,
        any: false,
        gap: if few { 0.0 } else { gap },
        best: (vec![0; problem.tasks.len()], Score::WORST),
        work: 0,
        size: problem.circuits.iter().map(|circuit| circuit.size()).sum(),
        scratch: Default::default(),
    };
    search.see(&root.domains.iter().map(|domain| domain[0]).collect::<Vec<_>>());
    let bound = search.run(root.clone(), effort);
    if search.best.1.excess > 0.0 {
        search.approach(&root, effort);
    }
    (search.best.0, bound)
}

/// The candidates that no other beats in all three qualities.
fn front([time, cost, reliability, utility]: &[Vec<f64>; 4]) -> Vec<Choice> {
    let mut order: Vec<usize> = (0..time.len()).collect();
    order.sort_unstable_by_key(|&c| {
        (time[c].to_bits(), cost[c].to_bits(), !reliability[c].to_bits(), c)
    });
    let mut kept: Vec<usize> = Vec::new();
    for c in order {
        if !kept.iter().rev().any(|&k| (cost[k] <= cost[c]) & (reliability[k] >= reliability[c])) {
            kept.push(c);
        }
    }
    kept.into_iter().map(|c| (c, [time[c], cost[c], risk(reliability[c]), utility[c]])).collect()
}

impl Search<'_> {
    fn within_limits(&self) -> bool {
        self.best.1.excess <= self.excess
    }

    /// A bound at or below this is of no interest.
    fn floor(&self) -> f64 {
        match self.within_limits() {
            false => -1e-9,
            true if self.any => f64::MAX,
            true => {
                self.best.1.fitness * (1.0 + if self.work > PATIENCE { self.gap } else { 0.0 })
                    + 1e-12
            }
        }
    }

    fn see(&mut self, choices: &[Choice]) {
        let binding: Vec<usize> = choices.iter().map(|choice| choice.0).collect();
        let score = self.problem.score(&binding, &mut self.scratch);
        self.work += self.size + 20;
        if score.beats(self.best.1) {
            self.best = (binding, score);
        }
    }

    /// Changes one task at a time while that helps.
    fn polish(&mut self, effort: usize) {
        let (problem, limit) = (self.problem, self.work + effort);
        for _ in 0..4 {
            let (binding, score) = &mut self.best;
            let before = *score;
            for task in
                (0..binding.len()).take((limit.saturating_sub(self.work)) / self.size.max(1))
            {
                problem.improve(binding, task, score, &mut self.scratch);
                self.work += self.size + 3 * problem.candidates(task);
            }
            *score = problem.score(binding, &mut self.scratch);
            if !score.beats(before) {
                break;
            }
        }
    }

    /// Where no binding keeps to the limits: loosens them as little as will do.
    fn approach(&mut self, root: &Node, effort: usize) {
        let mut too_tight = self.problem.score_of(self.problem.ideal, 0.0).excess;
        self.any = true;
        for round in 0..24 {
            let (loose, last) = (self.best.1.excess, round >= 10);
            self.excess = if last { loose - 1e-9 } else { too_tight.midpoint(loose) };
            self.run(root.clone(), effort / 24);
            if !self.within_limits() {
                too_tight = self.excess;
                if last {
                    break;
                }
            }
        }
        (self.any, self.excess) = (false, self.best.1.excess + 1e-12);
        self.run(root.clone(), effort / 4);
    }

    /// Takes the node with the highest bound first, so that the bound on all is always known.
    fn run(&mut self, root: Node, effort: usize) -> Option<f64> {
        let (start, mut proven, mut serial) = (self.work, f64::MIN, 0usize);
        let mut open = BTreeMap::from([((self.problem.scale().to_bits(), serial), root)]);
        while let Some(((bits, number), mut node)) = open.pop_last() {
            let above = f64::from_bits(bits);
            if above <= self.floor() || self.work - start > effort {
                proven = proven.max(above);
                break;
            }
            let listing = LISTING[usize::from(number > 0)].min(effort / 8);
            let bound = self.examine(&mut node, number == 0, listing).min(above);
            if bound <= self.floor() {
                proven = proven.max(bound);
                continue;
            }
            for child in self.split(node, bound) {
                serial += 1;
                self.work +=
                    40 * child.domains.iter().map(|domain| domain.len() + 2).sum::<usize>();
                open.insert((bound.max(0.0).to_bits(), serial), child);
            }
        }
        let found = (self.best.1.excess == 0.0).then_some(self.best.1.fitness);
        found.into_iter().chain((proven >= 0.0).then_some(proven)).reduce(f64::max)
    }

    /// A bound on the node's bindings that have not been seen. Drops candidates that cannot help.
    fn examine(&mut self, node: &mut Node, is_root: bool, listing: usize) -> f64 {
        let (problem, Node { domains, risks, duals }) = (self.problem, node);
        let ends = |k: usize, end: usize| {
            let ends = problem.tasks.iter().zip(&*domains).map(|(task, domain)| {
                <[f64; 2]>::from(extremes(domain.iter().map(|choice| task[k][choice.0]), k))[end]
            });
            let mut values = Vec::new();
            (problem.circuits[k].evaluate(ends, &mut values), values)
        };
        let (ideal, worst) = ([0, 1, 2].map(|k| ends(k, 0)), ends(2, 1));
        self.work += 4 * self.size + 4 * domains.iter().map(Vec::len).sum::<usize>() + 200;
        let limits: Triple = [0, 1, 2].map(|k| problem.limits[k] + self.excess * problem.range[k]);
        *risks = (
            risks.0.max(risk(ideal[2].0)),
            risks.1.min(risk(worst.0)).min(risk(SIGNS[2] * limits[2])),
        );
        let hope = problem.score_of([ideal[0].0, ideal[1].0, ideal[2].0], problem.scale());
        if hope.excess > self.excess || risks.0 > risks.1 + 1e-12 {
            return f64::MIN;
        } else if hope.fitness <= self.floor() {
            return hope.fitness;
        }
        let mut relaxation =
            Relaxation::new(problem, domains, [&ideal[2].1, &worst.1], *risks, limits);
        let mut picks = Vec::new();
        relaxation
            .tighten(duals, if is_root { 8 } else { 1 }, self.floor(), |picks| self.see(picks));
        let bound = relaxation.bound(duals, &mut picks).0;
        self.work += relaxation.work;
        let before = self.best.1;
        self.see(&picks);
        if is_root || self.best.1 != before {
            self.polish(listing / 8);
        }
        if bound <= self.floor() {
            return bound;
        }
        // A candidate is dropped only if it cannot beat the best at all, so that the bound stays true.
        let room = bound - if self.within_limits() { self.best.1.fitness } else { self.floor() };
        let regrets = |(task, domain): (usize, &Vec<Choice>)| {
            let worth = relaxation.worth(task, duals);
            let others = domain.iter().filter(|choice| choice.0 != picks[task].0);
            let mut regrets: Vec<_> =
                others.map(|choice| (worth(&picks[task]) - worth(choice), *choice)).collect();
            regrets.retain(|&(regret, _)| regret <= room);
            regrets.sort_by(|a, b| a.0.total_cmp(&b.0));
            (task, regrets)
        };
        let mut others: Vec<_> = domains.iter().enumerate().map(regrets).collect();
        let kept = others.iter().map(|(task, rest)| {
            [picks[*task]].into_iter().chain(rest.iter().map(|other| other.1)).collect()
        });
        let kept = kept.collect();
        others.retain(|(_, rest)| !rest.is_empty());
        others.sort_by(|a, b| a.1[0].0.total_cmp(&b.1[0].0));

        let mut sums = [0.0; 4];
        picks
            .iter()
            .enumerate()
            .for_each(|(task, pick)| sums = shifted(sums, &relaxation, task, [0.0; 4], pick.1));
        let mut lister =
            Lister { relaxation: &relaxation, others: &others, picks, until: self.work + listing };
        let (mut listed, mut regret) = (0.0, room / 256.0);
        while bound - listed > self.floor() && lister.list(self, 0, regret, sums) {
            (listed, regret) = (regret, (1.4 * regret).min(bound - self.floor() + 1e-12));
        }
        *domains = kept;
        if others.is_empty() { f64::MIN } else { bound - listed }
    }

    /// Halves the range of risk while its chord is much of the gap, and otherwise the task whose
    /// candidates differ most.
    fn split(&self, node: Node, bound: f64) -> [Node; 2] {
        let (problem, mut other, mut node) = (self.problem, node.clone(), node);
        let gap = bound - self.best.1.fitness;
        if self.within_limits()
            && -problem.slopes[2] * chord_error(node.risks) > (0.3 * gap).max(1e-10)
        {
            let middle = node.risks.0.midpoint(node.risks.1);
            (node.risks.1, other.risks.0) = (middle, middle);
            return [node, other];
        }
        let spreads = node.domains.iter().enumerate().filter(|(_, domain)| domain.len() > 1);
        let spreads = spreads.flat_map(|(task, domain)| {
            (0..3).map(move |k| {
                let (best, worst) =
                    extremes(domain.iter().map(|choice| problem.tasks[task][k][choice.0]), k);
                // The relaxation is exact in cost.
                (((worst - best).abs() / problem.range[k] * [1.0, 0.01, 0.1][k]).to_bits(), task, k)
            })
        });
        let (_, task, k) = spreads.max().expect("an open node has a choice left");
        let domain = &mut node.domains[task];
        domain.sort_by(|a, b| a.1[k].total_cmp(&b.1[k]));
        other.domains[task] = domain.split_off(domain.len() / 2);
        [node, other]
    }
}

/// The relaxation's sums after `task` has changed its qualities.
#[inline(always)]
fn shifted(
    sums: [f64; 4],
    relaxation: &Relaxation,
    task: usize,
    from: [f64; 4],
    to: [f64; 4],
) -> [f64; 4] {
    let [time, cost, risk] = relaxation.counts[task];
    [0, 1, 2, 3].map(|k| sums[k] + [time, cost, risk, 1.0][k] * (to[k] - from[k]))
}

/// Goes through the bindings whose regrets sum to at most a given amount.
struct Lister<'a> {
    relaxation: &'a Relaxation<'a>,
    /// The tasks that have a choice, each with its other candidates; both by rising regret.
    others: &'a [(usize, Vec<(f64, Choice)>)],
    picks: Vec<Choice>,
    until: usize,
}

impl Lister<'_> {
    /// Whether it got to the end.
    fn list(&mut self, search: &mut Search, from: usize, regret: f64, sums: [f64; 4]) -> bool {
        let Relaxation { base, slopes, limits, .. } = self.relaxation;
        let hope = base + search.problem.per_task * sums[3]
            - (0..3).map(|k| slopes[k] * sums[k]).sum::<f64>();
        let allowed = (0..3).all(|k| sums[k] <= limits[k] + 1e-12 * (1.0 + limits[k].abs()));
        if allowed && (hope > search.best.1.fitness || !search.within_limits()) {
            search.see(&self.picks);
        }
        search.work += 6;
        for (index, (task, rest)) in self
            .others
            .iter()
            .enumerate()
            .skip(from)
            .take_while(|(_, (_, rest))| rest[0].0 <= regret)
        {
            let own = self.picks[*task];
            for &(loss, choice) in rest.iter().take_while(|other| other.0 <= regret) {
                self.picks[*task] = choice;
                let sums = shifted(sums, self.relaxation, *task, own.1, choice.1);
                if search.work > self.until || !self.list(search, index + 1, regret - loss, sums) {
                    return false;
                }
            }
            self.picks[*task] = own;
        }
        true
    }
}
