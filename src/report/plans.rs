//! Plans in readable form.

use super::Report;
use super::tidy::{Csv, cell};
use crate::engine::Time;
use std::io::{self, Write};

/// `plans.csv`: a row for every call that a policy may make.
pub(super) fn write(out: &mut dyn Write, report: &Report) -> io::Result<()> {
    let columns = ["policy", "workflow", "step", "activity", "service", "offset", "timeout"];
    let mut csv = Csv::new(out, &report.scenario.axes, &columns)?;
    for (experiment, point, policy) in report.policies() {
        let model = &experiment.model;
        for (workflow, invocations) in model.workflows.iter().zip(&policy.plan.policy.invocations) {
            for (step, (&activity, invocation)) in
                workflow.steps().iter().zip(invocations).enumerate()
            {
                let activity = &model.activities[activity];
                for attempt in
                    invocation.fixed().into_iter().flat_map(|schedule| schedule.attempts())
                {
                    let service = &model.services[activity.services[attempt.candidate]];
                    let [offset, timeout] = [attempt.offset, attempt.timeout]
                        .map(|time| cell((time != Time::NEVER).then(|| time.secs())));
                    let step = (step + 1).to_string();
                    csv.row(
                        &point.values,
                        &[
                            &policy.name,
                            &workflow.name,
                            &step,
                            &activity.name,
                            &service.name,
                            &offset,
                            &timeout,
                        ],
                    )?;
                }
            }
        }
    }
    csv.finish()
}
