//! The search for the price of a miss at which a plan just meets its aim.

/// A plan, and what it comes to.
#[derive(Clone)]
pub(in crate::plan) struct Tried<T> {
    pub plan: T,
    pub miss: f64,
    pub cost: f64,
}

impl<T> Tried<T> {
    /// Of two that meet the aim the cheaper is better, and otherwise the surer.
    pub fn better(self, other: Tried<T>, aim: f64) -> Tried<T> {
        let rank = |one: &Tried<T>| (one.miss.max(aim), one.cost);
        if rank(&other) < rank(&self) { other } else { self }
    }
}

/// Plans for budgets in even steps from the `aim` down to the `least`, where a lower budget need not give a
/// plan that is judged surer. Of those that meet the aim, it takes the surest that costs little more than
/// the cheapest, since sureness that comes so cheaply is worth having when services change.
pub(super) fn scan<T>(least: f64, aim: f64, mut plan: impl FnMut(f64) -> Tried<T>) -> Tried<T> {
    const STEPS: u32 = 12;
    const LITTLE_MORE: f64 = 1.3;
    let mut best = plan(aim);
    let mut cheapest = if best.miss <= aim { best.cost } else { f64::INFINITY };
    for step in (0..STEPS).rev() {
        let tried = plan(least + (aim - least) * f64::from(step) / f64::from(STEPS));
        if tried.cost > LITTLE_MORE * cheapest {
            break;
        } else if tried.miss <= aim {
            cheapest = cheapest.min(tried.cost);
        }
        if tried.miss < best.miss {
            best = tried;
        }
    }
    best
}

/// Tries up to `rounds` prices from `price` on, by false position in the logarithms, and returns the
/// best plan with its price. It stops at a miss within the share `close` below the aim.
pub(super) fn search<T>(
    mut price: f64,
    aim: f64,
    (rounds, close): (usize, f64),
    mut plan: impl FnMut(f64) -> Tried<T>,
) -> Tried<(T, f64)> {
    let (mut best, mut bracket, mut last) =
        (None::<Tried<(T, f64)>>, [None::<(f64, f64)>; 2], None::<(f64, f64)>);
    for _ in 0..rounds {
        let Tried { plan, miss, cost } = plan(price);
        let tried = Tried { plan: (plan, price), miss, cost };
        best = Some(match best {
            Some(best) => best.better(tried, aim),
            None => tried,
        });
        if (aim * (1.0 - close)..=aim).contains(&miss) {
            break;
        }
        let here = (price.ln(), (miss.max(1e-30) / aim.max(1e-20)).ln() + close / 2.0);
        bracket[usize::from(miss <= aim)] = Some(here);
        let step = match (bracket, last.replace(here)) {
            ([Some(low), Some(high)], _) => {
                low.0 + (high.0 - low.0) * (low.1 / (low.1 - high.1)).clamp(0.15, 0.85) - here.0
            }
            (_, Some(last)) => {
                let (reach, slope) =
                    (3.0 * (here.0 - last.0).abs(), (last.1 - here.1) / (here.0 - last.0));
                (here.1 / slope.max(1e-3)).clamp(-reach.min(6.0), reach.min(6.0))
            }
            _ => here.1.clamp(-2.0, 2.0),
        };
        price *= step.exp();
    }
    best.expect("there is at least one round")
}
