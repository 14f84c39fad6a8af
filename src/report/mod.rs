//! Results out: terminal tables, CSV files, charts, HTML and client configuration.

mod charts;
mod drawing;
mod files;
#[cfg(feature = "charts")]
mod page;
mod tables;
mod text;

pub use files::folder::{Error, Folder};
pub use files::study::Report;

pub(crate) use charts::figures::chart_of;
pub(crate) use files::claims::ClaimRow;
pub(crate) use files::export::configuration;
pub(crate) use files::folder::{VERSION, Written, write_file};
pub(crate) use files::journal::Units;
#[cfg(feature = "charts")]
pub(crate) use page::add_figures_page;
pub(crate) use tables::advice::Advice;
pub(crate) use tables::loads::load_table;
pub(crate) use tables::matches::match_table;
pub(crate) use tables::trace::{latency_table, trace_table};
pub(crate) use text::{file_name, printable};

#[doc(hidden)]
pub use files::{folder::BUILD, tidy::read_frame};
