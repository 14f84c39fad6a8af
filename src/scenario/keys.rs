//! The one table of scenario keys. The readers take from it which keys a table may have, the schema is
//! made of it, and a test looks for each key in the manual.

use super::form::Form::*;
use super::form::{Form, Key, key};

pub(super) const SCENARIO: Form = Table(&[
    key("title", Text, "Heads tables and charts; by default the file's name"),
    key("seed", Number, "The root of all random draws").or("1"),
    key("replications", Number, "Independent runs of each policy").or("10"),
    key("warmup", Duration, "How long a run goes before it is measured").or("'auto'"),
    key("horizon", Duration, "When each run is cut; without it a run drains"),
    key("window", Duration, "The length of the windows of results over time"),
    key("faults", List(&Table(FAULT)), "Faults that last for a while"),
    key("parameters", Names(&Anything), "Values that \"$name\" stands for"),
    key("data", Names(&Table(DATA)), "Traces and latency files"),
    key("registries", Names(&Table(REGISTRY)), "Collections of service profiles"),
    key("pools", Names(&Table(POOL)), "Servers that services share"),
    key("services", Names(&Table(SERVICE)), "Things that can be called"),
    key("activities", Names(&Table(ACTIVITY)), "Work that any of several services can do"),
    key("workflows", Names(&Table(WORKFLOW)), "Flows, with their arrivals and deadlines"),
    key("policies", Names(&Table(POLICY)), "The policies to compare"),
    key("sweep", Names(&Anything), "The values of each key; every combination is run"),
    key("full", Names(&Anything), "What `reproduce --full` sets"),
    key("source", Table(SOURCE), "The work that the scenario reproduces"),
    key("charts", Names(&Table(CHART)), "Charts to draw besides the usual ones"),
    key("claims", List(&Table(CLAIM)), "What is claimed of the results"),
    key("derived", Words(&["sledge"]), "Adds figures as a paper's scripts define them"),
]);

// Times

const TIME: Form = Defined("time", || TIME_FORMS);
const TIME_FORMS: Form = Either(&[
    Duration,
    Table(&[
        key("constant", Duration, "Always the same"),
        key("cycle", List(&Duration), "These in turn, by instance number"),
        key("samples", List(&Duration), "One of these at random"),
        key("uniform", Either(&[Table(UNIFORM), List(&Duration)]), "Even between two times"),
        key("exponential", Table(EXPONENTIAL), "Without memory"),
        key("lognormal", Table(LOGNORMAL), "With a logarithm that is normal"),
        key("gamma", Table(SHAPED), "A gamma distribution"),
        key("weibull", Table(SHAPED), "A Weibull distribution"),
        key("pareto", Table(SHAPED), "A Pareto distribution, which starts at its scale"),
        key("mixture", List(&Table(MIXED)), "One of several times, each with its chance"),
        key("trace", Text, "A service of a data set, such as \"ws/15\""),
    ]),
]);
const UNIFORM: &[Key] =
    &[key("min", Duration, "The shortest"), key("max", Duration, "The longest")];
const MEAN: Key = key("mean", Duration, "The mean");
const EXPONENTIAL: &[Key] = &[MEAN, key("rate", Number, "One over the mean in seconds")];
const LOGNORMAL: &[Key] = &[
    key("median", Duration, "The median"),
    MEAN,
    key("sigma", Number, "The standard deviation of the logarithm"),
    key("sd", Duration, "With `mean`, the standard deviation"),
    key("p99", Duration, "With `median`, the 99th percentile"),
];
const SHAPED: &[Key] =
    &[key("shape", Number, "The shape"), key("scale", Duration, "The scale"), MEAN];
const CHANCE: Key = key("p", Share, "Its probability");
const MIXED: &[Key] = &[CHANCE, key("time", TIME, "Its time")];

// Data

