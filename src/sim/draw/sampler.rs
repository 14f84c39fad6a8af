//! Drawing times from distributions and traces.

use crate::engine::{Chance, Key, Stream, Time, below, exponential};
use crate::model::{Contexts, DataSet, Distribution, Response};
use rand::RngExt;
use rand_distr::{Gamma, StandardNormal};
use std::ops::Range;

/// What a draw is for.
#[derive(Clone, Copy)]
pub struct Draw {
    /// The instance's key.
    pub key: Key,
    /// The instance's number.
    pub number: u64,
    /// The rounds that the innermost loop has finished.
    pub round: u64,
    /// When the instance arrived.
    pub arrival: Time,
}

impl Draw {
    /// A draw that belongs to no step.
    pub const fn new(key: Key, number: u64) -> Draw {
        Draw { key, number, round: 0, arrival: Time::ZERO }
    }

    /// The bits of `round` from here up count earlier calls of the visit to the same service.
    pub const REPEAT: u32 = 48;

    #[inline(always)]
    pub fn repeated(self, repeat: u32) -> Draw {
        Draw { round: self.round | u64::from(repeat) << Draw::REPEAT, ..self }
    }

    /// The draw that all calls of the visit share.
    #[inline(always)]
    pub fn without_repeats(self) -> Draw {
        Draw { round: self.round & ((1 << Draw::REPEAT) - 1), ..self }
    }

    #[inline(always)]
    pub fn stream(&self, purpose: Key) -> Stream {
        self.key.join(purpose).round(self.round).stream()
    }
}

/// Chooses each instance's context in one data set.
#[derive(Clone, Copy)]
pub struct ContextPicker<'a> {
    pub contexts: &'a Contexts,
    purpose: Key,
}

impl<'a> ContextPicker<'a> {
    /// `None` under independent sampling.
    pub fn new(data: &'a DataSet) -> Option<Self> {
        let purpose = Key::default().named("context").named(&data.name);
        Some(ContextPicker { contexts: data.contexts.as_deref()?, purpose })
    }

    #[inline(always)]
    pub fn pick(&self, instance: Key) -> usize {
        below(self.contexts.list().len(), &mut instance.join(self.purpose).stream())
    }

    /// Another slice of the same user, if that user has one.
    fn other(&self, context: usize, stream: &mut Stream) -> usize {
        let slices = self.contexts.of_same_user(context);
        if slices.len() == 1 { context } else { another(slices, Some(context), stream) }
    }
}

/// One of the `places` other than that which is `used`, if there is another.
pub fn another(places: Range<usize>, used: Option<usize>, stream: &mut Stream) -> usize {
    match used.filter(|_| places.len() > 1) {
        Some(used) => {
            let other = places.start + below(places.len() - 1, stream);
            other + usize::from(other >= used)
        }
        None => places.start + below(places.len(), stream),
    }
}

