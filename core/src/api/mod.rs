//! What programs call. Every event passes through `event.rs`.

mod cost;
mod event;
mod hooked;
mod named;
mod names;
mod phase;
mod tracer;

pub use cost::{Rehearsal, median_ns};
pub use event::Event;
pub use hooked::{as_guest, give_up_events, note_departure};
pub use named::NamedValues;
pub use phase::{Counter, Phase, Scope, Span, Task};
pub use tracer::Tracer;
