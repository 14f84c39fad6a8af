//! Users' own workflows and traces of requests.

use crate::real_data::data;
use crate::support::*;
use slackline::internals::Requests;
use slackline::scenario::import;
use std::collections::HashMap;

/// A BPMN process of `nodes` written as `tag:id`, and `flows` written as `a>b>c`.
pub fn bpmn(nodes: &str, flows: &str, extra: &str) -> String {
    let nodes: String = nodes
        .split(' ')
        .filter_map(|node| node.split_once(':'))
        .map(|(tag, id)| format!("<{tag} id='{id}' name='{id}'/>\n"))
        .collect();
    let flows: String = flows
        .split(' ')
        .flat_map(|path| path.split('>').zip(path.split('>').skip(1)))
        .map(|(from, to)| {
            format!("<sequenceFlow id='{from}{to}' sourceRef='{from}' targetRef='{to}'/>\n")
        })
        .collect();
    format!(
        "<definitions xmlns='http://www.omg.org/spec/BPMN/20100524/MODEL'><process id='p' name='w'>{nodes}{flows}{extra}</process></definitions>"
    )
}

fn imported(text: &str) -> Result<String, String> {
    import(&Sandbox::new().write("f", text))
        .map(|imported| imported.text)
        .map_err(|error| error.to_string())
}

#[test]
fn gateways_give_the_hand_worked_mean_in_minutes() {
    let tasks = "startEvent:s endEvent:e task:a userTask:b serviceTask:c scriptTask:d";
    let inner = "<subProcess id='x'><task id='i'/><task id='j'><standardLoopCharacteristics/></task><sequenceFlow id='k' sourceRef='i' targetRef='j'/></subProcess>";
    for (gateways, flows, extra, minutes) in [
        ("", "s>a>b>c>d>e", "", 4.0),
        ("exclusiveGateway:g", "s>a>g>b>c>e g>d>e", "", 2.5),
        // A loop with two exits: a is visited 4/3 times.
        ("exclusiveGateway:g exclusiveGateway:h", "s>a>g>b>c>e g>d>h>a h>e", "", 4.0 / 3.0 * 2.5),
        ("parallelGateway:g parallelGateway:h", "s>g>a>b>h>d>e g>c>h", "", 3.0),
        (
            "parallelGateway:g parallelGateway:h exclusiveGateway:m exclusiveGateway:n",
            "s>g>m>a>b>n>h>d>e m>n g>c>h",
            "",
            2.5,
        ),
        // Branches that cross: d waits for a and b, and c for a alone.
        ("parallelGateway:g parallelGateway:h", "s>g>a>c>e a>h>d>e g>b>h", "", 2.0),
        ("", "s>a>b>x>c>d>e", inner, 7.0),
    ] {
        let text = imported(&bpmn(&format!("{tasks} {gateways}"), flows, extra)).unwrap();
        agrees(run(&text).of("latency_mean"), 60.0 * minutes);
    }
}

#[test]
fn what_changes_behaviour_is_refused_by_name_and_id() {
    for (nodes, flows, parts) in [
        ("startEvent:s inclusiveGateway:g task:a", "s>g>a", ["inclusiveGateway `g`", "id `g`"]),
        (
            "task:a task:b parallelGateway:g endEvent:e",
            "a>b>g>g>e a>g a>e",
            ["parallelGateway `g`", "comes after it"],
        ),
        ("startEvent:s task:a task:lost", "s>a", ["`lost`", "not on a path"]),
        (
            "startEvent:s exclusiveGateway:g task:a task:b parallelGateway:h",
            "s>g>a>h g>b>h",
            ["parallelGateway `h`", "no one split"],
        ),
        (
            "startEvent:s parallelGateway:g task:a task:b task:c",
            "s>g>a>c g>b>c",
            ["parallelGateway `g`", "do not meet"],
        ),
    ] {
        mentions(&imported(&bpmn(nodes, flows, "")).unwrap_err(), &parts);
    }
    mentions(&imported("<adag><job id='a' runtime='-2'/></adag>").unwrap_err(), &["`a`", "-2"]);
    mentions(
        &imported("<adag><job id='a'/><child ref='a'><parent ref='a'/></child></adag>")
            .unwrap_err(),
        &["cycle", "`a`"],
    );
}

