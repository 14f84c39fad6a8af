//! What a registry says of one service.

use crate::data::dialect::{number, unit_in, words};
use crate::data::{parse_duration, parse_share};
use crate::engine::{Key, Time};
use crate::model::{Distribution, Service};
use rand::RngExt;
use serde::Serialize;
use std::collections::BTreeMap;

/// A service's profile, or a request for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Profile {
    /// What identifies it: the name of its file, or its name in a table.
    pub service: String,
    /// Its name in words.
    pub name: String,
    /// What it does, in words.
    pub description: String,
    /// The concepts that it needs. In a request, those on offer.
    pub inputs: Vec<String>,
    /// The concepts that it supplies. In a request, those that are wanted.
    pub outputs: Vec<String>,
    /// Who runs it.
    pub provider: Option<String>,
    /// The mean time of its replies, in seconds.
    pub time: Option<f64>,
    /// The standard deviation of that time.
    pub time_sd: Option<f64>,
    /// The price of a call.
    pub cost: Option<f64>,
    /// The chance that it replies.
    pub reliability: Option<f64>,
    /// Whether an instance of it is made for each use.
    pub transient: Option<bool>,
    /// Its service data: `type`, `history` and `status`.
    pub data: BTreeMap<String, String>,
}

/// The words of a key that say which property it is.
pub(super) fn property(key: &str) -> Vec<String> {
    let fillers = ["in", "mean", "percent", "per", "call"];
    let mut parts = words(key);
    parts.retain(|word| unit_in(word).is_none() && !fillers.contains(&word.as_str()));
    parts
}

pub(super) const TIMES: [&str; 3] = ["time", "responsetime", "latency"];

/// Whether the words of a [`property`], run together, name the deviation of its time.
pub(super) fn is_deviation(name: &str) -> bool {
    let rest = TIMES.iter().find_map(|time| name.strip_prefix(time)).unwrap_or(name);
    ["sd", "std", "stdev", "stddev", "standarddeviation"].contains(&rest)
}

impl Profile {
    /// The keys of a plain profile.
    pub(super) const KEYS: &str = "name, description, inputs, outputs, provider, time, time_sd, cost, reliability, transient, data_type, data_history, data_status";

    /// Sets the property that a heading, a key or an element names. Returns whether there is one.
    pub(super) fn set(&mut self, key: &str, text: &str) -> Result<bool, String> {
        let (text, parts) = (text.trim(), property(key));
        let wrong =
            |rule: &str| format!("`{key}` {rule}, but it is `{}`", crate::data::excerpt(text));
        let seconds = || match number(text) {
            Some(count) => parse_duration(&(count * unit_in(key).unwrap_or(1.0)).to_string()),
            None => parse_duration(&text.replace(',', ".")),
        };
        let list = || {
            text.split([' ', ',', ';', '|', '\n']).filter(|one| !one.is_empty()).map(String::from)
        };
        match parts.concat().as_str() {
            _ if text.is_empty() => {}
            "service" | "id" | "serviceid" => self.service = text.into(),
            "name" | "servicename" => self.name = text.into(),
            "description" | "textdescription" => self.description = text.into(),
            "input" | "inputs" => self.inputs.extend(list()),
            "output" | "outputs" => self.outputs.extend(list()),
            "provider" | "providedby" => self.provider = Some(text.into()),
            name if TIMES.contains(&name) => {
                self.time = Some(seconds().map(Time::secs).map_err(wrong)?)
            }
            name if is_deviation(name) => {
                self.time_sd = Some(seconds().map(Time::secs).map_err(wrong)?)
            }
            "cost" | "price" => {
                self.cost = Some(
                    number(text)
                        .filter(|&cost| cost >= 0.0)
                        .ok_or_else(|| wrong("must be a number from 0 up"))?,
                );
            }
            "reliability" => {
                let percent = (key.contains('%') || key.to_lowercase().contains("percent"))
                    && !text.ends_with('%');
                let share = text.replace(',', ".") + if percent { "%" } else { "" };
                self.reliability = Some(parse_share(&share).map_err(wrong)?);
            }
            "transient" | "istransient" => {
                self.transient = Some(
                    crate::data::dialect::flag(text)
                        .ok_or_else(|| wrong("must be true or false"))?,
                );
            }
            _ => match parts.last().filter(|_| key.starts_with("s_") || parts[0] == "data") {
                Some(field) if ["type", "history", "status"].contains(&field.as_str()) => {
                    self.data.insert(field.clone(), text.into());
                }
                _ => return Ok(false),
            },
        }
        Ok(true)
    }

    /// The property that this profile lacks, and that an unknown `heading` may have been meant for.
    pub(super) fn lacking(&self, heading: &str) -> Option<&'static str> {
        let properties: [(_, bool, &[&str]); 5] = [
            ("cost", self.cost.is_none(), &["cost", "price", "fee"]),
            (
                "reliability",
                self.reliability.is_none(),
                &["reliability", "availability", "uptime", "success"],
            ),
            ("time", self.time.is_none(), &["time", "latency", "duration"]),
            ("inputs", self.inputs.is_empty(), &["inputs"]),
            ("outputs", self.outputs.is_empty(), &["outputs"]),
        ];
        let words = words(heading);
        let near = |name: &&str| {
            words.iter().any(|word| strsim::normalized_damerau_levenshtein(word, name) >= 0.75)
        };
        properties
            .iter()
            .find(|(_, lacks, names)| *lacks && names.iter().any(near))
            .map(|found| found.0)
    }

    /// The service to simulate, if the profile has a time. That is exponential, or with a standard
    /// deviation log-normal.
    pub fn to_service(&self) -> Option<Service> {
        let time = match (self.time?, self.time_sd) {
            (mean @ 0.0, _) | (mean, Some(0.0)) => Distribution::Constant(Time::from_secs(mean)),
            (mean, None) => Distribution::Exponential { mean },
            (mean, Some(sd)) => {
                let variance = (sd / mean).powi(2).ln_1p();
                Distribution::LogNormal {
                    median: mean * (-variance / 2.0).exp(),
                    sigma: variance.sqrt(),
                }
            }
        };
        let (cost, failure) = (self.cost.unwrap_or(1.0), 1.0 - self.reliability.unwrap_or(1.0));
        Some(Service { cost, failure, ..Service::new(&self.service, time) })
    }

    /// A made-up profile in which speed has its price: a time t from 0.1 to 5 s, a cost of 5.5 − t
    /// times a factor from 0.5 to 1.5, and a reliability from 0.9 to 0.9999, all uniform.
    pub fn synthetic(service: String, seed: u64) -> Profile {
        let mut stream = Key::new(seed).named(&service).stream();
        let time = stream.random_range(0.1..5.0);
        Profile {
            time: Some(time),
            cost: Some((5.5 - time) * stream.random_range(0.5..1.5)),
            reliability: Some(stream.random_range(0.9..0.9999)),
            service,
            ..Profile::default()
        }
    }
}
