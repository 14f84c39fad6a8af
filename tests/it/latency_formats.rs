//! What tools and servers write about their calls. No failure may pass for a success.

use crate::support::*;
use slackline::engine::Time;
use slackline::internals::{Latencies, Reading};

/// Milliseconds and status of the calls that every format is given.
const CALLS: [(u32, u32); 4] = [(10, 200), (20, 200), (3, 503), (1500, 200)];

fn read(text: &str) -> Result<Latencies, String> {
    let sandbox = Sandbox::new();
    let path = sandbox.write("f.txt", text);
    let read = Latencies::read(&path, &Reading::default()).map_err(|error| error.to_string());
    assert!(read.is_err() || Latencies::recognises(&path), "{text}");
    read
}

/// The records, those without a reply, the median and the slowest reply.
fn figures(latencies: &Latencies, label: &str) -> (u64, u64, Option<f64>, Option<f64>) {
    let summary = latencies.summary(label, Time::NEVER);
    (summary.records, summary.no_reply, summary.quantiles[0], summary.max)
}

/// A line for each call. `MS`, `SECONDS`, `NANOS`, `CODE`, `GRPC` and `FLAG` stand for its figures.
fn lines(pattern: &str) -> String {
    let line = |(millis, code): (u32, u32)| {
        pattern
            .replace("MS", &millis.to_string())
            .replace("SECONDS", &format!("{:.3}", f64::from(millis) / 1e3))
            .replace("NANOS", &format!("{millis}000000"))
            .replace("CODE", &code.to_string())
            .replace("GRPC", if code == 200 { "0" } else { "14" })
            .replace("FLAG", &(code == 200).to_string())
            + "\n"
    };
    CALLS.map(line).concat()
}

