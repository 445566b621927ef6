//! Clocks and resolutions.

mod clock;
mod stream_clock;
mod timebase;

pub use clock::{Clock, Interval, Resolution};
pub use stream_clock::StreamClock;
pub use timebase::Timebase;
