//! Cachegrind's and Callgrind's profiles. These types are also the JSON of `ppamltracer cache`.

mod accesses;
mod assemble;
mod costs;
mod difference;
mod header;
mod owners;
mod parse;
mod profile;
mod reader;
mod sizes;
mod sums;
mod words;

pub use costs::{Costs, Measure};
pub(crate) use owners::{is_loader, is_tracer};
pub use profile::{AccessSize, Function, Inlined, Line, Phase, Profile, warning_of_threads};
pub use reader::{Reader, is_profile};
