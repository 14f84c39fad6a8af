//! Ways to run a scenario, and to compare its figures with theory.

use slackline::scenario::{Overrides, Scenario};
use slackline::sim::Ended;
use slackline::stats::{Estimate, Verdict};
use slackline::study::{self, Doubt, PointResult, PolicyResult, Settings};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

pub fn load_with(path: &Path, text: &str, set: &[&str]) -> Scenario {
    let overrides =
        Overrides { set: set.iter().map(|&text| text.into()).collect(), ..Overrides::default() };
    Scenario::parse(text, path, &overrides).unwrap_or_else(|error| panic!("{error}"))
}

pub fn load(text: &str) -> Scenario {
    load_with(Path::new("test.toml"), text, &[])
}

pub fn bundled(name: &str, set: &[&str]) -> Scenario {
    let path = bundled_path(name);
    load_with(&path, &fs::read_to_string(&path).unwrap(), set)
}

pub fn bundled_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("scenarios/{name}.toml"))
}

pub fn compare(scenario: &Scenario) -> PointResult {
    study::compare(&scenario.points[0].experiment, Settings::default()).unwrap()
}

/// The results of the first policy.
pub fn run(text: &str) -> PolicyResult {
    compare(&load(text)).policies.remove(0)
}

/// The verdict on the first workflow that has a target.
pub fn verdict(result: &PolicyResult) -> Verdict {
    result.judgements[0].verdict
}

/// The reason for that verdict.
pub fn reason(result: &PolicyResult) -> Option<&Doubt> {
    result.judgements[0].reason.as_ref()
}

/// The message with which a scenario is refused.
pub fn refusal(text: &str) -> String {
    Scenario::parse(text, Path::new("test.toml"), &Overrides::default()).unwrap_err().to_string()
}

/// The instances of the first replication of the first policy, in order of workflow and arrival.
pub fn instances(text: &str) -> Vec<Ended> {
    let (scenario, mut all) = (load(text), Vec::new());
    let (experiment, result) = (&scenario.points[0].experiment, compare(&scenario));
    let keep = |replication, ended: &Ended| all.extend((replication == 0).then_some(*ended));
    study::instances(experiment, &result.policies[0], keep).unwrap();
    all.sort_by_key(|ended| (ended.workflow, ended.number));
    all
}

pub fn ends(text: &str) -> Vec<f64> {
    instances(text).iter().map(|ended| ended.end.secs()).collect()
}

pub trait Figures {
    fn figure(&self, scope: &str, metric: &str) -> Estimate;

    /// A figure of the workflow `w`.
    #[track_caller]
    fn of(&self, metric: &str) -> Estimate {
        self.figure("workflow:w", metric)
    }
}

impl Figures for PolicyResult {
    #[track_caller]
    fn figure(&self, scope: &str, metric: &str) -> Estimate {
        self.get(scope, metric).unwrap_or_else(|| panic!("no {metric} of {scope}"))
    }
}

/// The estimate is within 2.2 half-intervals, about five standard errors, of the truth, and that
/// bound is within a tenth of it, so that a vague estimate cannot pass.
#[track_caller]
pub fn agrees(estimate: Estimate, truth: f64) {
    let bound = 2.2 * estimate.margin().expect("it has an interval");
    assert!((estimate.value - truth).abs() <= bound + 1e-9 * truth, "{estimate:?} against {truth}");
    assert!(bound <= 0.1 * truth, "{estimate:?} is too vague to show {truth}");
}

/// An empty folder in which to run the command.
pub struct Sandbox(TempDir);

impl Sandbox {
    pub fn new() -> Sandbox {
        Sandbox(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Each file of a folder with its bytes.
    pub fn files(&self, folder: &str) -> std::collections::BTreeMap<String, Vec<u8>> {
        let entries = fs::read_dir(self.path(folder)).unwrap().map(Result::unwrap);
        entries
            .map(|entry| {
                (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap())
            })
            .collect()
    }

    /// Runs the command with these arguments, and returns its status, output and errors.
    pub fn status(&self, arguments: &str) -> (i32, String, String) {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_slackline"));
        let output =
            command.current_dir(self.0.path()).args(arguments.split(' ')).output().unwrap();
        let [out, errors] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        (output.status.code().unwrap(), out, errors)
    }

    #[track_caller]
    pub fn succeeds(&self, arguments: &str) -> String {
        let (status, out, errors) = self.status(arguments);
        assert_eq!(status, 0, "{errors}");
        out
    }

    /// The one message with which the command is refused.
    #[track_caller]
    pub fn fails(&self, arguments: &str) -> String {
        let (status, _, errors) = self.status(arguments);
        assert_eq!((status, errors.matches("error:").count()), (2, 1), "{errors}");
        errors
    }
}

#[track_caller]
pub fn mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "`{part}` is not in:\n{text}");
    }
}