const DATA: &[Key] = &[
    key("path", Text, "A plain, .gz or .zip file"),
    key("synthetic", Table(SYNTHETIC_TRACE), "Without `path`, a generated trace"),
    key("format", Words(&["records", "matrix", "latencies"]), "By default it is recognised"),
    key("sampling", Words(&["joint", "independent"]), "How records are drawn").or("'joint'"),
    key("missing", Words(&["fill", "drop"]), "What becomes of gaps in a trace").or("'fill'"),
    key("timeout", Either(&[Duration, Flag]), "Records this long are calls without a reply"),
    key("holdout", Either(&[Words(&["later", "users"]), Flag]), "What plans are judged on")
        .or("'later'"),
    UNIT,
    key("column", Column, "The latencies"),
    key("label_column", Column, "What was called"),
    key("outcome_column", Column, "How each call ended"),
    key("start_column", Column, "When each call began"),
    key("end_column", Column, "When each call ended"),
    key("caller_column", Column, "Who called"),
    key("failures", Number, "Failed calls that the file leaves out"),
];
const UNIT: Key = key("unit", Text, "The unit of times that have none, such as \"ms\"");
const SEED: Key = key("seed", Number, "The root of its random draws").or("1");
const SYNTHETIC_TRACE: &[Key] = &[
    key("users", Number, "How many callers").or("142"),
    key("services", Number, "How many services").or("300"),
    key("slices", Number, "How many slices of time").or("64"),
    SEED,
];
const REGISTRY: &[Key] = &[
    key("path", Text, "A file or a folder of profiles"),
    key("ontologies", Text, "A folder of the ontologies that they refer to"),
    key("synthetic", Table(&[key("services", Number, "How many"), SEED]), "Generated profiles"),
];

// Pools and services

const SERVERS: Key = key("servers", Number, "How many calls are worked on at once");
const AGENTS: Key = key("agents", Number, "How many times as many servers there are").or("1");
const WAITING_ROOM: Key = key("waiting_room", Number, "How many calls can wait");
const POOL: &[Key] = &[SERVERS, AGENTS, WAITING_ROOM, DISCIPLINE, ADMISSION];

const SERVICE: &[Key] = &[
    key("time", TIME, "How long a call takes, waiting aside; or \"recorded\""),
    SERVERS,
    AGENTS,
    WAITING_ROOM,
    key("pool", Text, "A shared pool; with neither it nor `servers`, calls never wait"),
    key("cost", Number, "The price of each call started").or("1"),
    key("failure", Share, "The chance that a call never replies").or("0"),
    key("error", Either(&[Share, Table(ERROR)]), "The chance that its caller is told of an error")
        .or("0"),
    key("compensation", Number, "The price of a surplus reply, in place of the activity's"),
    key("changes", List(&Table(CHANGE)), "How it behaves later on"),
    key("estimate", Duration, "What its pool expects a call to take, in place of the mean"),
    key("sandbox", Table(SANDBOX), "What it runs in"),
];
const ERROR: &[Key] = &[
    key("chance", Share, "The chance of an error"),
    key("after", Duration, "The work of such a call, in place of its own"),
];
const CHANGE: &[Key] = &[
    key("at", Duration, "When it takes effect"),
    key("time", TIME, "How long a call takes from then on"),
    key("scale", Number, "A factor on that time").or("1"),
    key("failure", Share, "The chance from then on that a call never replies"),
];
const SANDBOX: &[Key] = &[
    key("start", TIME, "How long a new one takes to start").or("0"),
    key("cold_time", TIME, "How long a call takes in a new one"),
    key("keep_alive", Duration, "How long an idle one is kept; or \"forever\"").or("0"),
];

// Activities

const ACTIVITY: &[Key] = &[
    key("services", Either(&[Items(&Text), Table(FROM_REGISTRY)]), "Interchangeable services"),
    key("compensation", Number, "The price of each reply after the first").or("0"),
    key("scale", Number, "A factor on the times of its services").or("1"),
    key("escalation_cost", Number, "The price of undoing a finished visit"),
    key("persistence", Share, "The share of visits that are as slow on any try"),
];
const FROM_REGISTRY: &[Key] = &[
    key("match", Table(MATCH), "The services that match a request"),
    key("random", Table(&[FROM, key("count", Number, "How many")]), "Drawn for each replication"),
];
const FROM: Key = key("from", Text, "The registry, if there are several");
const DEGREE: Form = Words(&["exact", "plug-in", "subsumes", "subsumed-by", "fail"]);
const MATCH: &[Key] = &[
    FROM,
    key("request", Text, "A file with the profile that is wanted"),
    key("name", Text, "The name that is wanted"),
    key("description", Text, "The description that is wanted"),
    key("inputs", Items(&Text), "The concepts that can be given"),
    key("outputs", Items(&Text), "The concepts that are wanted"),
    key("minimum", DEGREE, "The lowest degree of match that is kept"),
    key("filter", Items(&DEGREE), "The degrees that are kept whatever the text"),
    key("similarity", Share, "The lowest similarity of text"),
    key("name_weight", Share, "The weight of the name in that"),
    key("top", Number, "The most services that are kept"),
];

