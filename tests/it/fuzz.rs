//! Readers get valid files with pieces cut, repeated and replaced, and must answer without a panic.

use crate::importing::bpmn;
use crate::random_models::config;
use crate::support::*;
use proptest::prelude::*;
use slackline::engine::Time;
use slackline::internals::{Latencies, Missing, Reading, Registry, Requests, Sampling, Trace};
use slackline::model::Holdout;
use slackline::scenario::{Overrides, Scenario, import};

const PIECES: [&str; 26] = [
    "",
    "\n",
    "\r",
    "\"",
    ",",
    ";",
    "\t",
    " ",
    "-",
    ".",
    "0",
    "9",
    "1e999",
    "nan",
    "99999999999999999999",
    "é",
    "\u{feff}",
    "\0",
    "{",
    "}",
    "[",
    "<",
    "=",
    "#",
    "$",
    "\\",
];

fn mutated(samples: Vec<String>) -> impl Strategy<Value = Vec<u8>> {
    let edit = (
        any::<prop::sample::Index>(),
        any::<prop::sample::Index>(),
        0..12usize,
        prop::option::weighted(0.7, prop::sample::select(&PIECES[..])),
    );
    (prop::sample::select(samples), prop::collection::vec(edit, 1..4)).prop_map(
        |(sample, edits)| {
            let mut bytes = sample.into_bytes();
            for (at, from, length, piece) in edits {
                let [at, from] = [at, from].map(|index| index.index(bytes.len() + 1));
                let piece = piece
                    .map_or(bytes[from..bytes.len().min(from + 3 * length)].to_vec(), |piece| {
                        piece.into()
                    });
                bytes.splice(at..bytes.len().min(at + length / 3), piece);
            }
            bytes
        },
    )
}

fn tables() -> Vec<String> {
    let samples = [
        "1.2.3.4 - - [01/Mar/2025:10:00:00 +0000] \"GET /a?b HTTP/1.1\" 200 5 \"-\" \"c\" 0.012\n",
        "[2025-03-01T10:00:00Z] \"GET /a HTTP/2\" 503 UF 154 0 12 1 \"-\"\n",
        "h[9]: 1.2.3.4:3 [01/Mar] in b/s 1/0/1/1/9 200 27 - - ---- 1/1/1/1/0 0/0 \"GET /a HTTP/1.1\"\n",
        "{\"latency_ms\":7,\"a\":{\"status\":200},\"method\":\"GET\",\"path\":\"/\"}\n{\"latency_ms\":8}\n",
        "<testResults>\n<sample t=\"5\" ts=\"1\" s=\"true\" lb=\"a\"/>\n</testResults>",
        "1740823200000,73,home,500,m,T,text,false,,10\n1740823200001,7,home-0,200,m,T,text,true,,10\n",
        "latency_ms,count\n5,700\n50,290\n",
        "Value Percentile TotalCount\n2 0.9 90\n8 1.0 100\n100 requests in 3s\nNon-2xx or 3xx responses: 20\n",
        r#"{"data":{"resultType":"vector","result":[{"metric":{"le":"1"},"value":[1,"2"]},{"metric":{"le":"+Inf"},"value":[1,"3"]}]}}"#,
        "0 7 0 0.25\n0 9 0 1.5\n1 7 0 20\n",
        "Title\n\nuser;service;slice;ms\n1;2;3;4,5\n",
        "0.1\t0.2\t-1\t3\t4\t5\n0.3\t0.4\t1\t2\t3\t4\n",
        "timeStamp,elapsed,label,success\n1,10,a,true\n2,20,\"b\nc\",false\n",
        "latency (ms);status\n1.234,5;200\ntimeout;500\n",
        "Value Percentile TotalCount\n10 0.0 1\n20 1.0 2\n",
        "t_ms_bucket{a=\"x\\\"\",le=\"1\"} 1\nt_ms_bucket{a=\"x\\\"\",le=\"+Inf\"} 4\n",
        "Tag=A,0.1,1.0,0.4,HISTFAAAACN42pNpmSzMwMDAygABzFCaEUoxM9h/gLDCmQBt5gSG\n",
        "date,time,duration,class\n1/31/2024,11:59:01 PM,2,a\n2/1/2024,12:00:00 AM,3,b\n",
        "{\"type\":\"Point\",\"metric\":\"http_req_duration\",\"data\":{\"value\":3}}\n",
        include_str!("../../datasets/registry.csv"),
    ];
    samples.map(Into::into).into()
}

