//! Stan's programs and files.

mod output;
mod source;

pub use output::StanOutput;
pub use source::StanSource;
