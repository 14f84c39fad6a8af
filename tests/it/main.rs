//! Tests through the library and the command, with a module for each kind of behaviour.

mod bad_input;
mod clients;
mod command;
mod deadlines;
mod figures;
mod hand_worked;
mod latencies;
mod matching;
mod planning;
mod properties;
mod random_models;
mod real_data;
mod selection;
mod serving;
mod staggering;
mod statistics;
mod support;
mod theory;
mod traces;
