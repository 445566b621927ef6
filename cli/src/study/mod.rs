//! Several variants' runs, and what they show. `compare` and `bench` gather the runs, and `render::study` shows the result.

mod advice;
mod outcome;
mod runs;

pub use outcome::{Measure, Outcome, Program, Rival, Study};
pub use runs::{Observed, Runs};
