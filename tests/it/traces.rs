//! Reading and replaying traces.

use crate::support::*;
use flate2::{Compression, write::GzEncoder};
use slackline::internals::{Requests, Synth, Timeout, Trace, TraceSummary};
use slackline::stats::Verdict;
use slackline::study::{Cover, PolicyResult};
use std::io::Write;
use std::path::Path;

const RECORDS: &str = "0 7 0 0.25\n0 9 0 1.5\n1 7 0 20\n1 9 0 0\n0 7 1 0.125\n1 9 1 3\n";

fn summary(path: &Path) -> String {
    format!("{:?}", TraceSummary::new(&Trace::read(path, None).unwrap(), Timeout::WSDREAM))
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn replay(trace: &str, data: &str, rest: &str) -> PolicyResult {
    let sandbox = Sandbox::new();
    sandbox.write("trace.txt", trace);
    let text = format!("data.t = {{ path = 'trace.txt' {data} }}\n{rest}");
    compare(&load_with(&sandbox.path("test.toml"), &text, &[])).policies.remove(0)
}

#[test]
fn zeros_are_not_measurements_and_time_outs_are() {
    let trace = Trace::read(&Sandbox::new().write("t.txt", RECORDS), None).unwrap();
    let summary = TraceSummary::new(&trace, Timeout::WSDREAM);
    assert_eq!((summary.records, summary.unmeasured, summary.timeouts), (5, 1, 1));
    assert_eq!(
        (summary.services[0].mean, summary.services[0].quantiles),
        (20.375 / 3.0, [Some(0.25), None, None])
    );
}

#[test]
fn the_labels_of_a_matrix_are_no_times() {
    let (sandbox, rows) = (Sandbox::new(), ["0.5,1.5,0.25", "0.75,2.5,0.125", "0.25,3.5,-1"]);
    let labelled: String = (0..).zip(rows).map(|(user, row)| format!("{user},{row}\n")).collect();
    let clean = summary(&sandbox.write("clean.txt", rows.join("\n")));
    for text in [
        format!("user,a,b,c\n{labelled}"),
        format!(",0,1,2\n{labelled}"),
        format!("0,1,2\n{}", rows.join("\n")),
    ] {
        assert_eq!(summary(&sandbox.write("saved.csv", &text)), clean, "{text}");
    }
}

#[test]
fn a_trace_reads_the_same_however_it_was_saved() {
    let sandbox = Sandbox::new();
    let clean = summary(&sandbox.write("clean.txt", RECORDS));
    let reordered: String = RECORDS
        .lines()
        .map(|line| line.split(' ').rev().collect::<Vec<_>>().join(",") + "\n")
        .collect();
    let texts = [
        RECORDS.replace('\n', "\r\n"),
        RECORDS.replace('\n', "\r"),
        RECORDS.trim_end().into(),
        RECORDS.replace(' ', "\t"),
        RECORDS.replace(' ', "   ").replace('\n', " \n\n"),
        RECORDS.replace('.', ","),
        format!("\u{feff}{}", RECORDS.replace(' ', ",")),
        format!(
            "Export of 2024\n;;;\nUser ID;Service ID;Time Slice ID;Response Time (s)\n{}",
            RECORDS.replace(' ', ";").replace('.', ",")
        ),
        format!("seconds,slice,service,user\n{reordered}"),
        format!("value,time,service,user\n{reordered}"),
        format!("User ID Service ID Time Slice ID Response Time (sec)\n{RECORDS}"),
        RECORDS.replace(' ', ".0,"),
    ];
    for text in texts {
        assert_eq!(summary(&sandbox.write("saved.txt", &text)), clean, "{text:?}");
    }
    let utf16: Vec<u8> =
        format!("\u{feff}{RECORDS}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(summary(&sandbox.write("utf16.txt", utf16)), clean);
    assert_eq!(
        summary(
            &sandbox.write("members.txt.GZ", [gzip(&RECORDS[..14]), gzip(&RECORDS[14..])].concat())
        ),
        clean
    );

    let mut zip = zip::ZipWriter::new(std::fs::File::create(sandbox.path("set.zip")).unwrap());
    for (name, text) in [
        ("set/readme.txt", "words"),
        ("set/deep/tpdata.txt", "0 1 0 9"),
        ("set/deep/rtdata.txt", RECORDS),
    ] {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
    assert_eq!(summary(&sandbox.path("set.zip")), clean);
}

#[test]
fn a_broken_trace_is_refused_at_its_line() {
    let sandbox = Sandbox::new();
    let long = RECORDS.repeat(40_000).replace('\n', "\r\n");
    for (line, cause) in [
        ("1 2 3", "`1 2 3`"),
        ("1 2 3 nan", "`nan`"),
        ("1 2 3 -0.5", "negative"),
        ("1 x 3 1", "service"),
    ] {
        let error =
            Trace::read(&sandbox.write("t.txt", format!("{long}\n{line}\n{RECORDS}")), None)
                .err()
                .unwrap();
        mentions(&error.to_string(), &["t.txt:240002:", cause]);
    }
    let whole = gzip(&long);
    let error =
        Trace::read(&sandbox.write("t.txt.gz", &whole[..whole.len() / 2]), None).err().unwrap();
    mentions(&error.to_string(), &["cannot be read"]);
}

#[test]
fn a_matrix_has_a_row_for_each_user() {
    let flow = "workflows.w = { flow = ['t/0', 't/1'], instances = 2000 }";
    let result = replay("0.5\t1.5\t\n2.5\t-1\t\n1.25\t0.75\t\n", ", missing = 'drop'", flow);
    assert_eq!((result.of("latency_mean").value, result.of("latency_max").value), (2.0, 2.0));
}

/// Two users: one finds both services fast, and the other finds both slow.
#[test]
fn joint_sampling_keeps_the_correlation_that_independent_sampling_loses() {
    let trace = "0 1 0 0.1\n0 2 0 0.1\n1 1 0 5\n1 2 0 19.95\n";
    let rest = "activities.a.services = ['t/1', 't/2']
                workflows.w = { flow = 'a', deadline = 1 }
                policies.p.invoke = 'parallel'";
    agrees(replay(trace, "", rest).of("miss_rate"), 0.5);
    let independent = replay(trace, ", sampling = 'independent'", rest);
    agrees(independent.of("miss_rate"), 0.25);
    agrees(independent.figure("service:t/2", "busy_time"), 10_000.0 * (0.1 + 20.0) / 2.0);
}

#[test]
fn a_repeated_call_draws_another_slice_of_the_same_user() {
    let result =
        replay("0 1 0 1\n0 1 1 4\n1 1 0 2\n1 1 1 3\n", "", "workflows.w.flow = ['t/1', 't/1']");
    assert_eq!((result.of("latency_mean").value, result.of("latency_max").value), (5.0, 5.0));
}

#[test]
fn a_gap_is_filled_from_the_most_similar_user() {
    // User 2 is like user 1 on service 1, and has no record of service 2.
    let trace = "0 1 0 0.1\n0 2 0 1\n1 1 0 3\n1 2 0 4\n2 1 0 2.5\n";
    agrees(replay(trace, "", "workflows.w.flow = 't/2'").of("latency_mean"), 3.0);
    agrees(replay(trace, ", missing = 'drop'", "workflows.w.flow = 't/2'").of("latency_mean"), 2.5);
}

#[test]
fn replaying_few_records_many_times_proves_little() {
    let trace = |users: u32, slices: u32| -> String {
        (0..users * slices).map(|i| format!("{} 1 {} 0.1\n", i % users, i / users)).collect()
    };
    let judge = |trace: String, data: &str, target: f64| {
        let judged = replay(
            &trace,
            data,
            &format!("workflows.w = {{ flow = 't/1', deadline = 1, target = {target} }}"),
        )
        .judgements
        .remove(0);
        (judged.verdict, judged.covers)
    };
    assert_eq!(judge(trace(10, 50), "", 0.999), (Verdict::Undecided, Cover::SameCallers(500)));
    assert_eq!(judge(trace(10, 50), "", 0.99), (Verdict::Met, Cover::SameCallers(500)));
    assert_eq!(
        judge(trace(10, 50), ", sampling = 'independent'", 0.999),
        (Verdict::Undecided, Cover::IndependentCalls(500))
    );
    assert_eq!(
        judge(trace(35, 9), ", holdout = 'users'", 0.9),
        (Verdict::Undecided, Cover::NewCallers(35))
    );
    assert_eq!(
        judge(trace(36, 9), ", holdout = 'users'", 0.9),
        (Verdict::Met, Cover::NewCallers(36))
    );
}

#[test]
fn misses_that_come_in_one_spell_leave_a_target_undecided() {
    let verdict = |slow: fn(u32) -> bool| {
        let trace: String = (0..9000)
            .map(|i| format!("{} 1 {} {}\n", i % 100, i / 100, if slow(i) { 2 } else { 1 }))
            .collect();
        replay(&trace, "", "workflows.w = { flow = 't/1', deadline = 1, target = 0.95 }").judgements
            [0]
        .verdict
    };
    assert_eq!(
        [verdict(|record| record % 30 == 0), verdict(|record| record < 300)],
        [Verdict::Met, Verdict::Undecided]
    );
}

#[test]
fn a_synthetic_trace_has_the_shape_of_the_real_set() {
    let summary = TraceSummary::new(&Synth::default().trace(), Timeout::WSDREAM);
    let timeouts = summary.timeouts as f64 / summary.records as f64;
    let shares = summary.within.into_iter().chain([timeouts, summary.present]);
    for (share, real) in shares.zip([0.106, 0.368, 0.670, 0.827, 0.101, 0.74]) {
        assert!((share - real).abs() < 0.025, "{share} against {real}");
    }
    let miss = |set: &[&str]| {
        compare(&bundled("hedging", set))
            .policy("parallel")
            .unwrap()
            .figure("workflow:trip", "miss_rate")
            .value
    };
    assert!(
        miss(&[]) > 100.0 * miss(&["data.ws.sampling=independent"]),
        "slow callers find every service slow"
    );
}

#[test]
fn the_bundled_trace_is_what_its_first_line_says() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("data synth --services 16 --out made.txt");
    let bundled = Path::new(env!("CARGO_MANIFEST_DIR")).join("datasets/synthetic-16.txt.gz");
    assert_eq!(summary(&sandbox.path("made.txt")), summary(&bundled));
    mentions(
        &sandbox.succeeds("data inspect made.txt"),
        &["synthetic", "142 users, 16 services, 64 time slices"],
    );
}

#[test]
fn arrival_times_are_numbers_or_dates_in_any_order() {
    let sandbox = Sandbox::new();
    let read = |text: &str| Requests::read(&sandbox.write("a.csv", text), &Default::default());
    let texts = [
        "11.5\n10\n70\n",
        "arrival\n11,5\n10\n\n70\n",
        "Requests\nid;Arrival (ms)\na;1500\nb;0\nc;60000\n",
        "1700000001.6\n1700000000.1\n1700000060.1\n",
        "size,TIMESTAMP\n3,2024-01-31 23:59:01.5\n4,2024-01-31T23:59:00Z\n5,2024-02-01 01:00:00+01:00\n",
        "time\n1/31/2024 11:59:01.5 PM\n1/31/2024 11:59:00 PM\n2/1/2024 12:00:00 AM\n",
        "Date;Time\n31-Jan-24;23:59:01,5\n31-Jan-24;23:59:00\n01-Feb-24;00:00:00\n",
        "f,end_timestamp,duration\na,2,0.5\nb,70,70\nc,61,1\n",
        "31.01.2024 23:59:01.5\n31.01.2024 23:59:00\n01.02.2024 00:00:00\n",
    ];
    for text in texts {
        assert_eq!(
            read(text).unwrap().list.iter().map(|one| one.arrival.secs()).collect::<Vec<_>>(),
            [0.0, 1.5, 60.0],
            "{text}"
        );
    }
    mentions(&read("1,5\n2,25\n").unwrap_err().to_string(), &["2 columns", "`column`"]);
    mentions(
        &read("time\n01/02/2024 10:00\n02/02/2024 10:00\n").unwrap_err().to_string(),
        &["a.csv:2:", "day or the month"],
    );
    mentions(&read("time\r\n1\r\n\r\nsoon\r\n").unwrap_err().to_string(), &["a.csv:4:", "`soon`"]);
}

#[test]
fn copies_of_a_few_records_and_a_few_slices_prove_nothing() {
    let judge = |slices: u32, is_measured: fn(u32, u32) -> bool, policy: &str| {
        let mut trace = String::new();
        for (user, slice) in (0..400 * slices).map(|record| (record % 400, record / 400)) {
            trace += &format!("{user} 0 {slice} 2\n");
            if is_measured(user, slice) {
                trace += &format!("{user} 1 {slice} 0.1\n");
            }
        }
        let scenario = format!(
            "activities.a.services = ['t/1', 't/0']\npolicies.p.invoke = '{policy}'
             workflows.w = {{ flow = 'a', deadline = 1, target = 0.99 }}"
        );
        let judgement = replay(&trace, "", &scenario).judgements.remove(0);
        (judgement.verdict, judgement.covers)
    };
    assert_eq!(judge(8, |_, _| true, "staggered"), (Verdict::Met, Cover::SameCallers(1_600)));
    assert_eq!(
        judge(8, |user, _| user == 0, "staggered"),
        (Verdict::Undecided, Cover::SameCallers(4))
    );
    assert_eq!(judge(8, |_, slice| slice < 4, "staggered").0, Verdict::Undecided);
    assert_eq!(judge(4, |_, _| true, "staggered").0, Verdict::Undecided);
    assert_eq!(judge(1, |_, _| true, "first"), (Verdict::Met, Cover::OneMoment(400)));
}
