//! A discipline of one's own, least laxity first, against FIFO and EDF.

use slackline::model::Model;
use slackline::policy::{Job, Policy};
use slackline::scenario::{Overrides, Scenario};
use slackline::study::{self, Settings};
use std::sync::Arc;

const SCENARIO: &str = r#"
    pools.cpu.servers = 2
    services.short = { time.exponential.mean = "10ms", pool = "cpu" }
    services.long = { time.exponential.mean = "100ms", pool = "cpu" }
    workflows.a = { flow = "short", arrivals.poisson = 60, deadline = "250ms" }
    workflows.b = { flow = "long", arrivals.poisson = 10, deadline = "500ms" }
    policies = { fifo = {}, edf.discipline.edf.preempt = false, laxity = {} }
"#;

/// The call that has to start soonest goes first.
fn least_laxity(_: &Model, policy: &mut Policy) {
    for pool in &mut policy.pools {
        pool.ranking = Some(Arc::new(|job: &Job| (job.due - job.estimate).0));
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let scenario = Scenario::parse(SCENARIO, "laxity.toml".as_ref(), &Overrides::default())?;
    let settings = Settings { custom: &[("laxity", &least_laxity)], ..Settings::default() };
    let points = study::sweep(&scenario.points, settings)?;
    print!("{}", slackline::report::Report::new(&scenario, &points));
    Ok(())
}
