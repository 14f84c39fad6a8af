//! What a client does besides following its schedule: hedges, replicas, time-outs, retries and budgets.

use crate::engine::Time;

/// Extra calls at even gaps. They go to the next listed service, and round again after the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hedge {
    /// The calls after the first; for a planned delay, the most of them.
    pub count: u32,
    /// The gap before each.
    pub delay: Delay,
}

/// The gap between a visit's calls.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Delay {
    /// This long.
    Fixed(Time),
    /// Until this share of the first service's replies has come.
    Quantile(f64),
    /// The cheapest for the target, in whole multiples of this time. The count is planned too.
    Planned(Time),
}

/// Which of an activity's services a call goes to. Except under the last two, a visit repeats one only
/// when it has called all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Replicas {
    /// As its schedule says.
    #[default]
    Listed,
    /// Any, at random.
    Random,
    /// The next in turn.
    RoundRobin,
    /// One with the fewest calls per server.
    LeastLoaded,
    /// Every call takes the next in turn, whichever visit it is for, as gRPC's balancer has it.
    Rotation,
    /// Every call goes to any at random, as it does under a rotation with much other traffic.
    Independent,
}

/// Further calls, each made when all before it have failed or timed out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    /// The most of them.
    pub count: u32,
    /// The pause before the first.
    pub backoff: Time,
    /// The factor by which the pause grows.
    pub multiplier: f64,
    /// The longest pause, before jitter.
    pub max_backoff: Time,
    /// Each pause is multiplied by a number drawn evenly from this range.
    pub jitter: (f64, f64),
}

impl Retry {
    /// So many retries, without a pause.
    pub const fn immediate(count: u32) -> Retry {
        Retry {
            count,
            backoff: Time::ZERO,
            multiplier: 2.0,
            max_backoff: Time::NEVER,
            jitter: (1.0, 1.0),
        }
    }
}

/// A bucket of tokens for one step. It starts full, and each hedge or retry takes one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Budget {
    /// What each visit puts in.
    pub ratio: f64,
    /// The most that it holds.
    pub burst: f64,
}

/// The rules under which one activity is called.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Client {
    /// Where calls go.
    pub replicas: Replicas,
    /// How long each call is given.
    pub timeout: Time,
    /// What follows when all calls so far have failed.
    pub retry: Retry,
    /// What limits hedges and retries together.
    pub budget: Option<Budget>,
    /// The chance that a visit hedges at all.
    pub hedge_chance: f64,
    /// Whether a hedge is sent only if it would not have to wait.
    pub hedge_only_idle: bool,
}

impl Default for Client {
    fn default() -> Client {
        Client::PLAIN
    }
}

impl Client {
    /// No rules: the schedule alone decides.
    pub const PLAIN: Client = Client {
        replicas: Replicas::Listed,
        timeout: Time::NEVER,
        retry: Retry::immediate(0),
        budget: None,
        hedge_chance: 1.0,
        hedge_only_idle: false,
    };

    /// Whether the schedule alone decides.
    pub fn is_plain(&self) -> bool {
        *self == Client::PLAIN
    }
}
