//! Results out: terminal tables, CSV files, charts, HTML and client configuration.

mod advice;
mod bindings;
pub mod chart;
mod claims;
mod diagram;
mod export;
mod figures;
mod files;
mod folder;
mod gantt;
mod journal;
mod loads;
mod matches;
mod notes;
mod over_time;
mod page;
mod plans;
mod terminal;
mod text;
mod tidy;
mod timelines;
mod trace;
mod tradeoff;

pub use advice::Advice;
pub use claims::ClaimRow;
pub use export::configuration;
pub use figures::chart_of;
pub use files::Report;
pub use folder::{Error, Folder, Written, write_file};
pub use journal::Units;
pub use loads::load_table;
pub use matches::match_table;
pub use page::add_figures_page;
pub use text::{file_name, printable};
pub use tidy::read_frame;
pub use trace::{latency_table, trace_table};
