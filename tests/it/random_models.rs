//! Random valid scenarios. Times are small whole numbers, so that many events fall on one instant.

use proptest::prelude::*;
use std::sync::OnceLock;

const SERVICES: usize = 5;
const ACTIVITIES: usize = 3;

/// So many seeded cases, unless `PROPTEST_CASES` asks for others.
pub fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    ProptestConfig { cases, rng_seed, failure_persistence: None, ..ProptestConfig::default() }
}

/// A synthetic log with times, callers, slow spells, errors and refusals. Returns its path.
fn log() -> &'static str {
    static PATH: OnceLock<String> = OnceLock::new();
    PATH.get_or_init(|| {
        let mut text = String::from("timestamp,latency_ms,status,caller\n");
        for row in 0..600u64 {
            let latency = if row / 40 % 4 == 0 { 3_000 } else { 500 * (1 + row % 3) };
            let status = [200, 200, 200, 503, 200, 200, 200, 200, 404, 200, 200][row as usize % 11];
            text += &format!("{},{latency},{status},c{}\n", 1_700_000_000_000 + row * 250, row % 2);
        }
        // Tests that run side by side each put the same bytes in place whole.
        let path = std::env::temp_dir().join("slackline-random-models.csv");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        file.persist(&path).unwrap();
        path.display().to_string()
    })
}

/// `@` follows every time, for a test to put a unit there.
fn time(random: bool) -> BoxedStrategy<String> {
    let fixed = prop_oneof![
        (0..4).prop_map(|time| format!("'{time}@'")),
        (0..4, 0..6).prop_map(|(a, b)| format!("{{ cycle = ['{a}@', '{b}@', '1@'] }}")),
        (0..4, 0..6).prop_map(|(a, b)| format!("{{ samples = ['{a}@', '{b}@'] }}")),
    ];
    if random {
        prop_oneof![3 => fixed, 1 => Just("{ exponential = { mean = '1@' } }".into())].boxed()
    } else {
        fixed.boxed()
    }
}

fn service(random: bool) -> impl Strategy<Value = String> {
    let servers = prop::sample::select(
        &[
            "",
            "",
            ", servers = 1",
            ", servers = 1",
            ", servers = 3",
            ", servers = 1, waiting_room = 1",
            ", servers = 1, waiting_room = 0",
            ", pool = 'shared'",
        ][..],
    );
    let failure = prop::sample::select(
        &["0", "0", "0", "0.2", "0.1, error = { chance = 0.3, after = '1@' }"][..],
    );
    let extras = [
        ", changes = [{ at = '7@', scale = 2 }, { at = '15@', time = '1@' }]",
        ", changes = [{ at = '9@', failure = 0.5 }]",
        ", sandbox = { start = '1@', keep_alive = '3@' }",
        ", sandbox = { start = { samples = ['0@', '2@'] }, cold_time = '2@', keep_alive = '2@' }",
    ];
    let extra = prop_oneof![6 => Just(""), 1 => prop::sample::select(extras.to_vec())];
    let traces = [
        "{ trace = 'joint/0' }",
        "{ trace = 'joint/1' }",
        "{ trace = 'apart/0' }",
        "{ trace = 'log' }",
    ];
    let trace = prop::sample::select(traces.to_vec()).prop_map(String::from);
    let time = prop_oneof![12 => time(random), u32::from(random) => trace];
    (time, servers, failure, extra).prop_map(|(time, servers, failure, extra)| {
        format!("{{ time = {time}{servers}, failure = {failure}{extra} }}")
    })
}

/// A nested flow over these names.
pub fn flow(names: Vec<String>, dags: bool) -> impl Strategy<Value = String> {
    let name = prop::sample::select(names).prop_map(|name| format!("'{name}'"));
    name.prop_recursive(3, 8, 3, move |part| {
        let parts = || prop::collection::vec(part.clone(), 0..4).prop_map(|parts| parts.join(", "));
        prop_oneof![
            3 => parts().prop_map(|parts| format!("[{parts}]")),
            2 => parts().prop_map(|parts| format!("{{ and = [{parts}] }}")),
            1 => (part.clone(), part.clone()).prop_map(|(a, b)| format!("{{ xor = [{{ p = 0.3, flow = {a} }}, {{ p = 0.7, flow = {b} }}] }}")),
            1 => part.clone().prop_map(|body| format!("{{ loop = {{ flow = {body}, repeat = 0.4 }} }}")),
            u32::from(dags) => [part.clone(), part.clone()].prop_map(|[a, b]| format!(
                "{{ any = [{{ p = 0.4, flow = {a} }}, {{ p = 0.5, flow = {b} }}] }}"
            )),
            u32::from(dags) => [part.clone(), part.clone(), part.clone()].prop_map(|[a, b, c]| format!(
                "{{ routes = {{ a = {{ flow = {a}, next = [{{ p = 0.5, to = 'c' }}, {{ p = 0.5, to = 'b' }}] }}, b = {{ flow = {b}, next = [{{ p = 0.2, to = 'b' }}, {{ p = 0.5, to = 'c' }}, {{ p = 0.3 }}] }}, c = {{ flow = {c}, next = [{{ p = 0.3, to = 'b' }}, {{ p = 0.7 }}] }} }} }}"
            )),
            u32::from(dags) => [part.clone(), part.clone()].prop_map(|[a, b]| format!(
                "{{ routes = {{ a = {{ flow = {a}, next = [{{ p = 0.5, to = 'b' }}, {{ p = 0.5 }}] }}, b = {{ flow = {b}, next = [{{ p = 0.4, to = 'a' }}, {{ p = 0.6 }}] }} }} }}"
            )),
            u32::from(dags) => [part.clone(), part.clone(), part.clone(), part.clone()].prop_map(|[a, b, c, d]| format!(
                "{{ dag = {{ a = {{ flow = {a} }}, b = {{ flow = {b} }}, c = {{ flow = {c}, after = ['a'] }}, d = {{ flow = {d}, after = ['a', 'b'] }} }} }}"
            )),
        ]
    })
}

