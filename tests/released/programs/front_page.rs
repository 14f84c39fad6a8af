//! The two programs of the released crate's front page, as they stood there.

#[test]
fn from_a_scenario() -> Result<(), Box<dyn std::error::Error>> {
use slackline::scenario::{Overrides, Scenario};
use slackline::study::{self, Settings};

let text = r#"
    services.db.time = { exponential = { mean = "1s" } }
    activities.read.services = ["db", "db"]
    workflows.page = { flow = "read", deadline = "4s" }
    policies.single = {}
    policies.hedged.invoke = { schedule = [0, "1s"] }
"#;
let scenario = Scenario::parse(text, "page.toml".as_ref(), &Overrides::default())?;
let result = study::compare(&scenario.points[0].experiment, Settings::default())?;

let misses = |policy| result.policy(policy)?.get("workflow:page", "miss_rate");
assert!(misses("hedged").unwrap().value < misses("single").unwrap().value / 10.0);
Ok::<(), Box<dyn std::error::Error>>(())
}

#[test]
fn from_code() -> Result<(), slackline::study::Error> {
use slackline::model::*;
use slackline::study::{self, Settings};

let mut model = Model::default();
model.pools.push(Pool::new("desk", 1));
let time = Distribution::Exponential { mean: 1.0 };
model.services.push(Service { pool: Some(0), ..Service::new("clerk", time) });
model.activities.push(Activity::new("serve", vec![0]));
let mut customer = Workflow::new("customer", Flow::Step(0));
customer.arrivals = Arrivals::Poisson(0.5);
model.workflows.push(customer);

let result = study::compare(&Experiment::new(model), Settings::default())?;
let latency = result.policies[0].get("workflow:customer", "latency_mean").unwrap();
assert!((latency.value - 2.0).abs() < 2.0 * latency.margin().unwrap());
Ok::<(), study::Error>(())
}
