//! The built-in disciplines and admission rules.
//!
//! The share rule is that of SledgeEDF (Rama Krishna et al., 2021), with its integer arithmetic.

use super::serving::{Admission, AdmissionMaker, Job, PoolPolicy, PoolView, Ranking};
use crate::engine::Time;
use crate::model::{AdmissionRule, Estimator, Order, Serving, Sharing};
use std::sync::Arc;

/// A whole server, in shares.
const SERVER: u64 = 1_000_000;

impl From<&Serving> for PoolPolicy {
    fn from(Serving { order, sharing, admission }: &Serving) -> PoolPolicy {
        let ranking: Option<Arc<dyn Ranking>> = match order {
            Order::Arrival => None,
            Order::Deadline => Some(Arc::new(|job: &Job| job.due.0)),
            Order::Priority => Some(Arc::new(|job: &Job| i64::MAX.abs_diff(job.priority))),
            Order::Estimate => Some(Arc::new(|job: &Job| job.estimate.0)),
        };
        let tick = if let Sharing::Tick(tick) = *sharing { tick } else { Time::ZERO };
        let maker = |rule: &AdmissionRule| -> Option<AdmissionMaker> {
            Some(match *rule {
                AdmissionRule::Share { estimator, overhead } => {
                    let per_server = (SERVER as f64 * (1.0 - overhead)).round() as u64;
                    Arc::new(move || {
                        Box::new(Share {
                            estimates: Estimates::new(estimator),
                            per_server,
                            admitted: 0,
                        })
                    })
                }
                AdmissionRule::LookAhead { estimator, margin } => Arc::new(move || {
                    Box::new(LookAhead {
                        estimates: Estimates::new(estimator),
                        margin: margin + tick,
                    })
                }),
                AdmissionRule::Queue(_) | AdmissionRule::Expired => return None,
            })
        };
        let queue_limits = admission.iter().filter_map(|rule| match *rule {
            AdmissionRule::Queue(most) => Some(most),
            _ => None,
        });
        PoolPolicy {
            ranking,
            sharing: *sharing,
            admission: admission.iter().filter_map(maker).collect(),
            queue_limit: queue_limits.min(),
            drops_expired: admission.contains(&AdmissionRule::Expired),
        }
    }
}

/// One class's latest running times, in order of completion and in rising order.
struct Window {
    latest: Vec<Time>,
    oldest: usize,
    sorted: Vec<Time>,
    estimate: Time,
}

struct Estimates {
    settings: Estimator,
    classes: Vec<Option<Window>>,
}

impl Estimates {
    fn new(settings: Estimator) -> Estimates {
        Estimates { settings, classes: Vec::new() }
    }

    #[inline]
    fn of(&self, job: &Job) -> Time {
        self.classes
            .get(job.class)
            .and_then(Option::as_ref)
            .map_or(job.estimate, |window| window.estimate)
    }

    /// The first time of a class fills its whole window.
    fn learn(&mut self, job: &Job) {
        let size = self.settings.window as usize;
        if size == 0 {
            return;
        }
        let full = || Window {
            latest: vec![job.used; size],
            oldest: 0,
            sorted: vec![job.used; size],
            estimate: job.used,
        };
        if self.classes.len() <= job.class {
            self.classes.resize_with(job.class + 1, || None);
        }
        let Window { latest, oldest, sorted, estimate } =
            self.classes[job.class].get_or_insert_with(full);
        let old = std::mem::replace(&mut latest[*oldest], job.used);
        *oldest = if *oldest + 1 == size { 0 } else { *oldest + 1 };
        if old != job.used {
            sorted.remove(sorted.partition_point(|&time| time < old));
            sorted.insert(sorted.partition_point(|&time| time < job.used), job.used);
            *estimate = sorted[size * self.settings.percentile as usize / 100];
        }
    }
}

struct Share {
    estimates: Estimates,
    per_server: u64,
    admitted: u64,
}

impl Admission for Share {
    fn admit(&mut self, job: &Job, pool: &dyn PoolView) -> Option<u64> {
        let wanted = u128::from(self.estimates.of(job).0) * u128::from(SERVER);
        let share = u64::try_from(wanted / u128::from(job.allowed.0.max(1))).ok()?;
        let total = self
            .admitted
            .checked_add(share)
            .filter(|&total| total < self.per_server * u64::from(pool.servers()))?;
        self.admitted = total;
        Some(share)
    }

    fn release(&mut self, job: &Job, share: u64, replied: bool) {
        self.admitted -= share;
        if replied {
            self.estimates.learn(job);
        }
    }
}

struct LookAhead {
    estimates: Estimates,
    margin: Time,
}

impl Admission for LookAhead {
    /// Goes through the calls in order of deadline. One that is bound to a server is added to it, and
    /// any other to the server that has least work with a deadline no later than its own.
    fn admit(&mut self, job: &Job, pool: &dyn PoolView) -> Option<u64> {
        let mut jobs = pool.jobs();
        jobs.push((*job, None));
        // The pool lists its calls in no particular order, so that must not decide a tie.
        jobs.sort_by_key(|(job, server)| {
            (job.due, server.is_none(), job.arrival, job.class, job.used)
        });
        let bound =
            jobs.iter().filter_map(|(_, server)| *server).max().map_or(0, |last| last as usize + 1);
        let mut work = vec![Time::ZERO; (bound + jobs.len()).min(pool.servers() as usize)];
        for (other, server) in jobs {
            let server = server
                .map(|server| server as usize)
                .or_else(|| (0..work.len()).min_by_key(|&server| work[server]))?;
            let left = self.estimates.of(&other) - other.used;
            work[server] = work[server] + left;
            if left > Time::ZERO
                && job.arrival + self.margin + work[server] + other.overhead > other.due
            {
                return None;
            }
        }
        Some(0)
    }

    fn release(&mut self, job: &Job, _: u64, replied: bool) {
        if replied {
            self.estimates.learn(job);
        }
    }
}
