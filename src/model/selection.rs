//! How one service is bound to each activity.

/// Response time in seconds, cost and reliability, or one setting for each of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize)]
#[expect(missing_docs, reason = "the type's comment names them")]
pub struct Qos<T = f64> {
    pub time: T,
    pub cost: T,
    pub reliability: T,
}

impl<T> Qos<T> {
    /// The three, in the order of the fields.
    pub fn into_array(self) -> [T; 3] {
        [self.time, self.cost, self.reliability]
    }
}

impl<T> From<[T; 3]> for Qos<T> {
    fn from([time, cost, reliability]: [T; 3]) -> Self {
        Qos { time, cost, reliability }
    }
}

/// What a binding is chosen for, and how.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Selecting {
    /// The search.
    pub selector: Selector,
    /// What each quality counts for. Only their ratios matter.
    pub weights: Qos,
    /// The most time and cost, and the least reliability, of the whole workflow.
    pub limits: Qos<Option<f64>>,
    /// Whether fitness is the sum of the tasks' own utilities, not the utility of the workflow.
    pub per_task: bool,
    /// How many services an activity keeps for `invoke`: the bound one, then the runners-up.
    pub shortlist: usize,
}

impl Selecting {
    /// The paper's weights, and no limits.
    pub fn new(selector: Selector) -> Selecting {
        let weights = [0.2, 0.3, 0.5].into();
        Selecting { selector, weights, limits: Qos::default(), per_task: false, shortlist: 3 }
    }
}

/// The searches for a binding.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Selector {
    /// The paper's genetic algorithm.
    Genetic(Breeding),
    /// Shortest job to the fastest resource.
    Sjfr,
    /// Every binding.
    Exhaustive,
    /// Branch and bound.
    Best {
        /// The relative gap that is good enough for a problem too large to solve at once.
        gap: f64,
    },
}

impl Selector {
    /// Branch and bound, to a gap of 1e-4.
    pub const BEST: Selector = Selector::Best { gap: 1e-4 };
}

/// The settings of the genetic algorithm.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Breeding {
    /// The bindings in a generation.
    pub population: usize,
    /// How many generations there are.
    pub generations: usize,
    /// The chance that two parents are crossed.
    pub crossover: f64,
    /// The chance that a gene is drawn afresh.
    pub mutation: f64,
}

/// The paper's, which gives no number of generations.
impl Default for Breeding {
    fn default() -> Breeding {
        Breeding { population: 60, generations: 300, crossover: 0.9, mutation: 0.03 }
    }
}