#[test]
fn a_run_says_so_while_a_placeholder_is_left() {
    let sandbox = Sandbox::new();
    let lane =
        "<laneSet><lane id='l' name='Büro \"1\"'><flowNodeRef>a</flowNodeRef></lane></laneSet>";
    sandbox.write("p.bpmn", bpmn("task:a", "", lane));
    mentions(
        &sandbox.succeeds("import p.bpmn"),
        &["the time of `a`", "the servers of `Büro \"1\"`", "the arrivals of `w`"],
    );
    mentions(&sandbox.fails("import p.bpmn"), &["exists already"]);
    mentions(
        &sandbox.succeeds("run p.toml --no-charts --set services.a.time=5"),
        &["2 placeholders are left", "Büro"],
    );
    sandbox.write("p.toml", sandbox.read("p.toml").replace("{ placeholder = 1 }", "2"));
    let done = sandbox.succeeds(
        "run p.toml --no-charts --set services.a.time=5 --set workflows.w.arrivals.poisson=0.1",
    );
    assert!(!done.contains("placeholder"), "{done}");
}

#[test]
fn a_loop_that_is_never_left_is_refused() {
    let text =
        "services = { a.time = 1, b.time = 1 }\nworkflows.w.flow.routes = { a = 'b', b = 'a' }";
    mentions(&refusal(text), &["never left"]);
}

#[test]
fn requests_are_read_alike_however_their_days_and_units_are_written() {
    for text in [
        "Date,Start Time,Duration (min)\n2024-01-31,10:00:00,2\n2024-02-01,10:00:00,2\n",
        "Start Date,Start Time,duration_s\n31.01.2024,9:00,120\n01.02.2024,9:00,120\n",
        "date,timestamp,duration\n2024-01-31,2024-01-31 10:00,120\n2024-02-01,2024-02-01 10:00,120\n",
        "date,duration_min\n20240131,2\n20240201,2\n",
        "timeStamp,elapsed,label\n2024/01/31 10:00:00.000,120000,a\n2024/02/01 10:00:00.000,120000,a\n",
        "timeStamp,elapsed,label\n1706695200000,120000,a\n1706781600000,120000,a\n",
        "Timestamp,Duration\n1/31/2024 1:00:00\u{202f}PM,2min\n2/1/2024 1:00:00\u{202f}PM,2min\n",
    ] {
        let sandbox = Sandbox::new();
        let read = Requests::read(&sandbox.write("r.csv", text), &Default::default()).unwrap();
        let times: Vec<_> = read
            .list
            .iter()
            .map(|one| (one.arrival.secs(), one.duration.unwrap().secs()))
            .collect();
        assert_eq!(times, [(0.0, 120.0), (86_400.0, 120.0)], "{text}");
    }
}

#[test]
fn a_day_and_its_time_are_joined_beside_columns_with_like_headings() {
    for text in [
        "date,time,timezone\n2024-01-31,10:00,UTC\n2024-02-01,09:00,UTC\n",
        "Date,Day,Start Time\n2024-01-31,Wed,10:00\n2024-02-01,Thu,09:00\n",
    ] {
        let read = Requests::read(&Sandbox::new().write("r.csv", text), &Default::default());
        assert_eq!(read.unwrap().list[1].arrival.secs(), 23.0 * 3600.0, "{text}");
    }
}

#[test]
fn requests_keep_their_own_durations_and_classes() {
    let sandbox = Sandbox::new();
    sandbox.write("r.csv", "class;end (s);duration (ms)\nb;15;4000\na;12;2000\na;21;1000\n");
    let result = |trace: &str| {
        let text = format!(
            "services.f = {{ time = 'recorded', servers = 1 }}\nworkflows.w = {{ flow = 'f', arrivals.trace = {{ path = 'r.csv'{trace} }} }}"
        );
        compare(&load_with(&sandbox.path("s.toml"), &text, &[])).policies.remove(0)
    };
    // They arrive at 0, 1 and 10; the second waits for 1 s.
    assert!((result("").of("latency_mean").value - 8.0 / 3.0).abs() < 1e-9);
    assert_eq!(result(", class = 'class'").figure("workflow:w/b", "latency_mean").value, 5.0);
    assert_eq!(result(", only = 'a'").of("latency_mean").value, 1.5);
    mentions(
        &refusal("services.f.time = 'recorded'\nworkflows.w.flow = 'f'"),
        &["`f`", "`duration`"],
    );
}

