//! Several variants' runs, and what they show. `compare` and `bench` gather the runs, and `render::study` shows the result.

mod advice;
mod lead;
mod lines;
mod measure;
mod outcome;
mod runs;

pub use lead::{Contest, Lead};
pub use lines::LineChange;
pub use measure::Measure;
pub use outcome::{Outcome, Program, Rival, Study};
pub use runs::{Observed, Runs};
