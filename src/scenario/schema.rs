//! A JSON Schema of scenario files, for editors. It knows every key; the reader checks the values.

use serde_json::{Map, Value, json};

fn named(definition: &str) -> Value {
    json!({ "$ref": format!("#/$defs/{definition}") })
}

/// Any of these forms, or a parameter or a placeholder that stands for one.
fn any<const N: usize>(forms: [Value; N]) -> Value {
    json!({ "anyOf": forms.into_iter().chain([named("indirect")]).collect::<Value>() })
}

fn words(all: &str) -> Value {
    any([json!({ "enum": all.split(' ').collect::<Value>() })])
}

fn list(item: Value) -> Value {
    any([json!({ "type": "array", "items": item })])
}

fn by_name(entry: Value) -> Value {
    json!({ "type": "object", "additionalProperties": entry })
}

/// A table with the `plain` keys, each written as `KEY:DEFINITION`, and the `others`.
fn table<const N: usize>(plain: &str, others: [(&str, Value); N]) -> Value {
    let plain = plain
        .split_whitespace()
        .filter_map(|entry| entry.split_once(':'))
        .map(|(key, definition)| (key, named(definition)));
    let properties: Map<String, Value> =
        plain.chain(others).map(|(key, schema)| (key.into(), schema)).collect();
    any([json!({ "type": "object", "properties": properties, "additionalProperties": false })])
}

fn plain(keys: &str) -> Value {
    table(keys, [])
}

fn time() -> Value {
    let shaped = || plain("shape:number scale:duration mean:duration");
    let kinds = [
        ("cycle", list(named("duration"))),
        ("samples", list(named("duration"))),
        ("uniform", any([plain("min:duration max:duration"), list(named("duration"))])),
        ("exponential", plain("mean:duration rate:number")),
        ("lognormal", plain("median:duration mean:duration sigma:number sd:duration p99:duration")),
        ("gamma", shaped()),
        ("weibull", shaped()),
        ("pareto", shaped()),
        ("mixture", list(plain("p:share time:time"))),
    ];
    any([named("duration"), table("constant:duration trace:text", kinds)])
}

fn flow() -> Value {
    let (branches, next) = (
        || list(plain("p:share flow:flow")),
        || any([named("text"), list(plain("p:share to:text"))]),
    );
    let blocks = [
        ("and", list(named("flow"))),
        ("xor", branches()),
        ("any", branches()),
        ("loop", plain("flow:flow repeat:share")),
        ("dag", by_name(any([named("texts"), plain("after:texts flow:flow")]))),
        ("routes", by_name(any([next(), table("flow:flow", [("next", next())])]))),
        (
            "random",
            table(
                "from:text activities:number services:number compensation:number non_idempotent:share",
                [("scale", any([named("number"), list(named("number"))]))],
            ),
        ),
    ];
    any([named("text"), list(named("flow")), table("", blocks)])
}

fn workflow() -> Value {
    let steps = || list(plain("duration:duration rate:number"));
    let arrivals = [
        ("at", any([named("duration"), list(named("duration"))])),
        ("rates", any([steps(), table("repeat:number", [("steps", steps())])])),
        ("closed", plain("clients:number think:time")),
        (
            "trace",
            any([
                named("text"),
                plain(
                    "path:text column:column end:column duration:column class:column unit:text only:anything",
                ),
            ]),
        ),
    ];
    let keys = "flow:flow instances:number start:duration duration:duration deadline:duration target:share recover_within:duration priority:number overhead:duration message:time";
    table(keys, [("arrivals", table("poisson:number every:duration", arrivals))])
}

fn invoke() -> Value {
    let search =
        "shortlist:number per_activity:flag method:text selection:text shift:text moves:number";
    let kinds = [
        ("first", plain("")),
        ("sequential", plain("timeout:duration")),
        ("schedule", list(named("duration"))),
        (
            "hedge",
            plain(
                "count:number delay:duration quantile:share step:duration probability:share idle:flag",
            ),
        ),
        ("parallel", plain("shortlist:number per_activity:flag")),
        ("adaptive", plain("shortlist:number")),
        ("staggered", plain(search)),
        ("dynamic", plain(&format!("{search} lambda:share window:number"))),
    ];
    any([words("first parallel hedge staggered adaptive dynamic"), table("", kinds)])
}

fn policy() -> Value {
    let client =
        "invoke:invoke replicas:replicas timeout:optional_duration retry:retry budget:budget";
    let rule = |more: &str| plain(&format!("rate:number shared:text {more}"));
    let rules = [
        ("ud", rule("")),
        ("ed", rule("")),
        ("eqs", rule("")),
        ("eqf", rule("")),
        ("tuned", rule("")),
        ("bqn", rule("blocks:text")),
        ("given", by_name(named("duration"))),
    ];
    let select = |more: &str| {
        let qualities = [
            ("weights", plain("time:number cost:number reliability:number")),
            ("limits", plain("time:duration cost:number reliability:share")),
        ];
        table(&format!("objective:text shortlist:number {more}"), qualities)
    };
    let selectors = [
        ("best", select("gap:share")),
        ("genetic", select("population:number generations:number crossover:share mutation:share")),
        ("sjfr", select("")),
        ("exhaustive", select("")),
    ];
    let others = [
        ("select", any([words("best genetic sjfr exhaustive"), table("", selectors)])),
        ("losers", words("run dequeue abort")),
        ("deadlines", any([named("flag"), words("ud ed bqn eqs eqf tuned"), table("", rules)])),
        ("slack", words("tsl none pex pes plo")),
        ("soft", plain("overrun:share distance:duration")),
        ("escalate", words("deadline start end")),
        ("activities", by_name(plain(client))),
        ("pools", by_name(plain("discipline:discipline admission:admission"))),
    ];
    table(&format!("{client} discipline:discipline admission:admission"), others)
}

