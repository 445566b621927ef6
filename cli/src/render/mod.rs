//! Results as text for a terminal, and as pages. Colours are ANSI codes, which the caller may strip.

pub(crate) mod annotation;
mod answer;
pub(crate) mod cache;
mod fits;
pub(crate) mod live;
pub(crate) mod memory;
mod model;
pub(crate) mod page;
mod report;
pub(crate) mod report_data;
mod samplers;
pub(crate) mod sheet;
pub(crate) mod source;
pub(crate) mod study;
mod summary;
mod table;

pub use report::report;
pub(crate) use report::report_page;
pub(crate) use summary::summary_in;
pub use summary::{answer, summary};
pub(crate) use table::Layout;
