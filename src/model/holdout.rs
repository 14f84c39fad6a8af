//! Splitting traces into records to plan on and records to judge on.

use super::{Context, Contexts, Distribution, Holdout, Model, Recorded};
use std::sync::Arc;

/// One of the two parts of a trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Half {
    /// What plans are fitted to.
    Fitted,
    /// What they are judged on.
    HeldOut,
}

impl Holdout {
    /// Says which contexts are held out, of a trace with these: the later half of the slices, or every
    /// other user. `None` if the trace is not split, or cannot be.
    pub fn rule(
        self,
        contexts: impl Iterator<Item = Context>,
    ) -> Option<impl Fn(Context) -> bool + Sync> {
        let number = move |context: Context| {
            if self == Holdout::Users { context.user } else { context.slice }
        };
        let mut numbers: Vec<u32> = contexts.map(number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        (self != Holdout::None && numbers.len() > 1).then_some(move |context| {
            let place = numbers.partition_point(|&other| other < number(context));
            if self == Holdout::Users { place % 2 == 1 } else { place >= numbers.len().div_ceil(2) }
        })
    }
}

impl Model {
    /// The model with one half of each trace that is split; `None` if none is.
    pub fn half(&self, half: Half) -> Option<Model> {
        let marks =
            |time: &Distribution| time.recorded().and_then(|recorded| recorded.held_out.clone());
        self.services.iter().find_map(|service| marks(&service.time))?;
        let (mut model, wanted) = (self.clone(), half == Half::HeldOut);
        let mut done = vec![false; self.data.len()];
        for service in &mut model.services {
            let (Some(marks), Some(recorded)) = (marks(&service.time), service.time.recorded())
            else {
                continue;
            };
            fn keep<'a, T: Copy>(
                all: &'a [T],
                marks: &'a [bool],
                wanted: bool,
            ) -> impl Iterator<Item = T> + 'a {
                all.iter().zip(marks).filter(move |&(_, &mark)| mark == wanted).map(|(&one, _)| one)
            }
            let (data, responses): (_, Arc<[_]>) =
                (recorded.data, keep(&recorded.responses, &marks, wanted).collect());
            if let Some(contexts) = self.data[data]
                .contexts
                .as_ref()
                .filter(|_| !std::mem::replace(&mut done[data], true))
            {
                model.data[data].contexts =
                    Some(Arc::new(Contexts::new(keep(contexts.list(), &marks, wanted).collect())));
            }
            let measured = match recorded.measured_held_out {
                Some(held_out) if wanted => held_out,
                Some(held_out) => recorded.measured - held_out,
                None => (recorded.measured * responses.len()).div_ceil(marks.len()),
            };
            service.time = Distribution::Trace(Arc::new(Recorded {
                measured,
                log: recorded.log.as_ref().map(|log| Arc::new(log.half(wanted))),
                worst: recorded.worst,
                ..Recorded::new(data, responses)
            }));
        }
        Some(model)
    }

    /// The model with the best case of each service's records; `None` if none has one.
    pub fn best_case(&self) -> Option<Model> {
        let lower = |time: &Distribution| time.recorded()?.best_case.clone();
        self.services.iter().find_map(|service| lower(&service.time))?;
        let mut model = self.clone();
        for service in &mut model.services {
            if let Some(recorded) = lower(&service.time) {
                service.time = Distribution::Trace(recorded);
            }
        }
        Some(model)
    }
}
