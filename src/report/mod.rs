//! Results out: terminal tables, CSV files and charts.

mod bindings;
pub mod chart;
mod claims;
mod figures;
mod files;
mod folder;
mod gantt;
mod loads;
mod matches;
mod notes;
mod plans;
mod terminal;
mod text;
mod tidy;
mod timelines;
mod trace;
mod tradeoff;

pub use claims::ClaimRow;
pub use figures::chart_of;
pub use files::Report;
pub use folder::{Error, Folder, Written, write_file};
pub use loads::load_table;
pub use matches::match_table;
pub use text::{file_name, printable};
pub use tidy::read_frame;
pub use trace::trace_table;
