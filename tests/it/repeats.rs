//! What a second call meets in measured latencies: by time, by caller, after an error, or nothing known.

use crate::calibration::bursty::{SERVERS, Stamps};
use crate::support::*;
use rand::RngExt;
use serde_json::Value;
use slackline::internals::Key;
use slackline::stats::Verdict;
use slackline::study::{self, Doubt, PolicyResult, Settings};

/// What `hedge` advises on a file with this text.
fn advice(text: &str, options: &str) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", text);
    let out = sandbox.succeeds(&format!("hedge f.csv {options} --json --no-charts"));
    serde_json::from_str::<Value>(&out).unwrap()["advice"].clone()
}

#[track_caller]
fn is_near(figure: &Value, truth: f64, tolerance: f64) {
    assert!((figure.as_f64().unwrap() - truth).abs() <= tolerance, "{figure} against {truth}");
}

/// The first policy of a scenario whose data set `m` has this text. The calendar must give the same.
fn replay(text: &str, scenario: &str) -> PolicyResult {
    let sandbox = Sandbox::new();
    sandbox.write("f.csv", text);
    let scenario = format!("data.m.path = 'f.csv'\n{scenario}");
    let scenario = load_with(&sandbox.path("s.toml"), &scenario, &[]);
    let settings = Settings { calendar_only: true, ..Settings::default() };
    let on_calendar = study::compare(&scenario.points[0].experiment, settings).unwrap();
    let result = compare(&scenario).policies.remove(0);
    assert_eq!(result.of("on_time_rate"), on_calendar.policies[0].of("on_time_rate"));
    result
}

/// One call with a deadline of 300 ms, under the `policy`.
fn one_call(policy: &str, target: f64) -> String {
    format!(
        "activities.a.services = ['m']\npolicies.p = {{ {policy} }}
         workflows.w = {{ flow = 'a', instances = 20000, deadline = '300ms', target = {target} }}"
    )
}

const HEDGE: &str = "invoke.hedge.delay = '100ms'";

/// A server that takes 20 ms, and pauses for the first of every ten seconds. A call misses 300 ms if it
/// begins in the first 720 ms of a pause, which is 7.2% of the time, and no second call can help.
fn paused(millis: u64) -> u64 {
    1_000u64.saturating_sub(millis % 10_000) + 20
}

/// The `row` of a call every `gap` ms for 400 s, from its start and its latency.
fn calls(header: &str, gap: usize, row: impl Fn(u64, u64) -> String) -> String {
    let rows = (0..400_000).step_by(gap).map(|start| row(start, paused(start)) + "\n");
    format!("{header}\n{}", rows.collect::<String>())
}

