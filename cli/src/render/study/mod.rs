//! A study as a terminal's tables, as Markdown, as a page and as JSON.

mod changes;
mod document;
mod forms;
mod growth;
mod json;
mod lead;
mod lines;

pub use forms::{html, markdown, text};
pub use json::json;
