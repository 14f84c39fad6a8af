//! Tests through the library and the command, with a module for each kind of behaviour.

mod bad_input;
mod clients;
mod command;
mod deadlines;
mod figures;
mod fuzz;
mod hand_worked;
mod importing;
mod latencies;
mod limits;
mod manual;
mod matching;
mod planning;
mod properties;
mod random_models;
mod real_data;
mod scaling_out;
mod selection;
mod serving;
mod staggering;
mod statistics;
mod support;
mod theory;
mod traces;
