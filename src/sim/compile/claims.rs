//! Which place in a flow takes a service's own record in the instance's context.

use crate::model::{Flow, Model, Workflow};
use std::collections::HashMap;

/// For each step and listed service, whether another place in the flow has the first claim to that
/// service's record in the instance's context. Draws must not depend on the policy, so the claim
/// goes to the place likeliest to be called: the earliest in its list, then in the flow. Places in
/// different branches of an `xor` do not compete.
pub fn repeated_calls(model: &Model, workflow: &Workflow) -> Vec<Vec<bool>> {
    /// The branch taken at each enclosing `xor`, which is known by the number of its first step.
    type Branches = Vec<(usize, usize)>;
    fn walk(flow: &Flow, path: &mut Branches, paths: &mut Vec<Branches>) {
        let first = paths.len();
        match flow {
            Flow::Step(_) => paths.push(path.clone()),
            Flow::Xor(branches) => {
                for (branch, (_, flow)) in branches.iter().enumerate() {
                    path.push((first, branch));
                    walk(flow, path, paths);
                    path.pop();
                }
            }
            _ => {
                for part in flow.parts() {
                    walk(part, path, paths);
                }
            }
        }
    }
    let mut paths = Vec::new();
    walk(workflow.flow(), &mut Vec::new(), &mut paths);
    let exclusive = |a: usize, b: usize| {
        paths[a].iter().zip(&paths[b]).find(|(a, b)| a != b).is_some_and(|(a, b)| a.0 == b.0)
    };

    let mut repeated = Vec::new();
    let mut places = Vec::new();
    for (step, &activity) in workflow.steps().iter().enumerate() {
        let services = &model.activities[activity].services;
        repeated.push(vec![false; services.len()]);
        let traced = services
            .iter()
            .enumerate()
            .filter(|&(_, &s)| model.services[s].time.recorded().is_some());
        places.extend(traced.map(|(position, &service)| (position, step, service)));
    }
    places.sort_unstable();
    let mut claims: HashMap<usize, Vec<usize>> = HashMap::new();
    for (position, step, service) in places {
        let claims = claims.entry(service).or_default();
        if claims.iter().all(|&other| exclusive(step, other)) {
            claims.push(step);
        } else {
            repeated[step][position] = true;
        }
    }
    repeated
}
