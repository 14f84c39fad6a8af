//! The `slackline` command: arguments, progress and exit statuses.

mod args;
mod command;
mod console;
mod data;
mod export;
mod hedge;
mod import;
mod job;
mod matching;
mod merge;
mod new;
mod papers;
mod plot;
mod reproduce;
mod run;

pub use command::main;
