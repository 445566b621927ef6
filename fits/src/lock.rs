//! Locking that cannot hang the host.

use std::sync::{Mutex, MutexGuard, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use ppamltracer_core::{Error, ErrorKind, Result};

const PATIENCE: Duration = Duration::from_secs(5);

/// It gives up in the end, since the holder may be a thread that a fork has left behind, or the code that a signal
/// handler has interrupted.
pub fn patiently<T>(mutex: &Mutex<T>) -> Result<MutexGuard<'_, T>> {
    let mut waiting_since = None;
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Ok(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Ok(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => thread::yield_now(),
        }
        if waiting_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return Err(Error::new(ErrorKind::Record, "another report to this fit has not finished"));
        }
    }
}
