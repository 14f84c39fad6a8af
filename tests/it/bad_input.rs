//! Bad input gives one clear message with its place, and harms nothing.

use crate::support::*;

const GOOD: &str = "\
[data.t]
path = 'trace.txt'
[services.s]
time = { exponential = { mean = 1 } }
servers = 1
[workflows.w]
flow = ['s', 't/1']
arrivals = { poisson = 0.5 }
instances = 100
";

#[test]
fn each_mistake_gives_one_message_and_leaves_earlier_results() {
    let sandbox = Sandbox::new();
    sandbox.write("trace.txt", "0 1 0 0.5\n");
    sandbox.write("broken.txt", "0 1 0 0.5\n0 1 1 0.5\n0 1 2 slow\n");
    sandbox.write("s.toml", GOOD);
    sandbox.succeeds("run s.toml");
    let earlier = sandbox.files("results/s");
    let mistakes: [(&str, &str, &[&str]); 14] = [
        ("servers", "sevrers", &["s.toml:5:1", "did you mean `servers`"]),
        ("time =", "tiem =", &["s.toml:4:1", "did you mean `time`"]),
        ("[services.s]", "[service.s]", &["s.toml:3:2", "did you mean `services`"]),
        ("exponential", "exponental", &["s.toml:4:10", "did you mean `exponential`"]),
        ("mean = 1", "mean = -1", &["s.toml:4:33", "negative"]),
        ("mean = 1", "mean = '-5ms'", &["s.toml:4:33", "negative"]),
        ("mean = 1", "mean = nan", &["s.toml:4:33", "nan"]),
        ("0.5", "nan", &["s.toml:8:24", "nan"]),
        ("0.5", "'$lambda'", &["s.toml:8:24", "unknown parameter `lambda`"]),
        ("'s',", "'z',", &["s.toml:7:9", "`z`"]),
        ("t/1", "t/2", &["s.toml:7:14", "the nearest is `t/1`"]),
        ("trace.txt", "absent.txt", &["s.toml:2:8", "absent.txt: there is no such file"]),
        ("trace.txt", "broken.txt", &["broken.txt:3:", "`slow`"]),
        ("= 100", "= ", &["s.toml:9:", "not valid TOML"]),
    ];
    for (good, bad, message) in mistakes {
        sandbox.write("s.toml", GOOD.replace(good, bad));
        mentions(&sandbox.fails("run s.toml"), message);
        assert_eq!(sandbox.files("results/s"), earlier);
    }
    mentions(&sandbox.fails("run absent.toml"), &["absent.toml: there is no such file"]);
}

#[test]
fn impossible_models_are_refused_by_name() {
    let flows = [
        ("{ loop = { flow = 'a', repeat = 1 } }", &["workflow `w`", "always repeats"][..]),
        (
            "{ xor = [{ p = 0.5, flow = 'a' }, { p = 0.4, flow = 'b' }] }",
            &["workflow `w`", "sum to 0.9"],
        ),
        ("{ dag = { a = ['b'], b = ['a'] } }", &["cycle: `a` waits for `b` waits for `a`"]),
        ("'none'", &["`none`", "`servers` must be at least 1", "test.toml:1:"]),
    ];
    for (flow, message) in flows {
        let services = "services = { a.time = 1, b.time = 1, none = { time = 1, servers = 0 } }";
        mentions(&refusal(&format!("{services}\nworkflows.w.flow = {flow}")), message);
    }
}

#[test]
fn check_lists_every_problem_at_once() {
    let sandbox = Sandbox::new();
    sandbox.write("s.toml", "services = { a = { time = -1 }, b = { time = 1, cost = -2 } }\nworkflows.w = { flow = ['a', 'b'], dedline = 1 }");
    let (status, _, errors) = sandbox.status("check s.toml");
    assert_eq!((status, errors.matches("error:").count()), (2, 3), "{errors}");
}

#[test]
fn mistakes_on_the_command_line_name_their_argument() {
    let sandbox = Sandbox::new();
    sandbox.succeeds("new queue --out q.toml");
    let mistakes: [(&str, &[&str]); 8] = [
        ("run q.toml --set lamda=1", &["--set lamda=1", "did you mean `lambda`"]),
        ("run q.toml --set services.sever.servers=2", &["did you mean `server`"]),
        (
            "run q.toml --set services.server.srvers=2",
            &["--set services.server.srvers=2", "did you mean `servers`"],
        ),
        ("sweep q.toml --vary lambda=0.5,-1", &["--vary lambda=0.5,-1", "rate above 0"]),
        ("sweep q.toml --vary lambda=1:0:0.1", &["never lead"]),
        ("sweep q.toml --vary lambda=0:1:1e-9", &["more than 100000 points"]),
        ("run q.toml --policy defualt", &["did you mean `default`"]),
        ("run q.toml --out q.toml/results", &["cannot write to q.toml/results"]),
    ];
    for (arguments, message) in mistakes {
        mentions(&sandbox.fails(arguments), message);
    }
    assert!(!sandbox.path("results").exists());
}
