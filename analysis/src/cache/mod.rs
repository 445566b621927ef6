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
pub use profile::{AccessSize, Function, Inlined, Line, Phase, Profile};
pub use reader::{Reader, is_profile};
