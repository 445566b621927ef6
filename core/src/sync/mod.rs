//! Locks that a signal handler cannot strand, and a guard against re-entry.

mod biased;
mod reentry;
mod spin;

pub use biased::{Bias, Biased, Guard, Stuck};
pub use reentry::ReentryGuard;
pub use spin::Patience;

use crate::base::{Error, ErrorKind};

impl From<Stuck> for Error {
    fn from(stuck: Stuck) -> Self {
        match stuck {
            Stuck::Reentered => Self::REENTERED,
            Stuck::Suspended => Self::SUSPENDED,
            Stuck::NoFence => {
                Self::new(ErrorKind::Record, "another thread's events are out of reach without membarrier")
            }
        }
    }
}