fn workflow(random: bool) -> impl Strategy<Value = String> {
    let mut arrivals = vec![
        "",
        ", arrivals = { every = '2@' }",
        ", arrivals = { at = ['0@', '0@', '1@', '1@', '2@', '5@', '5@', '9@'] }",
        ", arrivals = { closed = { clients = 3, think = '1@' } }",
    ];
    arrivals.extend(random.then_some(", arrivals = { poisson = 0.5 }"));
    let names =
        (0..SERVICES).map(|s| format!("s{s}")).chain((0..ACTIVITIES).map(|a| format!("a{a}")));
    (flow(names.collect(), true), prop::sample::select(arrivals), 1..150, 1..12).prop_map(
        |(flow, arrivals, instances, deadline)| {
            format!(
                "{{ flow = {flow}{arrivals}, instances = {instances}, deadline = '{deadline}@' }}"
            )
        },
    )
}

fn policy(random: bool) -> impl Strategy<Value = String> {
    let invoke = prop_oneof![
        3 => Just("'first'".to_owned()),
        1 => Just("'parallel'".to_owned()),
        1 => (1..4).prop_map(|timeout| format!("{{ sequential = {{ timeout = '{timeout}@' }} }}")),
        1 => (0..3, prop::sample::select(&["", ", idle = true", ", probability = 0.5"][..])).prop_map(|(delay, gate)| format!("{{ hedge = {{ count = 2, delay = '{delay}@'{gate} }} }}")),
        1 => (0..3).prop_map(|offset| format!("{{ schedule = ['{offset}@'] }}")),
    ];
    let losers = prop::sample::select(&["run", "dequeue", "abort"][..]);
    let deadlines = prop_oneof![
        8 => Just(String::new()),
        1 => prop::sample::select(&["deadline", "start", "end"][..]).prop_map(|when| format!(", deadlines = 'ud', escalate = '{when}'")),
        1 => Just(", deadlines = { given = { a0 = '2@', a1 = '4@' } }, slack = 'none'".to_owned()),
        u32::from(random) => prop::sample::select(&["tsl", "plo"][..]).prop_map(|slack| format!(", deadlines = 'ed', slack = '{slack}'")),
    ];
    let mut disciplines = vec![
        "'fifo'",
        "'edf'",
        "{ sledge = { tick = '2@' } }",
        "{ round_robin = { quantum = '1@' } }",
        "'sjf'",
        "{ priority = { preempt = true } }",
    ];
    // Shares of a server are not whole units.
    disciplines.extend(random.then_some("'processor_sharing'"));
    let rules = [
        "false",
        "false",
        "{ share = { overhead = 0 } }",
        "['expired', { queue = 2 }]",
        "'look_ahead'",
        "{ in_flight = 3 }",
    ];
    let serving = (prop::sample::select(disciplines), prop::sample::select(rules.to_vec()));
    let serving = prop_oneof![2 => Just(String::new()), 1 => serving.prop_map(|(discipline, rule)| format!(", discipline = {discipline}, admission = {rule}"))];
    let rules = [
        ", replicas = 'random'",
        ", timeout = '1@', retry = { count = 2, backoff = '1@', max_backoff = '3@' }",
        ", retry = 1, budget = { ratio = 0.5, burst = 1 }",
        ", replicas = 'least_loaded', timeout = '2@', retry = 2",
        ", replicas = 'round_robin', retry = { count = 3, backoff = '1@' }, budget = { ratio = 0.2, burst = 2 }",
    ];
    let client = prop_oneof![2 => Just(""), 1 => prop::sample::select(rules.to_vec())];
    (invoke, losers, deadlines, serving, client).prop_map(
        |(invoke, losers, deadlines, serving, client)| {
            format!("{{ invoke = {invoke}, losers = '{losers}'{deadlines}{serving}{client} }}")
        },
    )
}

