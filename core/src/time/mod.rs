//! Clocks and resolutions, the time that threads wait, and the moments at which the peak memory rises.

mod clock;
mod peaks;
mod stream_clock;
mod timebase;
mod waits;

pub use clock::{Clock, Interval, Resolution};
pub use peaks::{LEAST_PERIOD_NS, PeakMeter, PeakWatch};
pub use stream_clock::StreamClock;
pub use timebase::Timebase;
pub use waits::{UsageMeter, WaitClock, expect_helper_threads};