/// A distribution, ready to draw from. Its times are in nanoseconds.
#[repr(u8)]
pub enum Sampler<'a> {
    Exponential(f64),
    Constant(Time),
    Independent(&'a [Response]),
    Joint {
        responses: &'a [Response],
        picker: ContextPicker<'a>,
        /// Whether another call of the instance takes the context's own record.
        repeated: bool,
    },
    Cycle(&'a [Time]),
    Samples(&'a [Time]),
    Uniform {
        min: f64,
        width: f64,
    },
    LogNormal {
        median: f64,
        sigma: f64,
    },
    Gamma(Gamma<f64>),
    Weibull {
        power: f64,
        scale: f64,
    },
    Pareto {
        power: f64,
        scale: f64,
    },
    Mixture(Vec<Chance>, Vec<Sampler<'a>>),
}

impl<'a> Sampler<'a> {
    pub fn new(distribution: &'a Distribution, data: &'a [DataSet], repeated: bool) -> Self {
        const NANOS: f64 = 1e9;
        match *distribution {
            Distribution::Constant(time) => Sampler::Constant(time.min(Time::LIMIT)),
            Distribution::Cycle(ref times) => Sampler::Cycle(times),
            Distribution::Samples(ref times) => Sampler::Samples(times),
            Distribution::Uniform { max: 0.0, .. } => Sampler::Constant(Time::ZERO),
            Distribution::Uniform { min, max } => {
                Sampler::Uniform { min: min * NANOS, width: (max - min) * NANOS }
            }
            Distribution::Exponential { mean } => Sampler::Exponential(mean * NANOS),
            Distribution::LogNormal { median, sigma } => {
                Sampler::LogNormal { median: median * NANOS, sigma }
            }
            Distribution::Gamma { shape, scale } => {
                Sampler::Gamma(Gamma::new(shape, scale * NANOS).expect("the model is valid"))
            }
            Distribution::Weibull { shape, scale } => {
                Sampler::Weibull { power: 1.0 / shape, scale: scale * NANOS }
            }
            Distribution::Pareto { shape, scale } => {
                Sampler::Pareto { power: 1.0 / shape, scale: scale * NANOS }
            }
            Distribution::Mixture(ref parts) => Sampler::Mixture(
                Chance::cumulative(parts.iter().map(|(p, _)| *p)),
                parts.iter().map(|(_, part)| Sampler::new(part, data, repeated)).collect(),
            ),
            Distribution::Trace(ref recorded) => match ContextPicker::new(&data[recorded.data]) {
                Some(picker) => Sampler::Joint { responses: &recorded.responses, picker, repeated },
                None => Sampler::Independent(&recorded.responses),
            },
        }
    }

    /// The commonest cases are kept small enough to inline.
    #[inline(always)]
    pub fn sample(&self, draw: Draw, stream: &mut Stream) -> Response {
        match *self {
            Sampler::Exponential(mean) => continuous(mean * exponential(stream)),
            Sampler::Joint { responses, picker, repeated: false } if draw.round == 0 => {
                responses[picker.pick(draw.key)]
            }
            Sampler::Independent(responses) => responses[below(responses.len(), stream)],
            _ => {
                // Passing copies lets the stream and the draw stay in registers on the other paths.
                let mut copy = stream.clone();
                let response = self.sample_other(draw.key, draw.number, &mut copy);
                *stream = copy;
                response
            }
        }
    }

    #[inline(never)]
    fn sample_other(&self, key: Key, number: u64, stream: &mut Stream) -> Response {
        let listed = |time: Time| Response::reply(time.min(Time::LIMIT));
        let nanos = match *self {
            Sampler::Constant(time) => return Response::reply(time),
            Sampler::Independent(responses) => return responses[below(responses.len(), stream)],
            Sampler::Joint { responses, picker, .. } => {
                return responses[picker.other(picker.pick(key), stream)];
            }
            Sampler::Cycle(times) => {
                return listed(times[(number % times.len() as u64) as usize]);
            }
            Sampler::Samples(times) => return listed(times[below(times.len(), stream)]),
            Sampler::Mixture(ref chances, ref parts) => {
                return parts[Chance::pick(chances, stream)].sample_other(key, number, stream);
            }
            Sampler::Exponential(mean) => mean * exponential(stream),
            Sampler::Uniform { min, width } => min + width * stream.random::<f64>(),
            Sampler::LogNormal { median, sigma } => {
                median * (sigma * stream.sample::<f64, _>(StandardNormal)).exp()
            }
            Sampler::Gamma(gamma) => stream.sample(gamma),
            Sampler::Weibull { power, scale } => scale * exponential(stream).powf(power),
            Sampler::Pareto { power, scale } => scale * (power * exponential(stream)).exp(),
        };
        continuous(nanos)
    }
}

/// A continuous time is never 0, so rounding must not make it so: running ahead relies on that.
#[inline(always)]
fn continuous(nanos: f64) -> Response {
    Response::reply(Time::from_nanos(nanos).max(Time(1)))
}