fn workflows() -> Vec<String> {
    let tasks = r#"{"workflow":{"specification":{"tasks":[{"id":"a","children":["b"]},{"id":"b"}]},"execution":{"tasks":[{"id":"a","runtimeInSeconds":2}]}}}"#;
    vec![tasks.into(), "<adag><job id='a' runtime='2'/><job id='b'/><child ref='b'><parent ref='a'/></child></adag>".into(), bpmn("startEvent:s task:a exclusiveGateway:g", "s>a>g>a", "")]
}

/// Whatever is imported has to load, unless its size is at fault.
fn imports_validly(path: &std::path::Path) -> Result<(), String> {
    let Ok(imported) = import(path) else { return Ok(()) };
    Scenario::parse(&imported.text, path, &Overrides::default())
        .map(drop)
        .map_err(|error| format!("{error}\n{}", imported.text))
}

proptest! {
    #![proptest_config(config(1500))]

    #[test]
    fn table_readers_do_not_panic(bytes in mutated(tables())) {
        let sandbox = Sandbox::new();
        let path = sandbox.write("f.csv", bytes);
        let reading = Reading { unit: Some(Time::from_millis(1)), ..Reading::default() };
        if let Ok(latencies) = Latencies::read(&path, &reading) {
            let summary = latencies.summary("all", Time::NEVER);
            prop_assert!(summary.records > 0 && summary.no_reply <= summary.records);
            prop_assert!(summary.records > 1000 || latencies.replay("all", Sampling::Joint(Missing::Fill), Time::NEVER, Holdout::Later, 0).responses.is_sorted());
        }
        prop_assert!(Requests::read(&path, &Default::default()).is_ok_and(|all| all.list.is_sorted_by_key(|one| one.arrival)) || Requests::read(&path, &Default::default()).is_err());
        drop((Latencies::recognises(&path), Trace::read(&path, None), Registry::read(&path, None)));
    }

    #[test]
    fn importers_give_an_error_or_a_valid_scenario(bytes in mutated(workflows())) {
        prop_assert_eq!(imports_validly(&Sandbox::new().write("f", bytes)), Ok(()));
    }

    #[test]
    fn any_net_of_gateways_is_refused_or_gives_a_valid_scenario(
        kinds in prop::collection::vec(prop::sample::select(&["task", "task", "exclusiveGateway", "parallelGateway"][..]), 7),
        links in prop::collection::vec((0..7usize, 0..8usize), 0..4),
    ) {
        let nodes: String = kinds.iter().enumerate().map(|(index, kind)| format!(" {kind}:n{index}")).collect();
        let flows: String = links.iter().map(|(from, to)| format!(" n{from}>n{to}")).collect();
        let text = bpmn(&format!("startEvent:s endEvent:n7{nodes}"), &format!("s>n0>n1>n2>n3>n4>n5>n6>n7{flows}"), "");
        prop_assert_eq!(imports_validly(&Sandbox::new().write("f", text)), Ok(()));
    }

    #[test]
    fn the_scenario_reader_does_not_panic(bytes in mutated(["bqn", "storm", "edge", "templates/workflow"].map(|name| std::fs::read_to_string(bundled_path(name)).unwrap()).into())) {
        let read = Scenario::parse(&String::from_utf8_lossy(&bytes), "f.toml".as_ref(), &Overrides::default());
        prop_assert!(read.map_or_else(|error| error.to_string().contains("error"), |scenario| !scenario.points.is_empty()));
    }
}
