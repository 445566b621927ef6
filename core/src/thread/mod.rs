//! A thread's recorder for each tracer, and the two ways to it: a quick path with no lock, and a slow one for all else.

mod callgrind;
mod context;
mod quick;
mod recorder;
mod slots;
mod slow;
mod state;

pub use quick::{is_in_event, on_own_lane, try_define, try_record};
pub use slots::release_all as release_all_slots;
pub use slow::{close, guarded, record, record_with, with_recorder};
pub use state::{ForkPause, give_up_events, thread_ended};
