//! Pairs starts with stops, over ids that it does not look into, and hands well-nested records to a sink.

mod call;
mod event;
mod lanes;
mod stack;
mod stream;
mod task_table;

pub use event::{Event, SpanId};
pub use stack::CallStack;
pub use stream::{StopToken, Stream};
