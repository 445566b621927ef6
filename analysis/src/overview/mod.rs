//! A trace of any size, reduced to what a page can draw.

mod block;
mod build;
mod charts;
mod explorer;
mod lanes;
mod pages;
mod part;
mod plan;
mod slowest;
mod timeline;

pub use build::Overview;
pub use explorer::Explorer;