// Workflows

const WORKFLOW: &[Key] = &[
    key("flow", FLOW, "What an instance does"),
    key("arrivals", Table(ARRIVALS), "When instances arrive; without it each runs alone"),
    key("instances", Number, "The most that a replication measures"),
    key("start", Duration, "When the arrivals begin").or("0"),
    key("duration", Duration, "How long they go on, after the warm-up"),
    key("deadline", Duration, "How long an instance may take and be on time"),
    key("target", Share, "The wanted share on time"),
    key("recover_within", Duration, "How soon after a fault it must be back at its target"),
    key("priority", Number, "Its rank where pools serve by priority").or("0"),
    key("overhead", Duration, "The time in transit to and from the client").or("0"),
    key("message", TIME, "The time in transit between steps"),
];

const FLOW: Form = Defined("flow", || FLOW_FORMS);
const FLOW_FORMS: Form = Either(&[
    Text,
    List(&FLOW),
    Table(&[
        key("and", List(&FLOW), "All at once, until the last ends"),
        key("xor", List(&Table(&[CHANCE, BODY])), "One of these"),
        key("loop", Table(&[REPEAT, BODY]), "Once, and again by chance after each round"),
        key("dag", Names(&Either(&[Items(&Text), Table(TASK)])), "Each after those it lists"),
        key("any", List(&Table(&[CHANCE, BODY])), "One or more of these"),
        key("routes", Names(&Either(&[NEXT, Table(STATE)])), "States that lead to each other"),
        key("random", Table(RANDOM_FLOW), "A sequence that is drawn for each replication"),
    ]),
]);
const BODY: Key = key("flow", FLOW, "What is done");
const REPEAT: Key = key("repeat", Share, "The chance of another round");
const TASK: &[Key] = &[key("after", Items(&Text), "The tasks that it waits for"), BODY];
const NEXT: Form =
    Either(&[Text, List(&Table(&[CHANCE, key("to", Text, "The state; without it, the end")]))]);
const STATE: &[Key] = &[BODY, key("next", NEXT, "The state that follows, or several by chance")];
const RANDOM_FLOW: &[Key] = &[
    key("from", Text, "The data set"),
    key("activities", Number, "How many activities").or("1"),
    key("services", Number, "How many services each has"),
    key("scale", Items(&Number), "A factor on the times, or the lowest and the highest").or("1"),
    key("compensation", Number, "The price of a surplus reply").or("0"),
    key("non_idempotent", Share, "The share of activities that have that price").or("1"),
];

const ARRIVALS: &[Key] = &[
    key("poisson", Number, "At random, so many a second"),
    key("every", Duration, "At 0 and after each interval"),
    key("at", Items(&Duration), "At these times"),
    key("rates", Either(&[RATE_STEPS, Table(RATES)]), "At random, on a schedule"),
    key("closed", Table(CLOSED), "Clients that each wait for their instance, and think"),
    key("trace", Either(&[Text, Table(REQUESTS)]), "From a file"),
];
const RATE_STEPS: Form = List(&Table(&[
    key("duration", Duration, "How long it lasts"),
    key("rate", Number, "Arrivals a second"),
]));
const RATES: &[Key] = &[
    key("steps", RATE_STEPS, "The schedule"),
    key("repeat", Number, "How often it is gone through").or("1"),
];
const CLOSED: &[Key] = &[
    key("clients", Number, "How many"),
    key("think", TIME, "The pause before a client's next instance").or("0"),
];
const REQUESTS: &[Key] = &[
    key("path", Text, "The file"),
    key("column", Column, "When each request arrived"),
    key("end", Column, "When each ended"),
    key("duration", Column, "How long each took"),
    UNIT,
    key("class", Column, "What splits the requests into workflows"),
    key("only", Anything, "The classes to keep, as one workflow"),
];

