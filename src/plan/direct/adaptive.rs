//! The policy over time left: each step has a menu of schedules, and backward induction picks among them.
//!
//! The first menus come from a ladder of prices of time. The induction then shows what time is really
//! worth after each step, and the menus are made again to fit that.

use super::price::{Tried, search};
use super::schedules::under_penalty;
use super::stage::{Outlook, Stage};
use super::values::{Entry, Induction};
use crate::engine::{Key, Time};
use crate::model::Flow;
use crate::policy::{Chooser, Schedule, Situation};
use rayon::prelude::*;

/// The cells of the coarse grid, on which menus are made and the price is first sought.
const COARSE: usize = 750;
/// The cells that share one choice, on the coarse grid and on the fine.
const BLOCKS: [usize; 2] = [2, 8];
/// The times left for which schedules are made are where the stake falls by this factor.
const SPACING: f32 = 2.0;

/// A step's schedules, by the time that an instance has left.
#[derive(Clone, Debug, PartialEq)]
pub struct ByTimeLeft {
    /// The workflow's deadline.
    pub deadline: Time,
    /// The least time left for each schedule, in rising order from zero.
    pub rows: Vec<(Time, Schedule)>,
    /// For an instance that is already late.
    pub late: Schedule,
}

impl ByTimeLeft {
    /// The schedule for a visit that begins at `elapsed`.
    pub fn at(&self, elapsed: Time) -> &Schedule {
        match self.deadline.0.checked_sub(elapsed.0) {
            Some(left) => &self.rows[self.rows.partition_point(|row| row.0.0 <= left) - 1].1,
            None => &self.late,
        }
    }
}

impl Chooser for ByTimeLeft {
    fn choose(&self, situation: Situation<'_>) -> &Schedule {
        self.at(situation.elapsed)
    }
}

pub(super) struct Adaptive<'a> {
    flow: &'a Flow,
    stages: &'a [Stage],
    menus: Vec<Vec<Outlook>>,
    fine: Vec<Vec<Entry>>,
    /// The price of a miss that about meets the aim.
    pub price: f64,
}

/// The choices of an induction on the fine grid, and the calls that an instance is expected to make.
pub(super) type Choices = (Vec<Vec<u8>>, f64);

fn entries(menus: &[Vec<Outlook>], coarser: usize) -> Vec<Vec<Entry>> {
    menus
        .par_iter()
        .map(|menu| menu.iter().map(|outlook| Entry::new(outlook, coarser)).collect())
        .collect()
}

fn add(menu: &mut Vec<Outlook>, stage: &Stage, offsets: Vec<usize>) {
    if menu.iter().all(|outlook| outlook.offsets != offsets) {
        menu.push(stage.outlook(offsets));
    }
}

/// From every service at once down to the cheapest alone.
fn ladder(stage: &Stage, key: Key) -> Vec<Outlook> {
    let mut menu = vec![stage.outlook(stage.at_once())];
    let mean =
        menu[0].waiting.iter().map(|late| late - menu[0].late(stage.last)).sum::<f64>().max(1.0);
    let mut price = menu[0].cost / mean;
    for _ in 0..5 {
        price /= 6.0;
        let start = &menu[menu.len() - 1].offsets;
        let penalty = |cell: usize| {
            price * (cell + if cell > stage.last { 20 * stage.last } else { 0 }) as f64
        };
        let offsets = under_penalty(
            stage,
            stage.last,
            penalty,
            start,
            1,
            &mut key.with(price.to_bits()).stream(),
        );
        add(&mut menu, stage, offsets);
    }
    let cost = |&index: &usize| {
        stage.cost_alone(&stage.services[index]) + 1e-6 * stage.services[index].silent
    };
    let cheapest = (0..stage.services.len()).min_by(|a, b| cost(a).total_cmp(&cost(b)));
    cheapest.inspect(|&index| add(&mut menu, stage, stage.only(index)));
    menu
}