#[test]
fn a_hedge_meets_the_same_pause_however_the_times_are_written() {
    const UNIX: u64 = 1_700_000_000_000;
    let date = |millis: u64| jiff::Timestamp::from_millisecond((UNIX + millis) as i64).unwrap();
    let spelt = |millis: u64, format: &str| date(millis).strftime(format).to_string();
    for text in [
        calls("start_ms,latency_ms", 10, |start, took| format!("{start},{took}")),
        calls("End (s);Latency (ms)", 10, |start, took| {
            format!("{};{took}", (start + took) as f64 / 1e3).replace('.', ",")
        }),
        calls("start,latency_ms", 10, |start, took| match start % 7_770 {
            0 => format!("n/a,{took}"),
            _ => format!("{start} ms,{took}"),
        }),
        calls("timestamp,latency_ms", 10, |start, took| format!("{},{took}", UNIX + start)),
        calls("timestamp,latency_ms", 10, |start, took| format!("{},{took}", UNIX + start + took)),
        calls("time,latency_ms", 10, |start, took| format!("{},{took}", date(start + took))),
        calls("date,time,latency_ms", 10, |start, took| {
            format!("{},{took}", spelt(start, "%d/%m/%Y,%H:%M:%S%.3f"))
        }),
        calls("", 10, |start, took| {
            format!(r#"{{"start_time":"{}","duration":{took},"response_code":200}}"#, date(start))
        }),
        calls("", 10, |start, took| {
            format!(r#"[{}] "GET /a HTTP/1.1" 200 - 0 5 {took} 1 "-" "-""#, date(start))
        }),
        calls("", 10, |start, took| {
            let when = spelt(start, "%d/%b/%Y:%H:%M:%S%.3f");
            format!(
                r#"haproxy[1]: 10.0.0.1:80 [{when}] in a/b 0/0/0/1/{took} 200 5 - - ---- 1/1/1/1/0 0/0 "GET /a HTTP/1.1""#
            )
        }),
        calls("", 10, |start, took| {
            let when = spelt(start + took, "%d/%b/%Y:%H:%M:%S +0000");
            let [end, took] = [UNIX + start + took, took].map(|millis| millis as f64 / 1e3);
            format!(r#"10.0.0.1 - - [{when}] "GET /a HTTP/1.1" 200 5 "-" "-" {end:.3} {took:.3}"#)
        }),
    ] {
        let result = replay(&text, &one_call(HEDGE, 0.95));
        agrees(result.of("on_time_rate"), 0.928);
        assert_eq!(verdict(&result), Verdict::Missed, "{}", &text[..200]);
    }
}

#[test]
fn retries_and_other_labels_meet_it_too() {
    let text = calls("start_ms,label,latency_ms", 10, |start, took| {
        format!("{start},a,{took}\n{},b,{}", start + 1, paused(start + 1))
    });
    let workflow = |flow: &str, deadline: &str| {
        format!("workflows.w = {{ flow = {flow}, instances = 20000, deadline = '{deadline}' }}\n")
    };
    let retried = "policies.p = { timeout = '100ms', retry = 2 }";
    // The third call leaves at 200 ms, and has until 300.
    let result = replay(&text, &(workflow("'m/a'", "300ms") + retried));
    agrees(result.of("on_time_rate"), 0.928);
    let hedged = format!("activities.x.services = ['m/a', 'm/b']\npolicies.p.{HEDGE}");
    agrees(replay(&text, &(workflow("'x'", "300ms") + &hedged)).of("on_time_rate"), 0.928);
    // Two calls at once are late together; drawn apart, 86% would be on time.
    let both = replay(&text, &workflow("{ and = ['m/a', 'm/b'] }", "300ms"));
    agrees(both.of("on_time_rate"), 0.928);
    // Five seconds on, a call meets a pause only if the first did not.
    let later = "services.think.time = '5s'";
    let apart = replay(&text, &(workflow("['m/a', 'think', 'm/b']", "5320ms") + later));
    assert!((apart.of("on_time_rate").value - 0.856).abs() < 0.004);
}

#[test]
fn bursty_servers_are_not_met_and_independent_slowness_is() {
    for (seed, stamps) in [(0, Stamps::Start), (1, Stamps::End)] {
        let pauses = SERVERS[0].count(stamps, seed..seed + 1);
        assert_eq!((pauses.missing, pauses.met), (1, 0));
        let independent = SERVERS[5].count(stamps, seed..seed + 1);
        assert_eq!((independent.missing, independent.met), (0, 1));
    }
}

/// Calls every `gap` ms that take 20 ms, or by themselves a second with a chance of 5%.
fn independent(gap: u64, stamp: impl Fn(u64) -> u64) -> String {
    let mut stream = Key::new(1).stream();
    let mut row = |call: u64| {
        format!("{},{}\n", stamp(call * gap), if stream.random_bool(0.05) { 1_000 } else { 20 })
    };
    (0..20_000).fold("start_ms,latency_ms\n".into(), |text: String, call| text + &row(call))
}

#[test]
fn a_repeat_is_met_only_where_the_file_or_the_user_vouches_for_it() {
    let (dense, scenario) = (independent(10, |start| start), one_call(HEDGE, 0.99));
    assert_eq!(verdict(&replay(&dense, &scenario)), Verdict::Met);
    let bare: String =
        dense.lines().map(|row| format!("{}\n", &row[row.find(',').unwrap() + 1..])).collect();
    let sparse = Doubt::Sparse(slackline::engine::Time::from_millis(100));
    for (text, doubt) in [
        (&bare, Doubt::Untimed),
        (&dense.replace("start_ms", "timestamp"), Doubt::Untimed),
        (&independent(1_000, |start| start), sparse.clone()),
        (&independent(10, |start| start / 1_000 * 1_000), sparse),
    ] {
        let result = replay(text, &scenario);
        assert_eq!((verdict(&result), reason(&result)), (Verdict::Undecided, Some(&doubt)));
        let stated = format!("activities.a.persistence = 0\n{scenario}");
        assert_eq!(verdict(&replay(text, &stated)), Verdict::Met);
        assert_eq!(verdict(&replay(text, &one_call("", 0.9))), Verdict::Met);
    }
    let retried = replay(&bare, &one_call("timeout = '100ms', retry = 1", 0.99));
    assert_eq!(reason(&retried), Some(&Doubt::Untimed));
    let apart = replay(&dense, &format!("data.m.sampling = 'independent'\n{scenario}"));
    assert_eq!(reason(&apart), Some(&Doubt::Untimed));
}

#[test]
fn a_repeat_stays_with_its_caller() {
    for heading in ["start_ms,client", "timestamp,User ID"] {
        let text = calls(&format!("{heading},latency_ms"), 10, |start, _| {
            let caller = start / 10 * 7 % 100;
            format!("{start},c{caller},{}", if caller < 10 { 900 } else { 20 + start % 7 })
        });
        let result = replay(&text, &one_call(HEDGE, 0.95));
        agrees(result.of("on_time_rate"), 0.9);
        assert_eq!(verdict(&result), Verdict::Missed);
    }
    // Callers who are all alike hide no pause.
    let text = calls("start_ms,client,latency_ms", 10, |start, took| {
        format!("{start},c{},{took}", start / 10 % 997)
    });
    agrees(replay(&text, &one_call(HEDGE, 0.95)).of("on_time_rate"), 0.928);
}

#[test]
fn a_closed_loop_is_judged_for_arrivals_that_do_not_wait() {
    for (threads, at_end) in [(1, false), (1, true), (8, false), (8, true)] {
        let mut rows = Vec::new();
        for thread in 0..threads {
            let mut start = 1_000 + 2 * thread;
            while start < 400_000 {
                let took = paused(start) + (start + thread) % 3;
                let stamp = 1_700_000_000_000 + start + if at_end { took } else { 0 };
                rows.push((start + took, format!("{stamp},{took},get,t{thread},true\n")));
                start += took;
            }
        }
        rows.sort();
        let rows: String = rows.into_iter().map(|(_, row)| row).collect();
        let text = format!("timeStamp,elapsed,label,threadName,success\n{rows}");
        // One record in 430 is late. A tenth of the time is a pause, which no hedge escapes.
        let advice = advice(&text, "--deadline 300ms --target 99%");
        mentions(advice["replayed"].as_str().unwrap(), &["closed loop"]);
        is_near(&advice["on_time_today"], 0.9, 0.006);
        is_near(&advice["on_time_rate"], 0.9, 0.008);
        assert_eq!(advice["judgement"]["verdict"], "undecided");
        mentions(advice["judgement"]["reason"].as_str().unwrap(), &["closed loop", "99.7"]);
    }
}

#[test]
fn a_closed_loop_shows_under_a_coarse_clock_and_with_time_to_think() {
    let mut ends = Vec::new();
    for thread in 0..10 {
        let mut start = 1_300 + 7 * thread;
        while start < 400_000 {
            let took = paused(start + 300);
            ends.push((start + took, took));
            start += took + 40 + (start + thread) % 11;
        }
    }
    ends.sort_unstable();
    let open: Vec<_> = (0..400_000)
        .step_by(7)
        .map(|start| (start + paused(start + 300), paused(start + 300)))
        .collect();
    let file = |header: &str, ends: &[(u64, u64)], row: fn(u64, u64) -> String| {
        let mut ends = ends.to_vec();
        ends.sort_unstable();
        ends.iter().fold(format!("{header}\n"), |text, &(end, took)| text + &row(end, took))
    };
    let k6 =
        |end: u64, took: u64| format!("http_req_duration,{},{took}\n", 1_700_000_000 + end / 1_000);
    let plain = |end: u64, took: u64| format!("{},{took}\n", end - took);
    const K6: &str = "metric_name,timestamp,metric_value";
    for text in [file(K6, &ends, k6), file("start_ms,latency_ms", &ends, plain)] {
        let advice = advice(&text, "--deadline 300ms --target 99%");
        is_near(&advice["on_time_today"], 0.9, 0.015);
        assert_eq!(advice["judgement"]["verdict"], "undecided");
    }
    is_near(
        &advice(&file(K6, &open, k6), "--deadline 300ms --target 90%")["on_time_today"],
        0.928,
        0.001,
    );
}

#[test]
fn a_repeat_asks_for_the_same_thing() {
    for (heading, service) in
        [("label", "m/all"), ("path", "m"), ("method", "m"), ("tenant_id", "m")]
    {
        let text =
            calls(&format!("start_ms,{heading},latency_ms"), 10, |start, _| match start % 200 {
                0 => format!("{start},report,620"),
                _ => format!("{start},cart,20"),
            });
        let scenario = one_call(HEDGE, 0.99).replace("'m'", &format!("'{service}'"));
        agrees(replay(&text, &scenario).of("on_time_rate"), 0.95);
    }
}

#[test]
fn a_call_after_an_error_is_not_credited_with_a_later_record() {
    let outages = |gap, length| {
        calls("start_ms,latency_ms,status", gap, |start, _| match start % 3_001 < length {
            true => format!("{start},2,503"),
            false => format!("{start},20,200"),
        })
    };
    let scenario = one_call("invoke.hedge = { count = 3, delay = '260ms' }", 0.995);
    // Four calls take 8 ms, and so outlast only the end of an outage of 40.
    let dense = replay(&outages(10, 40), &scenario);
    assert!((dense.of("miss_rate").value - 34.0 / 3_001.0).abs() < 0.002);
    let sparse = replay(&outages(125, 40), &scenario);
    assert!(matches!(reason(&sparse), Some(Doubt::Sparse(_))));
}

#[test]
fn open_arrivals_are_not_taken_for_a_closed_loop() {
    let (mut stream, mut start, mut rows) = (Key::new(2).stream(), 0.0, Vec::new());
    for _ in 0..200_000 {
        start -= 2.0 * stream.random::<f64>().ln();
        let took = if stream.random_bool(0.02) { stream.random_range(300..1_500) } else { 20 };
        rows.push((start as u64 + took, 1_700_000_000_000 + start as u64, took));
    }
    // Rows are written as calls end.
    rows.sort_unstable();
    let late = rows.iter().filter(|row| row.2 > 300).count() as f64 / rows.len() as f64;
    for shift in [0, 1] {
        let row =
            |&(_, start, took): &(u64, u64, u64)| format!("{},{took},get\n", start + shift * took);
        let text = format!("timeStamp,elapsed,label\n{}", rows.iter().map(row).collect::<String>());
        is_near(&advice(&text, "--deadline 300ms --target 90%")["on_time_today"], 1.0 - late, 1e-9);
    }
}

#[test]
fn only_errors_that_a_client_repeats_are_cured() {
    let text = |heading: &str, good: &str, bad: &str| {
        calls(&format!("start_ms,latency_ms,{heading}"), 10, |start, _| {
            format!("{start},20,{}", if start % 200 == 0 { bad } else { good })
        })
    };
    for (heading, good, bad, is_cured) in [
        ("status", "200", "503", true),
        ("status", "200", "404", false),
        ("status", "200", "429", false),
        ("grpc_status", "0", "14", true),
        ("grpc_status", "OK", "NOT_FOUND", false),
        ("exception", "", "ReadTimeout", true),
        ("success,code", "true,200", "false,200", false),
        ("success", "true", "false", false),
    ] {
        for policy in [HEDGE, "retry = 1"] {
            let result = replay(&text(heading, good, bad), &one_call(policy, 0.99));
            if is_cured {
                assert_eq!(result.of("on_time_rate").value, 1.0, "{bad}");
                agrees(result.of("calls_mean"), 1.05);
            } else {
                agrees(result.of("on_time_rate"), 0.95);
                assert_eq!(result.of("calls_mean").value, 1.0, "{bad}");
            }
        }
    }
    // The next call follows an error at once, and so meets the same outage of 100 ms.
    let outages = calls("start_ms,latency_ms,status", 5, |start, _| {
        format!("{start},5,{}", if start % 1_000 < 100 { 503 } else { 200 })
    });
    agrees(
        replay(&outages, &one_call("invoke.hedge.delay = '200ms'", 0.99)).of("on_time_rate"),
        0.905,
    );
}

#[test]
fn a_few_refusals_leave_room_for_a_hedge() {
    let mut stream = Key::new(4).stream();
    let mut row = |_| match stream.random_range(0..1_000) {
        0..3 => "5,429\n",
        3..53 => "900,200\n",
        _ => "20,200\n",
    };
    let text = (0..40_000).fold("latency_ms,status\n".to_owned(), |text, call| text + row(call));
    // Five calls at once would meet 1.5% refusals.
    let advice = advice(&text, "--deadline 300ms --target 99% --persistence 0");
    assert_eq!(advice["judgement"]["verdict"], "met", "{advice}");
    assert!(advice["on_time_rate"].as_f64().unwrap() < 0.9975);
}

#[test]
fn halves_that_differ_give_one_answer() {
    let sandbox = Sandbox::new();
    for (bad, persistence) in [(0..2_000, "50%"), (2_000..4_000, "0")] {
        let row = |call| if bad.contains(&call) && call % 5 == 0 { "900\n" } else { "20\n" };
        sandbox.write("f.csv", format!("latency_ms\n{}", (0..4_000).map(row).collect::<String>()));
        let (status, out, _) = sandbox.status(&format!(
            "hedge f.csv --deadline 300ms --target 99% --persistence {persistence} --export grpc --require --no-charts --out o"
        ));
        mentions(&out, &["a drift beyond chance", "none reaches", "missed: ", "No configuration"]);
        assert!(status == 1 && !sandbox.path("o/grpc.json").exists());
    }
    let late_in = |bad: std::ops::Range<u32>, every: u32| {
        let row = |call| if bad.contains(&call) && call % every == 0 { "900\n" } else { "20\n" };
        format!("latency_ms\n{}", (0..20_000).map(row).collect::<String>())
    };
    // Both halves meet 95%, though the first uses most of the budget.
    let both = advice(&late_in(0..10_000, 25), "--deadline 300ms --target 95%");
    assert_eq!(
        (&both["calls_per_request"], &both["judgement"]["verdict"]),
        (&1.0.into(), &"met".into())
    );
    // The whole file does, but its later half does not.
    let result = replay(&late_in(10_000..20_000, 16), &one_call("", 0.95));
    assert_eq!(reason(&result), Some(&Doubt::Drifts { later_is_worse: true }));
}

#[test]
fn a_few_bursts_decide_less_than_as_many_lone_misses() {
    let file = |is_late: fn(u64) -> bool| {
        calls("start_ms,latency_ms", 10, |start, _| {
            format!("{start},{}", if is_late(start) { 900 } else { 20 })
        })
    };
    let lone = replay(&file(|start| start % 2_000 == 0), &one_call("", 0.99));
    assert_eq!(verdict(&lone), Verdict::Met);
    let bursts = replay(&file(|start| start % 200_000 < 1_000), &one_call("", 0.99));
    assert_eq!((verdict(&bursts), reason(&bursts)), (Verdict::Undecided, Some(&Doubt::Bursts)));
}

#[test]
fn a_histogram_is_judged_at_both_edges() {
    let text = "t_seconds_bucket{le=\"0.25\"} 96000\nt_seconds_bucket{le=\"0.5\"} 100000\nt_seconds_bucket{le=\"+Inf\"} 100000\n";
    let inside = advice(text, "--deadline 300ms --target 99.9%");
    assert_eq!(
        (&inside["calls_per_request"], &inside["judgement"]["verdict"]),
        (&1.0.into(), &"undecided".into())
    );
    mentions(inside["judgement"]["reason"].as_str().unwrap(), &["bucket", "and 100.00%"]);
    let at =
        |deadline: &str| verdict(&replay(text, &one_call("", 0.999).replace("300ms", deadline)));
    assert_eq!(
        ["250ms", "251ms", "500ms"].map(at),
        [Verdict::Missed, Verdict::Undecided, Verdict::Met]
    );
}
