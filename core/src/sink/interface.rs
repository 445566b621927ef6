//! What the pairing asks of a sink.

use crate::base::{Id, Result, Values};

/// A thread's waits are told on at most so many lanes: its own, and those that it has left with calls open.
pub const MAX_THREAD_LANES: usize = 8;

/// The records of each lane are well nested.
#[derive(Clone, Copy, Debug)]
pub enum Record {
    Enter(Id),
    Leave(Id),
    /// A call is left, because one around it stops. It is resumed in the same tick.
    Suspend(Id),
    Resume(Id),
    Sample(Id, f64),
    /// A stop that ended nothing.
    Unmatched(Option<Id>),
    /// The hooks of functions that are not recorded have taken about so many ticks.
    Hooks(u64),
}

pub trait Sink {
    /// The tick for a record that comes now. `None` if that needs [`Sink::make_room`] first.
    fn try_now(&mut self) -> Option<u64>;

    /// Takes a record at the tick that it has just given, on this lane or else on that of the last one. `None` if it has
    /// done nothing. A sink that serves the quick path neither allocates nor panics in these two.
    fn try_put(&mut self, lane: Option<Id>, tick: u64, record: Record, values: impl Values) -> Option<()>;

    /// After this, [`Sink::try_now`] and [`Sink::try_put`] succeed.
    fn make_room(&mut self) -> Result<()>;

    /// Takes a record at `tick`, or at that of the last one if that is later. It counts once it is published.
    fn put(&mut self, lane: Id, tick: u64, record: Record, values: impl Values) -> Result<()>;

    fn publish(&mut self);

    /// The current tick.
    fn now(&mut self) -> u64;

    /// The lane of the last record.
    fn lane(&self) -> Id;

    /// The lanes that have calls of the stream's thread are now these, and no longer the `orphans`.
    fn set_thread_lanes(&mut self, _lanes: Vec<Id>, _orphans: &[Id]) {}
}