#[test]
fn every_tool_gives_the_same_four_calls() {
    let k6 = r#"{"metric":"KIND_req_duration","type":"Point","data":{"value":MS,"tags":{"name":"/a","status":"STATUS"}}}"#;
    for (format, label, text) in [
        ("nginx", "/a", lines(r#"10.0.0.1 - - [01/Mar/2025:10:00:00 +0000] "GET /a?key=1 HTTP/1.1" CODE 512 "-" "curl [8] \"x\"" SECONDS 0.001"#)),
        ("nginx", "/a", lines(r#"10.0.0.1 - bo [01/Mar/2025:10:00:00 +0000] "GET /a HTTP/1.1" CODE 5 "-" "-" uct="0.001" rt=SECONDS"#)),
        ("nginx", "/a", lines(r#"{"request_time":"SECONDS","status":CODE,"upstream_status":"502, 200","request_uri":"/a?b"}"#)),
        ("Envoy", "/a", "[2025-03-01 10:00:00.000][1][info] starting\n".to_owned() + &lines(r#"[2025-03-01T10:00:00.000Z] "GET /a HTTP/2" CODE - 154 0 MS 1 "-" "x" "id" "a" "10.0.0.2:80""#)),
        ("Envoy", "/a", lines(r#"[2025-03-01T10:00:00.000Z] "GET /a HTTP/1.1" CODE - via_upstream - "-" 0 135 MS 1 "-" "x""#)),
        ("Envoy", "/a", lines(r#"{"duration": MS, "response_code": CODE, "path": "/a"}"#)),
        ("HAProxy", "/a", lines(r#"Mar  1 10:00:00 lb haproxy[9]: 10.0.0.1:333 [01/Mar/2025:10:00:00.655] in be/s1 1/0/1/1/MS CODE 2750 - - ---- 1/1/1/1/0 0/0 "GET /a HTTP/1.1""#)),
        ("ALB", "https://x/a", lines(r#"https 2025-03-01T10:00:00Z app/x 10.0.0.1:28 10.0.0.2:80 0.000 SECONDS 0.000 CODE - 34 366 "GET https://x/a HTTP/1.1" "curl""#)),
        ("ALB", "all", "request_processing_time,target_processing_time,response_processing_time,elb_status_code\n".to_owned() + &lines("0.000,SECONDS,0.000,CODE")),
        ("vegeta", "http://a/", lines("1740823200000000000,CODE,NANOS,0,12,,,,0,GET,http://a/,")),
        ("vegeta", "all", lines(r#"{"attack":"","seq":0,"code":CODE,"latency":NANOS,"bytes_out":0,"error":""}"#)),
        ("ghz", "all", format!("{{\n\"details\": [{}]}}", lines(r#"{"latency":NANOS,"status":"FLAG"},"#).replace("true", "OK").replace("false", "Unavailable").trim_end().trim_end_matches(','))),
        ("k6", "/a", lines(&k6.replace("KIND", "http").replace("STATUS", "CODE"))),
        ("k6", "/a", lines(&k6.replace("KIND", "grpc").replace("STATUS", "GRPC"))),
        ("k6", "all", "metric_name,timestamp,metric_value,expected_response,status\n".to_owned() + &lines("grpc_req_duration,1,MS,,GRPC")),
        ("JMeter", "a", "Monday's test\n".to_owned() + &lines("1740823200000;MS;a;CODE;m;T 1-1;text;FLAG;;10")),
        ("JSON", "all", format!("[\n{}]", lines(r#"  {"latency_ms": MS, "ok": FLAG},"#).trim_end().trim_end_matches(','))),
        ("JMeter", "HISTORY", lines("1740823200000,MS,HISTORY,CODE,m,T 1-1,text,FLAG,,10")),
        ("JMeter", "a", format!("<testResults>\n{}</testResults>", lines(r#"<httpSample t="MS" ts="1" s="FLAG" lb="a"><httpSample t="1" ts="1" s="true" lb="part"/></httpSample>"#))),
        ("JMeter", "a", "timeStamp,elapsed,label,success\n".to_owned() + &lines("5,MS,a,FLAG\n5,1,a-0,true\n6,1,a-0-1,true")),
        ("table", "all", "latency_ms,upstream_status,cache_status\n".to_owned() + &lines("MS,CODE,HIT")),
        ("table", "all", "latency_ms,exception\n".to_owned() + &lines("MS,FLAG").replace("true", "").replace("false", "Reset")),
        ("JSON", "all", lines(r#"{"http":{"latency_ms":MS}FLAG}"#).replace("true", "").replace("false", r#","error":"reset""#)),
    ] {
        let latencies = read(&text).unwrap_or_else(|error| panic!("{error} in\n{text}"));
        assert_eq!((latencies.format.to_string(), latencies.labels().collect::<Vec<_>>()), (format.into(), vec![label]), "{text}");
        assert_eq!(figures(&latencies, "all"), (4, 1, Some(0.02), Some(1.5)), "{text}");
    }
}

#[test]
fn any_label_of_outcomes_counts_a_histograms_failures() {
    for [good, bad] in [
        [
            r#"response_code="200",grpc_response_status="0""#,
            r#"response_code="200",grpc_response_status="14""#,
        ],
        [r#"rpc_grpc_status_code="0""#, r#"rpc_grpc_status_code="4""#],
        [r#"status_code="STATUS_CODE_UNSET""#, r#"status_code="STATUS_CODE_ERROR""#],
        [
            r#"outcome="SUCCESS",exception="None""#,
            r#"outcome="SERVER_ERROR",exception="IOException""#,
        ],
        [r#"error_type="""#, r#"error_type="timeout""#],
    ] {
        let buckets = |labels: &str, count: u32| {
            ["50", "+Inf"]
                .map(|top| format!("t_ms_bucket{{{labels},le=\"{top}\"}} {count}\n"))
                .concat()
        };
        let latencies = read(&(buckets(good, 70) + &buckets(bad, 30))).unwrap();
        assert_eq!(
            (latencies.labels().count(), figures(&latencies, "t_ms")),
            (1, (100, 30, Some(0.05), Some(0.05))),
            "{bad}"
        );
    }
    let series = |top: &str, count: f64| {
        format!(
            r#"{{"metric":{{"__name__":"t_seconds_bucket","le":"{top}"}},"value":[1,"{count}"]}}"#
        )
    };
    let answer = format!(
        r#"{{"status":"success","data":{{"resultType":"vector","result":[{},{}]}}}}"#,
        series("+Inf", 99.7),
        series("0.2", 99.2)
    );
    assert_eq!(figures(&read(&answer).unwrap(), "all"), (100, 1, Some(0.2), Some(0.2)));
}

#[test]
fn a_row_can_stand_for_many_calls() {
    let counted = read("latency_ms,count\n5,700\n50,290\n900,10\n").unwrap();
    assert_eq!(figures(&counted, "all"), (1000, 0, Some(0.005), Some(0.9)));
    let wrk = "Detailed Percentile spectrum:\nValue Percentile TotalCount 1/(1-Percentile)\n2 0.9 90 10\n8 1.0 100 inf\n\
               1000 requests in 3.00s\nSocket errors: connect 1, read 2, write 0, timeout 47\nNon-2xx or 3xx responses: 200\n";
    assert_eq!(figures(&read(wrk).unwrap(), "all"), (1050, 250, Some(0.002), Some(0.008)));
}

#[test]
fn methods_stay_apart() {
    let latencies = read("name,method,latency_ms\n/a,GET,1\n/a,POST,900\n/b,GET,2\n").unwrap();
    assert_eq!(latencies.labels().collect::<Vec<_>>(), ["GET /a", "POST /a", "/b"]);
}

#[test]
fn a_file_that_cannot_be_used_is_named_for_what_it_is() {
    for (text, parts) in [
        (
            "time,avg latency (ms)\n2025-03-01 00:00:00,62\n",
            &["`avg latency (ms)` sums up", "a row for each call"][..],
        ),
        ("minute,latency_p50_ms,latency_p99_ms\n1,5,80\n", &["sums up"]),
        ("Percentage,Time (ms)\n50,62\n99,400\n", &["percentiles and not calls"]),
        ("x_seconds_bucket{le=\"+Inf\"} 10\n", &["f.txt:1", "only the bucket"]),
        (
            r#"1.2.3.4 - - [01/Mar/2025:10:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "-""#,
            &["nginx", "$request_time"],
        ),
        ("{\n\"metrics\": {}\n}", &["as a summary is", "k6 --out json"]),
        ("{\"latency_ms\":1}\n\n{\"latency_ms\":-4}\n", &["f.txt:3", "negative"]),
        (r#"{"duration": 0.07, "response_code": 200}"#, &["whole milliseconds", "--unit"]),
        ("<html></html>", &["`html`", "JMeter"]),
        (
            r#"{"status":"success","data":{"resultType":"matrix","result":[{"metric":{},"values":[]}]}}"#,
            &["one instant"],
        ),
    ] {
        mentions(&read(text).unwrap_err(), parts);
    }
    let sandbox = Sandbox::new();
    sandbox
        .write("f.txt", (0..1_500).map(|row| format!("{row} 200 512 0.05\n")).collect::<String>());
    mentions(&sandbox.fails("data inspect f.txt"), &["4 columns without headings"]);
}

#[test]
fn no_target_is_met_while_failures_may_be_unread() {
    let sandbox = Sandbox::new();
    let hedge = |options: &str| {
        sandbox.succeeds(&format!(
            "hedge f.csv --deadline 1s --target 90% --max-attempts 1 --no-charts{options}"
        ))
    };
    sandbox.write(
        "f.csv",
        format!("response-time,DNS+dialup,status-code\n{}", "0.01,0,200\n0.02,0,200\n".repeat(400)),
    );
    mentions(
        &hedge(""),
        &[
            "Times from `response-time`; outcomes from `status-code`",
            "undecided: 100%",
            "--failures",
        ],
    );
    mentions(&hedge(" --failures 0"), &["met: 100%"]);
    mentions(&hedge(" --failures 200"), &["80% on time", "missed"]);
    sandbox.write(
        "f.csv",
        format!(
            "latency_ms,bytes,reply\n{}",
            "10,512,200\n20,300,200\n15,404,200\n5,17,502\n".repeat(200)
        ),
    );
    mentions(&hedge(""), &["no outcomes", "undecided: 100%", "`reply` looks like outcomes"]);
    mentions(&hedge(" --outcome-column reply"), &["75% on time", "missed"]);
    mentions(&hedge(" --outcome-column none"), &["met: 100%"]);
}

#[test]
fn a_list_of_records_has_the_same_limit_on_keys_as_lines() {
    let records: Vec<String> =
        (0..2_100).map(|key| format!(r#"{{"latency_ms":1,"k{key}":1}}"#)).collect();
    for text in [records.join("\n"), format!("[{}]", records.join(","))] {
        mentions(&read(&text).unwrap_err(), &["2,000 different keys"]);
    }
}

#[test]
fn failures_and_whole_times_are_found_under_other_headings() {
    for heading in ["exit_code", "exitcode", "rc", "errno"] {
        let text = format!("latency_ms,{heading}\n10,0\n20,0\n3,7\n1500,0\n");
        assert_eq!(figures(&read(&text).unwrap(), "all"), (4, 1, Some(0.02), Some(1.5)));
    }
    for (good, bad) in [("", "timeout"), ("done", "aborted"), ("sent", "connection refused")] {
        let text = format!("latency_ms,note\n10,{good}\n3,{bad}\n");
        mentions(&read(&text).unwrap().unread.unwrap(), &["`note`"]);
    }
    mentions(&read("connect_latency_ms,total_ms\n1,20\n").unwrap_err(), &["--column"]);
    mentions(&read("id;latency_ms\n1;14\n2;1,025\n").unwrap_err(), &["thousands"]);
}
