//! Options, environment variables and launchers.

mod binding;
mod job;
mod options;
mod size;
pub mod variable;

pub use binding::Binding;
pub use job::{AUTOMATIC_RUN, Job};
pub use options::{Given, Options, Settings};
pub use size::Size;