const FAULT: &[Key] = &[
    key("stall", Text, "A service or a pool that makes no progress"),
    key("slow", Text, "A service or a pool whose calls take longer"),
    key("surge", Text, "A workflow whose instances arrive faster"),
    key("factor", Number, "By how much"),
    key("from", Duration, "When it begins"),
    key("to", Duration, "When it is over"),
];

// Policies

const POLICY: &[Key] = &[
    key("select", Kind(SELECTORS), "How a service is bound to each activity"),
    INVOKE,
    key("losers", Words(&["run", "dequeue", "abort"]), "What becomes of a call that loses")
        .or("'run'"),
    DISCIPLINE,
    key("activities", Names(&Table(CLIENT)), "`invoke` and the client's rules, for one activity"),
    key("deadlines", Either(&[Flag, Kind(ALLOCATIONS)]), "How activities get deadlines"),
    key("slack", Words(SLACK_RULES), "How unused time is handed on"),
    key("soft", Table(SOFT), "Deadlines that may be overrun off the critical path"),
    key("escalate", Words(&["deadline", "start", "end"]), "When a late instance is removed"),
    ADMISSION,
    key("pools", Names(&Table(&[DISCIPLINE, ADMISSION])), "How one pool is run"),
    REPLICAS,
    TIMEOUT,
    RETRY,
    BUDGET,
];

const CLIENT: &[Key] = &[INVOKE, REPLICAS, TIMEOUT, RETRY, BUDGET];
const REPLICAS: Key =
    key("replicas", Words(&["listed", "random", "round_robin", "least_loaded"]), "Where calls go")
        .or("'listed'");
const TIMEOUT: Key =
    key("timeout", Either(&[Duration, Flag]), "How long each call is given").or("false");
const RETRY: Key =
    key("retry", Either(&[Number, Flag, Table(RETRIES)]), "Further calls when all have failed")
        .or("0");
const RETRIES: &[Key] = &[
    key("count", Number, "The most retries"),
    key("backoff", Duration, "The pause before the first").or("0"),
    key("multiplier", Number, "The factor by which the pause grows").or("2"),
    key("max_backoff", Duration, "The longest pause, before jitter"),
    key("jitter", Share, "The share by which a pause varies either way; or \"full\"").or("0"),
];
const BUDGET: Key =
    key("budget", Either(&[Share, Flag, Table(TOKENS)]), "What limits hedges and retries")
        .or("false");
const TOKENS: &[Key] = &[
    key("ratio", Share, "The tokens that each visit adds"),
    key("burst", Number, "The most tokens").or("10"),
];

const INVOKE: Key =
    key("invoke", Kind(INVOCATIONS), "When each activity calls which service").or("'first'");
const INVOCATIONS: &[Key] = &[
    key("first", Table(&[]), "The first service alone"),
    key("parallel", Table(&[SHORTLIST, PER_ACTIVITY]), "The fewest that meet the target, at once"),
    key("sequential", Table(&[TIME_GIVEN]), "The next when one times out"),
    key("schedule", List(&Duration), "Each service at its offset, or \"never\""),
    key("hedge", Table(HEDGE), "Extra calls at even gaps"),
    key("staggered", Table(STAGGERED), "The cheapest fixed offsets for the target"),
    key("dynamic", Table(DYNAMIC), "Offsets that are planned window by window during the run"),
    key("adaptive", Table(&[SHORTLIST]), "The cheapest offsets by the time left"),
];
const TIME_GIVEN: Key = key("timeout", Duration, "How long each call is given");
const HEDGE: &[Key] = &[
    key("count", Number, "The extra calls"),
    key("delay", Duration, "The gap before each; without it, that is planned"),
    key("quantile", Share, "In place of that, the share of replies to wait for"),
    key("step", Duration, "A planned delay is a multiple of this").or("'1ms'"),
    key("probability", Share, "The chance that a visit hedges at all").or("1"),
    key("idle", Flag, "Whether a hedge is sent only to a free server").or("false"),
];
const SHORTLIST: Key = key("shortlist", Number, "The most services that an activity may call");
const PER_ACTIVITY: Key =
    key("per_activity", Flag, "Whether each activity must reach the target by itself").or("false");
