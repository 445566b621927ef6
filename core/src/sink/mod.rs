//! Where paired events go: into OTF text, and under a budget from there into figures; or to Callgrind.

mod budget;
mod buffer;
pub mod callgrind;
mod delays;
mod interface;
mod text;

pub use budget::{Budget, BudgetOwner};
pub use buffer::{Buffer, EventsFile, MAX_VALUES_LEN, SIDE_LEN};
pub use interface::{MAX_THREAD_LANES, Moment, Record, Sink};
pub use text::{EventWriter, id_of, number_of, put_values};
