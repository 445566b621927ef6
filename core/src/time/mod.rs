//! Clocks and resolutions, and the time that threads wait.

mod clock;
mod stream_clock;
mod timebase;
mod waits;

pub use clock::{Clock, Interval, Resolution};
pub use stream_clock::StreamClock;
pub use timebase::Timebase;
pub use waits::{UsageMeter, WaitClock, expect_helper_threads};
