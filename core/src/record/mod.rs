//! Recording, from the inside out:
//!
//! - `buffer`, `text`, `calls`, `lanes` and `stream` turn calls into well-nested text, behind a `biased` lock;
//! - `tasks` puts spans and tasks on shared streams, and `finished` collects calls that are recorded after the fact;
//! - `member` is one writer's share in a trace's files, and `recorder` owns its streams;
//! - `seat` is one thread's use of a recorder, which `local` or its `slots` find from a handle;
//! - `registry` lists the open tracers, and sees to fork and exit;
//! - `callgrind` takes the place of all that while cache misses are measured.
//!
//! Locks are taken in this order: stray stops; the batch, the list of streams or one stream; the ledger; the
//! list of held files. The registry is held only briefly, and a fork takes it and then the held files.

mod biased;
mod buffer;
mod callgrind;
mod calls;
mod finished;
mod joining;
mod lanes;
pub mod local;
mod member;
mod recorder;
pub mod registry;
mod seat;
mod slots;
mod spin;
mod stream;
mod task_table;
mod tasks;
mod text;

pub use callgrind::Boundary;
pub use finished::Finished;
pub use lanes::MAX_DEPTH;
pub use seat::Seat;
pub use stream::Ticket;
pub use tasks::{SpanId, Spread};
