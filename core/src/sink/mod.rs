//! Where paired events go: into words, and from there into OTF text or figures; or to Callgrind.

mod budget;
mod buffer;
pub mod callgrind;
mod delays;
mod drain;
mod interface;
mod words;

pub use budget::{BudgetOwner, StreamBudget, StreamLimits};
pub use buffer::{Buffer, SIDE_LEN};
pub use drain::{Drain, EventsFile};
pub use interface::{MAX_THREAD_LANES, Record, Sink};
pub use words::EventWriter;