/// A scenario with one policy, `p`. Without `random` times, all of them are whole units.
pub fn scenario(random: bool) -> impl Strategy<Value = String> {
    use prop::collection::vec;
    let activity = (vec(0..SERVICES, 1..4), vec(0..4, 3));
    let parts = (
        vec(service(random), SERVICES),
        vec(activity, ACTIVITIES),
        vec(workflow(random), 1..3),
        policy(random),
    );
    let faults = ["stall = 's0'", "slow = 's0', factor = 3", "surge = 'struck', factor = 2"];
    let fault = prop::option::weighted(
        if random { 0.2 } else { 1e-9 },
        prop::sample::select(faults.to_vec()),
    );
    (parts, 0..1000, prop::sample::select(&[0, 0, 6][..]), fault).prop_map(
        |((services, activities, workflows, policy), seed, warmup, fault)| {
            let mut lines = vec![format!(
                "seed = {seed}\nreplications = 2\nwarmup = '{warmup}@'\npools.shared.servers = 2"
            )];
            lines.extend(
                services
                    .iter()
                    .enumerate()
                    .map(|(index, service)| format!("services.s{index} = {service}")),
            );
            let mut own = String::new();
            for (index, (services, offsets)) in activities.iter().enumerate() {
                let names: Vec<String> =
                    services.iter().map(|service| format!("s{service}")).collect();
                lines.push(format!(
                    "activities.a{index} = {{ services = {names:?}, compensation = 7, persistence = 0.{index} }}"
                ));
                if index == 0 {
                    let offsets: Vec<String> =
                        offsets[..names.len()].iter().map(|offset| format!("{offset}@")).collect();
                    own = format!("{{ activities.a0.invoke.schedule = {offsets:?},");
                }
            }
            lines.extend(
                workflows
                    .iter()
                    .enumerate()
                    .map(|(index, workflow)| format!("workflows.w{index} = {workflow}")),
            );
            if services.iter().any(|service| service.contains("trace")) {
                let synthetic = "synthetic = { users = 4, services = 2, slices = 4 }";
                lines.push(format!("data.joint = {{ {synthetic} }}"));
                lines.push(format!("data.apart = {{ {synthetic}, sampling = 'independent' }}"));
                lines.push(format!("data.log.path = {:?}", log()));
            }
            // A stall needs a discipline that never interrupts a call.
            let interrupts = ["edf", "sledge", "round_robin = ", "preempt", "processor"];
            let can_stall = !interrupts.iter().any(|word| policy.contains(word));
            if let Some(fault) = fault.filter(|fault| can_stall || !fault.starts_with("stall")) {
                lines.push(format!("faults = [{{ {fault}, from = '6@', to = '11@' }}]"));
                lines.push("workflows.struck = { flow = 's0', arrivals.every = '3@', instances = 20, priority = 1 }".into());
            }
            lines.push(format!("policies.p = {}", policy.replacen('{', &own, 1)));
            lines.join("\n")
        },
    )
}

/// A network of FIFO pools with one call a visit, which mostly runs ahead, also under deadlines.
pub fn network() -> impl Strategy<Value = String> {
    use prop::sample::select;
    const STATIONS: usize = 12;
    let positive = (1..3, 1..4).prop_map(|(a, b)| format!("{{ samples = [{a}, {b}] }}"));
    let time = prop_oneof![4 => positive, 1 => time(true)];
    let mut places = vec![", servers = 1"; 12];
    places.extend(["", "", ", servers = 2", ", pool = 'shared'", ", servers = 1, failure = 0.1"]);
    places.push(", servers = 1, waiting_room = 2");
    let services = prop::collection::vec((time, select(places), 1..9), STATIONS);
    let names: Vec<String> = (0..STATIONS).map(|index| format!("a{index}")).collect();
    let arrivals = [
        "{ every = 2 }",
        "{ every = 3 }",
        "{ poisson = 0.4 }",
        "{ closed = { clients = 5, think = 1 } }",
    ];
    let workflow =
        (prop::collection::vec(flow(names, true), 1..4), select(arrivals.to_vec()), 3..30);
    let deadlines = [
        "",
        "deadlines = 'ud'",
        "deadlines = 'ud', slack = 'plo'",
        "deadlines = 'ed'",
        "deadlines = 'eqs'",
        "deadlines.given = { a0 = 9, a1 = 2, a2 = 5, a3 = 3 }",
    ];
    let policy =
        (select(deadlines.to_vec()), select(&["deadline", "deadline", "start", "end"][..]));
    (services, prop::collection::vec(workflow, 1..3), policy, 0..1000).prop_map(
        |(services, workflows, (deadlines, moment), seed)| {
            let mut text = format!("seed = {seed}\nwarmup = {}\npools.shared.servers = 1\n", seed % 2 * 9);
            for (index, (time, place, price)) in services.into_iter().enumerate() {
                text += &format!(
                    "services.s{index} = {{ time = {time}{place} }}
                     activities.a{index} = {{ services = ['s{index}'], escalation_cost = 0.{price} }}\n"
                );
            }
            for (index, (parts, arrivals, deadline)) in workflows.into_iter().enumerate() {
                text += &format!(
                    "workflows.w{index} = {{ flow = [{}], arrivals = {arrivals}, instances = 80, deadline = {deadline} }}\n",
                    parts.join(", ")
                );
            }
            if !deadlines.is_empty() {
                text += &format!("policies.p = {{ {deadlines}, escalate = '{moment}' }}");
            }
            text.replace('@', "s")
        },
    )
}