const METHOD: Key =
    key("method", Words(&["anneal", "brute_force", "direct"]), "How schedules are searched for");
const SELECTION: Key =
    key("selection", Words(&["temperature", "fraction"]), "How many services a move changes");
const SHIFT: Key =
    key("shift", Words(&["random", "fixed", "temperature"]), "How far annealing moves them");
const MOVES: Key = key("moves", Number, "The moves that annealing tries");
const STAGGERED: &[Key] = &[SHORTLIST, PER_ACTIVITY, METHOD, SELECTION, SHIFT, MOVES];
const DYNAMIC: &[Key] = &[
    SHORTLIST,
    PER_ACTIVITY,
    METHOD,
    SELECTION,
    SHIFT,
    MOVES,
    key("lambda", Share, "The part of the deadline that is shared evenly").or("0.5"),
    key("window", Number, "The activities that are planned together").or("5"),
];

const ALLOCATIONS: &[Key] = &[
    key("ud", Table(ALLOCATION), "The workflow's own deadline"),
    key("ed", Table(ALLOCATION), "That less the service times still to come"),
    key("bqn", Table(BY_QUEUES), "Service time, and slack by mean time in the queueing network"),
    key("eqs", Table(ALLOCATION), "Equal shares of the slack that is left"),
    key("eqf", Table(ALLOCATION), "Shares of that by service time"),
    key("given", Names(&Duration), "Each activity's, from the instance's arrival"),
    key("tuned", Table(ALLOCATION), "The best that simulation finds"),
];
const PLANNED_RATE: Key = key("rate", Number, "The arrival rate to plan for");
const SHARED: Key =
    key("shared", Words(&["exact", "printed"]), "The formula for a shared server").or("'exact'");
const ALLOCATION: &[Key] = &[PLANNED_RATE, SHARED];
const BY_QUEUES: &[Key] = &[
    PLANNED_RATE,
    SHARED,
    key("blocks", Words(&["longest", "expected"]), "The time of branches").or("'longest'"),
];
const SLACK_RULES: &[&str] = &["tsl", "none", "pex", "pes", "plo", "eqs", "eqf"];
const SOFT: &[Key] = &[
    key("overrun", Share, "The share by which a deadline may be overrun"),
    key("distance", Duration, "How far off the critical path a step must be").or("0"),
];

const DISCIPLINE: Key =
    key("discipline", Kind(DISCIPLINES), "The order in which a pool serves").or("'fifo'");
const DISCIPLINES: &[Key] = &[
    key("fifo", Table(&[]), "In order of arrival"),
    key("edf", Table(&[PREEMPT.or("true")]), "The earliest deadline first"),
    key("sledge", Table(&[TICK]), "The same, with preemption only on ticks"),
    key("round_robin", Table(&[key("quantum", Duration, "The length of a turn")]), "In turns"),
    key("processor_sharing", Table(&[]), "All at once, sharing the servers equally"),
    key("priority", Table(&[PREEMPT.or("false")]), "The highest priority of a workflow first"),
    key("sjf", Table(&[]), "The shortest estimate first"),
];
const PREEMPT: Key = key("preempt", Flag, "Whether a running call gives way");
const TICK: Key = key("tick", Duration, "The time between ticks").or("'1ms'");

const ADMISSION: Key =
    key("admission", Either(&[Flag, Items(&Kind(ADMISSION_RULES))]), "Whom a pool turns away")
        .or("false");
const ADMISSION_RULES: &[Key] = &[
    key("share", Table(&[PERCENTILE, ESTIMATES, KEPT_BACK]), "Each call reserves part of a server"),
    key("look_ahead", Table(&[PERCENTILE, ESTIMATES, MARGIN]), "Only if all stay on time"),
    key("queue", Number, "Only if fewer than this many wait"),
    key("in_flight", Number, "The most instances of a workflow in flight"),
    key("expired", Table(&[]), "A call is rejected if it is overdue when its turn comes"),
];
const PERCENTILE: Key =
    key("percentile", Number, "Of the latest running times, as the estimate").or("50");
