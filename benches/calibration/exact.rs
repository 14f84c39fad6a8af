//! Exact answers for queues whose service takes 1 on average. Nothing here uses the library.

use statrs::function::erf::erfc;

/// The time at which a falling `tail` reaches `share`, below `most`.
pub fn solve(tail: &dyn Fn(f64) -> f64, share: f64, most: f64) -> f64 {
    let (mut low, mut high) = (0.0, most);
    for _ in 0..40 {
        let middle = f64::midpoint(low, high);
        *if tail(middle) > share { &mut low } else { &mut high } = middle;
    }
    high
}

/// The share that so many `servers` without a waiting room turn away, whatever the service times.
pub fn erlang_b(servers: u32, offered: f64) -> f64 {
    (1..=servers).fold(1.0, |lost, count| offered * lost / (f64::from(count) + offered * lost))
}

/// The mean latency of M/M/c, and the chance that it exceeds a time.
pub fn mmc(servers: u32, rate: f64) -> (f64, impl Fn(f64) -> f64) {
    let (lost, spare) = (erlang_b(servers, rate), f64::from(servers) - rate);
    let waits = lost / (1.0 - rate / f64::from(servers) * (1.0 - lost));
    let tail = move |time: f64| {
        let after_a_wait = (spare * (-time).exp() - (-spare * time).exp()) / (spare - 1.0);
        (1.0 - waits) * (-time).exp() + waits * after_a_wait
    };
    (1.0 + waits / spare, tail)
}

/// The chance that a log-normal time with mean 1 exceeds a time.
pub fn lognormal(sigma: f64) -> impl Fn(f64) -> f64 {
    move |time| erfc((time.ln() + sigma * sigma / 2.0) / sigma / std::f64::consts::SQRT_2) / 2.0
}

/// The same for a Pareto time.
pub fn pareto(shape: f64) -> impl Fn(f64) -> f64 {
    move |time| ((shape - 1.0) / shape / time).min(1.0).powf(shape)
}

/// The chance that the latency of M/G/1 exceeds a time up to `most`, given that the `service` does.
///
/// By Pollaczek and Khinchine, a wait is a geometric sum of residual service times. Those are put on a grid.
pub fn mg1(load: f64, service: impl Fn(f64) -> f64, most: f64) -> impl Fn(f64) -> f64 {
    const CELLS: usize = 20_000;
    let step = most / CELLS as f64;
    let residual = |cell: usize| {
        let (from, to) = (((cell as f64 - 0.5) * step).max(0.0), (cell as f64 + 0.5) * step);
        let middles = (0..64).map(|part| from + (to - from) * (f64::from(part) + 0.5) / 64.0);
        middles.map(&service).sum::<f64>() * (to - from) / 64.0
    };
    let residuals: Vec<f64> = (0..CELLS).map(residual).collect();
    let mut waits = vec![(1.0 - load) / (1.0 - load * residuals[0])];
    for _ in 1..CELLS {
        let sum: f64 = waits.iter().rev().zip(&residuals[1..]).map(|(a, b)| a * b).sum();
        waits.push(load * sum / (1.0 - load * residuals[0]));
    }
    move |time| {
        let cells = waits.iter().enumerate().take_while(|(cell, _)| (*cell as f64) * step < time);
        1.0 - cells
            .map(|(cell, wait)| wait * (1.0 - service(time - cell as f64 * step)))
            .sum::<f64>()
    }
}

/// The chance that a call to M/M/1 exceeds a time up to 100, if every `error` sends it to the back of the
/// line again.
///
/// The calls ahead of it and behind it are a Markov chain, which is followed step by step of a Poisson clock.
pub fn feedback(rate: f64, error: f64) -> impl Fn(f64) -> f64 {
    const CALLS: usize = 140;
    let (load, clock) = (rate / (1.0 - error), rate + 1.0);
    let mut chances = vec![[0.0; CALLS]; CALLS];
    for (ahead, row) in chances.iter_mut().enumerate() {
        row[0] = (1.0 - load) * load.powi(ahead as i32);
    }
    let mut still_there = Vec::new();
    for _ in 0..300 {
        still_there.push(chances.iter().flatten().sum::<f64>());
        let mut next = vec![[0.0; CALLS]; CALLS];
        for (ahead, behind) in
            (0..CALLS).flat_map(|ahead| (0..CALLS).map(move |behind| (ahead, behind)))
        {
            let (chance, longer) = (chances[ahead][behind] / clock, (behind + 1).min(CALLS - 1));
            next[ahead][longer] += chance * rate;
            if ahead == 0 {
                next[behind][0] += chance * error;
            } else {
                next[ahead - 1][longer] += chance * error;
                next[ahead - 1][behind] += chance * (1.0 - error);
            }
        }
        chances = next;
    }
    move |time| {
        let (mut poisson, mut tail) = ((-clock * time).exp(), 0.0);
        for (ticks, chance) in still_there.iter().enumerate() {
            tail += poisson * chance;
            poisson *= clock * time / (ticks + 1) as f64;
        }
        tail
    }
}
