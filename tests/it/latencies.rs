//! Files of measured latencies, and `hedge`.

use crate::real_data::data;
use crate::support::*;
use rand::RngExt;
use slackline::engine::Time;
use slackline::internals::Key;
use slackline::internals::{Latencies, Reading};

fn read(text: &str, unit: Option<&str>) -> Result<Latencies, String> {
    let (sandbox, unit) = (Sandbox::new(), unit.map(|unit| Reading::parse_unit(unit).unwrap()));
    Latencies::read(&sandbox.write("f.txt", text), &Reading { unit, ..Reading::default() })
        .map_err(|error| error.to_string())
}

/// The records, those without a reply, the median and the slowest reply.
fn figures(latencies: &Latencies, label: &str) -> (u64, u64, Option<f64>, Option<f64>) {
    let summary = latencies.summary(label, Time::NEVER);
    (summary.records, summary.no_reply, summary.quantiles[0], summary.max)
}

#[test]
fn every_format_gives_the_same_four_calls() {
    let k6 = |value: u32, expected: bool| {
        format!(
            r#"{{"type":"Point","metric":"http_req_duration","data":{{"value":{value},"tags":{{"expected_response":"{expected}"}}}}}}"#
        )
    };
    for (text, unit) in [
        ("10\n20\ntimeout\n1500\n", Some("ms")),
        (
            "\u{feff}Load test\r\n\r\nLatency (s);Status\r\n0,01;200\r\n0,02;200\r\n0,3;503\r\n1,5;200\r\n",
            None,
        ),
        ("id,response_time,ok\n,ms,\n1,10.0,yes\n2,20,yes\n3,,no\n4,\"1,500.0\",yes\n", None),
        ("latency_ms\n10\n20\ntimeout\n1 500\n", None),
        ("timeout\n10\n20\n1500\n", Some("ms")),
        ("label,latency_ms\na,timeout\na,10\na,20\na,1500\n", None),
        ("latency_ms,error\n10,NA\n20,None\n30,reset\n1500,nan\n", None),
        ("latency_ms,HTTP status code\n10,200\n20,200\n30,503\n1500,200\n", None),
        ("Latency (\u{fffd}s);errors\n10000;0\n20000;0\n30000;1\n1500000;0\n", None),
        (" ok | latency_ms\n----+-----\n yes | 10\n yes | 20\n no | 1\n yes | 1500\n", None),
        ("\"latency_ms\"\n\"1\" 10\n\"2\" 20\n\"3\" Inf\n\"4\" 1500\n", None),
        ("duration\n10ms\n20ms\nerror\n1.5s\n", Some("s")),
        (
            "timeStamp,elapsed,label,success,Latency\n1,10,a,true,1\n2,20,a,TRUE,1\n3,5,\"b\nc\",false,1\n4,1500,a,true,1\n",
            None,
        ),
        (
            "response-time,DNS+dialup,status-code,offset\n0.01,0,200,1\n0.02,0,200,2\n0.1,0,500,3\n1.5,0,200,4\n",
            None,
        ),
        (
            "metric_name,timestamp,metric_value,expected_response\nvus,1,7,\nhttp_req_duration,1,10,true\nhttp_req_duration,1,20,true\nhttp_req_duration,1,0,false\nhttp_req_duration,1,1500,true\n",
            None,
        ),
        (&[k6(10, true), k6(20, true), k6(1, false), k6(1500, true)].join("\n"), None),
        (
            "# TYPE t_seconds histogram\nt_seconds_bucket{le=\"0.02\"} 2\nt_seconds_bucket{le=\"1.5\"} 3\nt_seconds_bucket{le=\"+Inf\"} 4\nsize_bytes_bucket{le=\"+Inf\"} 9\n",
            None,
        ),
    ] {
        assert_eq!(
            figures(&read(text, unit).unwrap(), "all"),
            (4, 1, Some(0.02), Some(1.5)),
            "{text}"
        );
    }
    let table = read(
        "Value Percentile TotalCount 1/(1-Percentile)\n\n10 0.0 1 1\n20 0.5 2 2\n1500 1.0 4 inf\n#[Mean = 1]\n",
        Some("ms"),
    );
    assert_eq!(figures(&table.unwrap(), "all"), (4, 0, Some(0.02), Some(1.5)));
}

#[test]
fn what_is_in_doubt_is_asked_for() {
    for (text, unit, parts) in [
        ("10\n20\n", None, &["--unit"][..]),
        ("latency_ms\n10\n", Some("s"), &["units of 1 ms"]),
        ("name;latency_ms\na;176\na;1.134\n", None, &["f.txt:3", "thousands"]),
        ("17,5\n18,25\n", Some("ms"), &["add a heading"]),
        ("1\0\n\u{0}2\0\n\0", Some("ms"), &["UTF-16"]),
        ("a,b\n1,2\n", Some("ms"), &["--column", "a, b"]),
        ("latency_ms\n10\n-3\n", None, &["f.txt:3", "negative"]),
        ("latency_ms,id\n\"1,234\",1\n12,2\n", None, &["f.txt:2", "thousands"]),
        (
            "Value Percentile TotalCount\n10 0.0 1\n20 0.5 2\n",
            Some("ms"),
            &["f.txt:3", "ends before"],
        ),
        ("t_ms_bucket{le=\"1\"} 5\nt_ms_bucket{le=\"+Inf\"} 4\n", None, &["f.txt:2", "cumulative"]),
    ] {
        mentions(&read(text, unit).unwrap_err(), parts);
    }
}

