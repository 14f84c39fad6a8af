//! What `check` shows of a valid scenario.

use super::notes::describe_data;
use super::terminal::constant;
use crate::analysis::loads;
use crate::model::Pool;
use crate::policy::Policy;
use crate::report::text::{counted, cut, grouped, number, table};
use crate::scenario::Scenario;

/// What a valid scenario holds, and the load that its arrivals offer to each pool. `policies` has
/// the policies of each point, planned.
pub fn load_table(scenario: &Scenario, policies: &[Vec<(String, Policy)>]) -> String {
    let experiment = &scenario.points[0].experiment;
    let model = &experiment.model;
    let counts = [
        counted(model.workflows.len(), "workflow", "workflows"),
        counted(model.activities.len(), "activity", "activities"),
        counted(model.services.len(), "service", "services"),
        counted(model.pools.len(), "pool", "pools"),
        counted(experiment.policies.len(), "policy", "policies"),
        counted(scenario.points.len(), "point", "points"),
    ];
    let mut text = format!("{}\nValid: {}\n", scenario.title, counts.join(", "));
    text.extend(crate::report::tables::notes::placeholders(scenario).map(|note| note + "\n"));
    let mut rows = Vec::new();
    for (index, point) in scenario
        .points
        .iter()
        .enumerate()
        .filter(|(_, point)| !point.experiment.model.pools.is_empty())
    {
        let model = &point.experiment.model;
        let mut loads: Vec<_> = policies[index]
            .iter()
            .map(|(name, policy)| (name.clone(), loads(model, policy)))
            .collect();
        if constant(loads.iter().map(|(_, loads)| {
            loads.iter().map(|load| (load.nominal, load.most.max(load.nominal))).collect::<Vec<_>>()
        }))
        .is_some()
        {
            loads.truncate(1);
            loads[0].0.clear();
        }
        for (policy, loads) in loads {
            for (pool, load) in model.pools.iter().zip(loads) {
                let most = if load.most > load.nominal * (1.0 + 1e-9) {
                    number(load.most)
                } else {
                    String::new()
                };
                let remark = match load {
                    _ if load.nominal > 1.0 - 1e-9 => "overloaded",
                    _ if load.most > 1.0 - 1e-9 => "hedges, retries or cold starts can overload it",
                    _ if load.partial => "plus instances without a rate",
                    _ => "",
                };
                let cells = [
                    policy.clone(),
                    pool.name.clone(),
                    match pool.servers {
                        Pool::UNLIMITED => "no limit".into(),
                        servers => grouped(servers.into()),
                    },
                    number(load.nominal),
                    most,
                    remark.into(),
                ];
                rows.push([&point.values[..], &cells].concat());
            }
        }
    }
    if !rows.is_empty() {
        let columns = ["policy", "pool", "servers", "load", "at most", ""].map(String::from);
        text += &format!(
            "\n{}",
            table(
                &[&scenario.axes[..], &columns].concat(),
                &cut(rows, 200),
                scenario.axes.len() + 2
            )
        );
    }
    describe_data(model).iter().fold(text, |text, data| format!("{text}\n{data}\n"))
}