/// The longest path, from each task's seconds and the pairs of parent and child.
fn critical_path(seconds: &HashMap<String, f64>, links: &[(String, String)]) -> f64 {
    let mut ends = seconds.clone();
    for _ in 0..100 {
        for (parent, child) in links {
            ends.insert(child.clone(), ends[child].max(ends[parent] + seconds[child]));
        }
    }
    ends.into_values().fold(0.0, f64::max)
}

#[test]
#[ignore = "needs the public workflows"]
fn public_graphs_take_their_critical_path() {
    let read = |name: &str| std::fs::read_to_string(data(&format!("workflows/{name}"))).unwrap();
    let mut graphs = Vec::new();
    for name in ["Montage_25", "Montage_1000", "CyberShake_30", "HEFT_paper"] {
        let text = read(&format!("dax/{name}.xml"));
        let document = roxmltree::Document::parse(&text).unwrap();
        let all = |tag: &'static str| {
            document.descendants().filter(move |node| node.tag_name().name() == tag)
        };
        let get = |node: roxmltree::Node, key: &str| node.attribute(key).unwrap().to_owned();
        let seconds =
            all("job").map(|job| (get(job, "id"), get(job, "runtime").parse().unwrap())).collect();
        let links: Vec<_> = all("parent")
            .map(|parent| (get(parent, "ref"), get(parent.parent().unwrap(), "ref")))
            .collect();
        graphs.push((critical_path(&seconds, &links), text));
    }
    for name in [
        "bacass-dirt02-001",
        "montage-chameleon-2mass-005d-001",
        "helloworld-forkjoin-10-chameleon",
        "blast-chameleon-small-001",
    ] {
        let text = read(&format!("wfformat/{name}.json"));
        let json: serde_json::Value = serde_json::from_str(&text).unwrap();
        let [tasks, runs] = ["specification", "execution"]
            .map(|part| json["workflow"][part]["tasks"].as_array().unwrap());
        let seconds = runs
            .iter()
            .map(|run| (run["id"].to_string(), run["runtimeInSeconds"].as_f64().unwrap()))
            .collect();
        let parents = tasks.iter().flat_map(|task| {
            task["parents"]
                .as_array()
                .unwrap()
                .iter()
                .map(|parent| (parent.to_string(), task["id"].to_string()))
        });
        graphs.push((critical_path(&seconds, &parents.collect::<Vec<_>>()), text));
    }
    for (longest, text) in graphs {
        assert!(
            (run(&imported(&text).unwrap()).figure("workflow:main", "latency_mean").value
                - longest)
                .abs()
                < 1e-6
        );
    }
    mentions(&imported(&read("dax/Epigenomics_997.xml")).unwrap_err(), &["has the run time -"]);
}

#[test]
#[ignore = "needs the public workflows and traces"]
fn public_processes_and_requests_run_or_are_refused() {
    let process = |name: &str| import(&data(&format!("workflows/bpmn/{name}.bpmn")));
    for (name, minutes) in [("A.1.0", 3.0), ("A.2.0", 2.0), ("C.1.1", 1.0 + 4.0 / 3.0 * 2.5)] {
        let result = run(&process(name).unwrap().text);
        agrees(
            result.rows.iter().find(|row| row.metric == "latency_mean").unwrap().estimate,
            60.0 * minutes,
        );
    }
    for (name, element) in
        [("A.3.0", "boundaryEvent"), ("C.1.0", "eventBasedGateway"), ("C.7.0", "multiInstance")]
    {
        mentions(&process(name).unwrap_err().to_string(), &[element, "id `"]);
    }
    let path = data("serverless/Azure2021_200.csv");
    let text = std::fs::read_to_string(&path).unwrap();
    let durations: Vec<f64> = text
        .lines()
        .skip(1)
        .map(|line| line.rsplit(',').next().unwrap().parse().unwrap())
        .collect();
    let result = run(&format!(
        "services.f.time = 'recorded'\nworkflows.w = {{ flow = 'f', arrivals.trace = {path:?} }}"
    ));
    assert!(
        (result.of("latency_mean").value - durations.iter().sum::<f64>() / durations.len() as f64)
            .abs()
            < 1e-6
    );
}