fn exponentials(count: usize) -> String {
    let mut stream = Key::new(3).stream();
    (0..count).map(|_| format!("{:.3}\n", -60.0 * stream.random::<f64>().ln())).collect()
}

#[test]
fn hedge_configures_a_client_and_leaves_a_scenario() {
    let sandbox = Sandbox::new();
    sandbox.write("times.txt", exponentials(200_000));
    let command = "hedge times.txt --unit ms --deadline 300ms --target 99.9% --export grpc --out o";
    mentions(&sandbox.succeeds(command), &["undecided: ", "no times", "hedgingDelay"]);
    mentions(
        &sandbox.succeeds(&format!("{command} --persistence 0 --scenario mine.toml")),
        &["99.3", "met: ", "held-out", "hedgingDelay", "--persistence"],
    );
    let answer: serde_json::Value =
        serde_json::from_str(&sandbox.succeeds(&format!("{command} --json"))).unwrap();
    assert_eq!(
        answer["configuration"],
        serde_json::from_str::<serde_json::Value>(&sandbox.read("o/grpc.json")).unwrap()
    );
    let offsets = answer["advice"]["offsets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|offset| offset.as_f64().unwrap());
    let miss = offsets.map(|offset| (offset - 0.3).min(0.0) / 0.06).sum::<f64>().exp();
    assert!((0.0004..0.0006).contains(&miss), "{answer}");
    let share = answer["advice"]["holds_up_to_persistence"].as_f64().unwrap();
    assert!((0.0008..0.0012).contains(&(share * f64::exp(-5.0) + (1.0 - share) * miss)), "{share}");
    mentions(
        &sandbox.succeeds("run mine.toml --no-charts"),
        &["today", "missed", "hedged", " met"],
    );
    mentions(
        &sandbox.succeeds(&format!("{command} --persistence 0.5")),
        &["none reaches", "No configuration"],
    );
    assert!(!sandbox.path("o/grpc.json").exists());
}

#[test]
fn too_few_records_are_undecided() {
    let sandbox = Sandbox::new();
    sandbox.write("times.csv", format!("latency_ms\n{}", "20\n30\n25\n".repeat(100)));
    let (status, out, _) =
        sandbox.status("hedge times.csv --deadline 300ms --target 99.9% --require --no-charts");
    // Without a plan no half is held out, and 0.999 to the power of 2,995 is 5%.
    mentions(&out, &["undecided", "2,995 records", "no hedge is advised"]);
    assert_eq!(status, 1);
}

/// The figures were read from the files by separate scripts, the logs with the `hdrh` package.
#[test]
#[ignore = "needs the public samples"]
fn public_samples_agree_with_an_independent_reading() {
    for (file, unit, label, expected) in [
        ("jmeter/filewithtransactions.csv", "", "HP", (37, 0, Some(2.496), Some(4.86))),
        ("jmeter/kpi1.jtl", "", "all", (21, 9, Some(0.004), Some(0.034))),
        ("jmeter/multiLineCSV.jtl", "", "all", (2, 1, Some(1.898), Some(1.898))),
        ("jmeter/tabs.jtl", "", "all", (4, 0, Some(0.268), Some(1.008))),
        ("k6/k6_kpi.csv", "", "all", (4, 2, Some(0.245591442), Some(0.245591442))),
        ("hdr/example1.txt", "ms", "all", (475109, 0, Some(0.011167), Some(9.428991))),
        ("hdr/12Krps", "ms", "all", (3477000, 0, Some(0.004919), Some(0.064767))),
        (
            "hdr/jHiccup-2.0.7S.logV2.hlog",
            "",
            "all",
            (48761, 0, Some(0.000344063), Some(1.803550719)),
        ),
        ("hdr/tagged-Log.logV2.hlog", "", "A", (16145, 0, Some(0.000360447), Some(1.551892479))),
        (
            "prometheus/1histogram.om.txt",
            "",
            "golang_manual_histogram_seconds",
            (3, 0, Some(10.0), Some(10.0)),
        ),
        (
            "prometheus/linkerd_sampleMetrics.txt",
            "",
            "control_response_latency_ms",
            (4, 0, Some(0.003), Some(0.02)),
        ),
    ] {
        let reading = Reading { unit: Reading::parse_unit(unit).ok(), ..Reading::default() };
        let path = data(&format!("latency/{file}"));
        assert!(Latencies::recognises(&path), "{file}");
        assert_eq!(figures(&Latencies::read(&path, &reading).unwrap(), label), expected, "{file}");
    }
}

#[test]
fn names_in_a_windows_code_page_are_spelt_right_and_stay_apart() {
    let sandbox = Sandbox::new();
    for (encoding, heading, names) in [
        (encoding_rs::WINDOWS_1252, "latency_µs", ["crème brûlée", "crême brülée"]),
        (encoding_rs::WINDOWS_1252, "latency_µs", ["first", "second"]),
        (encoding_rs::WINDOWS_1251, "latency_us", ["корзина покупок", "оплата заказа"]),
    ] {
        let text = format!("label,{heading}\n{},7000\n{},9000\n", names[0], names[1]);
        sandbox.write("t.csv", encoding.encode(&text).0);
        mentions(&sandbox.succeeds("data inspect t.csv"), &[names[0], names[1], "7 ms", "9 ms"]);
    }
}