fn definitions() -> Value {
    let of = |types: &[&str]| any([json!({ "type": types })]);
    let disciplines = [
        ("edf", plain("preempt:flag")),
        ("priority", plain("preempt:flag")),
        ("sledge", plain("tick:duration")),
        ("round_robin", plain("quantum:duration")),
    ];
    let rules = [
        ("share", plain("percentile:number window:number overhead:share")),
        ("look_ahead", plain("percentile:number window:number margin:duration")),
    ];
    json!({
        "indirect": { "anyOf": [{ "type": "string", "pattern": "^\\$" }, { "type": "object", "required": ["placeholder"], "maxProperties": 1 }] },
        "anything": {},
        "text": of(&["string"]),
        "texts": any([named("text"), list(named("text"))]),
        "flag": of(&["boolean"]),
        "number": of(&["number"]),
        "column": { "description": "A heading, or a number from 1", "allOf": [of(&["number", "string"])] },
        "duration": { "description": "Seconds, or text such as \"250ms\"", "allOf": [of(&["number", "string"])] },
        "optional_duration": any([named("duration"), named("flag")]),
        "share": { "description": "From 0 to 1, or text such as \"99.9%\"", "allOf": [of(&["number", "string"])] },
        "time": time(),
        "flow": flow(),
        "invoke": invoke(),
        "replicas": words("listed random round_robin least_loaded"),
        "retry": any([named("number"), named("flag"), plain("count:number backoff:duration multiplier:number max_backoff:duration jitter:share")]),
        "budget": any([named("share"), named("flag"), plain("ratio:share burst:number")]),
        "discipline": any([words("fifo edf sledge processor_sharing priority sjf"), table("", disciplines)]),
        "admission": any([named("flag"), words("share look_ahead expired"), list(named("admission")), table("queue:number in_flight:number", rules)]),
    })
}

/// The schema, in JSON Schema 2020-12.
pub fn schema() -> Value {
    let servers = "servers:number agents:number waiting_room:number";
    let data = table(
        "path:text timeout:optional_duration unit:text column:column label_column:column outcome_column:column start_column:column end_column:column caller_column:column failures:number",
        [
            ("synthetic", plain("users:number services:number slices:number seed:number")),
            ("format", words("records matrix latencies")),
            ("sampling", words("joint independent")),
            ("missing", words("fill drop")),
            ("holdout", any([named("flag"), words("later users")])),
        ],
    );
    let service = table(
        &format!(
            "{servers} time:time pool:text cost:number failure:share compensation:number estimate:duration"
        ),
        [
            ("error", any([named("share"), plain("chance:share after:duration")])),
            ("changes", list(plain("at:duration time:time scale:number failure:share"))),
            ("sandbox", plain("start:time cold_time:time keep_alive:duration")),
        ],
    );
    let request = "from:text request:text name:text description:text inputs:texts outputs:texts minimum:text filter:texts similarity:share name_weight:share top:number";
    let services = any([
        named("texts"),
        table("", [("match", plain(request)), ("random", plain("from:text count:number"))]),
    ]);
    let parts = [
        ("data", by_name(data)),
        (
            "registries",
            by_name(table(
                "path:text ontologies:text",
                [("synthetic", plain("services:number seed:number"))],
            )),
        ),
        ("pools", by_name(plain(&format!("{servers} discipline:discipline admission:admission")))),
        ("services", by_name(service)),
        (
            "activities",
            by_name(table(
                "compensation:number scale:number escalation_cost:number persistence:share",
                [("services", services)],
            )),
        ),
        ("workflows", by_name(workflow())),
        ("policies", by_name(policy())),
        (
            "faults",
            list(plain("stall:text slow:text surge:text factor:number from:duration to:duration")),
        ),
        ("source", plain("citation:text tolerance:share caveats:texts")),
        (
            "charts",
            by_name(plain(
                "x:text y:text title:text x_label:text scope:anything policy:texts at:anything log_x:flag log_y:flag note:text",
            )),
        ),
        (
            "claims",
            list(plain(
                "claim:text paper:text figure:text fitted:flag near:anything ratio:anything order:anything minimum:anything",
            )),
        ),
    ];
    let top = "title:text seed:number replications:number warmup:duration horizon:duration window:duration derived:text parameters:anything sweep:anything full:anything";
    let mut schema = table(top, parts)["anyOf"][0].take();
    (schema["$schema"], schema["title"], schema["$defs"]) = (
        "https://json-schema.org/draft/2020-12/schema".into(),
        "Slackline scenario".into(),
        definitions(),
    );
    schema
}
