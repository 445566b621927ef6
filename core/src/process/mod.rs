//! One tracer in one process.
//!
//! Locks are taken in this order: stray stops; the batch, the burst, the list of streams or one stream; the
//! definitions; the list of held files. The registry is held only briefly, and a fork takes it and then the held files.

mod batch;
mod joining;
mod new_phases;
mod recorder;
pub mod registry;
mod streams;
mod tasks;
mod writer;

pub use batch::PastCall;
pub use joining::JoinPolicy;
pub use recorder::{LaneKind, Recorder};
pub use streams::{Shard, StreamLock, WordStream, enter, scratch_stream, with_stream};