impl<'a> Adaptive<'a> {
    /// A step that is `held` has that schedule alone.
    pub fn new(
        flow: &'a Flow,
        stages: &'a [Stage],
        held: &[Option<&Outlook>],
        aim: f64,
        key: Key,
    ) -> Self {
        let (last, coarser) = (stages[0].last, stages[0].last.div_ceil(COARSE).max(1));
        let first = |(step, stage): (usize, &Stage)| match held[step] {
            Some(only) => vec![only.clone()],
            None => ladder(stage, key.with(step as u64)),
        };
        let mut menus: Vec<Vec<Outlook>> = stages.par_iter().enumerate().map(first).collect();
        let mut price = menus.iter().map(|menu| menu[0].cost).sum::<f64>().max(1e-6)
            / stages.len() as f64
            / aim.max(1e-9)
            / 100.0;
        for round in 0..3 {
            let coarse = entries(&menus, coarser);
            let tried = search(price, aim, (8, if round < 2 { 0.4 } else { 0.1 }), |price| {
                let (pass, figures) =
                    Induction::run(flow, &coarse, price, (last / coarser + 1, BLOCKS[0]), 2);
                Tried { plan: pass, miss: figures[1], cost: figures[0] }
            });
            let pass;
            (pass, price) = tried.plan;
            let refit = |(step, (stage, old)): (usize, (&Stage, &Vec<Outlook>))| {
                // The first is every service at once, which always stays.
                let choices = &pass.choices[step];
                let used = old
                    .iter()
                    .enumerate()
                    .filter(|&(index, _)| index == 0 || choices.contains(&(index as u8)));
                let mut menu: Vec<Outlook> = used.map(|(_, outlook)| outlook.clone()).collect();
                let stake = &pass.stakes[step][pass.margin - 1..];
                for left in anchors(stake, choices, round)
                    .into_iter()
                    .filter(|_| round < 2 && held[step].is_none())
                {
                    let far = (left * coarser).min(last);
                    let penalty = |cell: usize| {
                        let (place, part) = (
                            1 + far.saturating_sub(cell) / coarser,
                            (far.saturating_sub(cell) % coarser) as f32 / coarser as f32,
                        );
                        f64::from(if cell > far {
                            stake[0]
                        } else {
                            stake[place]
                                + part
                                    * (stake.get(place + 1).unwrap_or(&stake[place]) - stake[place])
                        })
                    };
                    let (start, stream) = (
                        &old[usize::from(choices[left / BLOCKS[0]])].offsets,
                        &mut key.with(step as u64).with(left as u64).stream(),
                    );
                    add(&mut menu, stage, under_penalty(stage, far, penalty, start, 1, stream));
                }
                menu
            };
            menus = stages.par_iter().zip(&menus).enumerate().map(refit).collect();
        }
        Adaptive { flow, stages, fine: entries(&menus, 1), menus, price }
    }

    /// The policy for one price of a miss. Its figures are those of formulas, and err on the safe side.
    pub fn at(&self, price: f64) -> Tried<Choices> {
        let (pass, figures) = Induction::run(
            self.flow,
            &self.fine,
            price.min(1e20),
            (self.stages[0].last + 1, BLOCKS[1]),
            3,
        );
        Tried { plan: (pass.choices, figures[2]), miss: figures[1], cost: figures[0] }
    }

    pub fn tables(&self, choices: &[Vec<u8>], deadline: Time) -> Vec<ByTimeLeft> {
        let table = |((stage, menu), choices): ((&Stage, &Vec<Outlook>), &Vec<u8>)| {
            let schedule = |choice: u8| stage.schedule(&menu[usize::from(choice)].offsets);
            let changes = (0..choices.len() - 1)
                .filter(|&block| block == 0 || choices[block] != choices[block - 1]);
            let rows = changes
                .map(|block| (stage.tick * (block * BLOCKS[1]) as u64, schedule(choices[block])));
            ByTimeLeft {
                deadline,
                rows: rows.collect(),
                late: schedule(choices[choices.len() - 1]),
            }
        };
        self.stages.iter().zip(&self.menus).zip(choices).map(table).collect()
    }
}

/// The times left, in coarse cells, for which schedules are worth making: along the fall of the
/// `stake` of what follows, and where the step's own choice changes. Rounds take turns in between.
fn anchors(stake: &[f32], choices: &[u8], round: usize) -> Vec<usize> {
    let (cells, least) = (stake.len() - 1, stake[stake.len() - 1]);
    let mut level = (stake[0] - least) / 8.0 / if round == 0 { 1.0 } else { SPACING };
    let mut anchors = Vec::new();
    for (left, value) in stake[1..].iter().enumerate() {
        if value - least <= level && level > 0.002 * least.max(1.0) {
            anchors.extend((left > 0).then_some(left));
            level = level.min(value - least) / (SPACING * SPACING);
        }
    }
    // The last steps have nothing at stake but the deadline, so their own changes of mind show the scale.
    let changes = (1..choices.len() - 1)
        .filter(|&block| choices[block] != choices[block - 1])
        .map(|block| block * BLOCKS[0]);
    let (first, last) =
        changes.fold((cells, 1), |(first, last), left| (first.min(left), last.max(left)));
    let (first, wanted) = (first.min(last) as f64, 12usize.saturating_sub(2 * anchors.len()));
    let ratio = (2 * last).min(cells) as f64 / first;
    anchors.extend((0..wanted).map(|k| {
        (first * ratio.powf((k as f64 + 0.25 + 0.5 * round as f64) / wanted as f64)) as usize
    }));
    anchors.push(cells - 1);
    anchors.iter_mut().for_each(|left| *left = (*left).min(cells - 1));
    anchors
}