const ESTIMATES: Key = key("window", Number, "How many running times are kept").or("16");
const KEPT_BACK: Key = key("overhead", Share, "The share of the servers kept back").or("0.2");
const MARGIN: Key = key("margin", Duration, "Time to spare").or("0");

const SELECTORS: &[Key] = &[
    key("best", Table(&[WEIGHTS, LIMITS, OBJECTIVE, KEPT, GAP]), "The fittest binding, with proof"),
    key("genetic", Table(GENETIC), "A genetic search"),
    key("sjfr", Table(&[WEIGHTS, LIMITS, OBJECTIVE, KEPT]), "Each activity's quickest service"),
    key("exhaustive", Table(&[WEIGHTS, LIMITS, OBJECTIVE, KEPT]), "Every binding is tried"),
];
const WEIGHTS: Key = key("weights", Table(WEIGHTED), "How much each quality counts");
const WEIGHTED: &[Key] = &[
    key("time", Number, "The weight of response time"),
    key("cost", Number, "The weight of cost"),
    key("reliability", Number, "The weight of reliability"),
];
const LIMITS: Key = key("limits", Table(LIMITED), "What a binding must keep to");
const LIMITED: &[Key] = &[
    key("time", Duration, "The longest response time"),
    key("cost", Number, "The highest cost"),
    key("reliability", Share, "The lowest reliability"),
];
const OBJECTIVE: Key =
    key("objective", Words(&["workflow", "per_task"]), "Whose qualities count").or("'workflow'");
const KEPT: Key = key("shortlist", Number, "How many services each activity keeps");
const GAP: Key = key("gap", Share, "How much fitter another binding may be");
const GENETIC: &[Key] = &[
    WEIGHTS,
    LIMITS,
    OBJECTIVE,
    KEPT,
    key("population", Number, "The bindings in a generation"),
    key("generations", Number, "How many generations"),
    key("crossover", Share, "The chance that two parents are crossed"),
    key("mutation", Share, "The chance of a mutation"),
];

// Figures

const SOURCE: &[Key] = &[
    key("citation", Text, "The paper"),
    key("tolerance", Share, "The share by which a claim's `value` may be missed"),
    key("caveats", Items(&Text), "Where the scenario departs from the paper"),
];
const SCOPE: Key = key("scope", Text, "The part of the model, or the kind of part");
const OF_POLICY: Key = key("policy", Items(&Text), "The policies");
const AT: Key = key("at", Names(&Anything), "The values of swept keys");
const CHART: &[Key] = &[
    key("x", Text, "A swept key, \"policy\" or \"scope\""),
    key("y", Text, "A metric"),
    key("title", Text, "Its title"),
    key("x_label", Text, "The name of its horizontal axis"),
    SCOPE,
    OF_POLICY,
    AT,
    key("log_x", Flag, "Whether the horizontal axis is logarithmic").or("false"),
    key("log_y", Flag, "Whether the vertical axis is").or("false"),
    key("note", Text, "A line under its title"),
];
const CLAIM: &[Key] = &[
    key("claim", Text, "What is claimed"),
    key("paper", Text, "What the paper gives"),
    key("figure", Text, "Where it does"),
    key("fitted", Flag, "Whether the scenario was fitted to it").or("false"),
    key("near", Table(&[OF, VALUE, LEAST, MOST]), "A quantity is within a range"),
    key("order", List(&Items(&QUANTITY)), "Quantities are in this order"),
    key("ratio", Table(&[OF, VALUE, LEAST, MOST, TO]), "The ratio of two is within a range"),
    key("minimum", Table(&[OF, VALUE, LEAST, MOST, ALONG]), "A quantity is lowest within a range"),
];
const QUANTITY: Form = Table(&[
    key("metric", Text, "A metric"),
    SCOPE,
    OF_POLICY,
    AT,
    key("over", Words(&["mean", "sum", "lowest", "highest"]), "How several rows are joined")
        .or("'mean'"),
]);
const OF: Key = key("of", QUANTITY, "The quantity");
const TO: Key = key("to", QUANTITY, "What it is divided by");
const ALONG: Key = key("along", Text, "The swept key");
const VALUE: Key = key("value", Number, "The paper's value, which the tolerance makes a range");
const LEAST: Key = key("min", Number, "The lowest");
const MOST: Key = key("max", Number, "The highest");
