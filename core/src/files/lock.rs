//! Waiting for a trace's lock.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::recognise::remove_unless_users;
use crate::base::{FileError, FileResult, OnFile};
use crate::sys::{self, HeldFile, LockMode};

/// A holder that is stopped, or on a dead host, must not hang the other programs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// Also says whether the lock is real: some network filesystems have none.
pub fn lock_file(options: &OpenOptions, path: &Path) -> FileResult<(HeldFile, bool)> {
    let started = Instant::now();
    // While the file grows, the lock is changing hands.
    let (mut len, mut last_growth) = (0, started);
    while last_growth.elapsed() < LOCK_TIMEOUT {
        let file = HeldFile::open(options, path).on("open", path)?;
        let len_now = || file.metadata().map_or(0, |file| file.len());
        match file.try_lock(LockMode::Exclusive) {
            // A holder that replaces the trace unlinks the file that others are waiting for.
            Ok(true) if file.is_at(path) => return Ok((file, true)),
            Ok(_) if std::mem::replace(&mut len, len_now()) != len => last_growth = Instant::now(),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok((file, false)),
            Err(error) => {
                if len_now() == 0 {
                    remove_unless_users(path);
                }
                return Err(error).on("lock", path);
            }
        }
        drop(file);
        sys::admit_unhandled_signals();
        // With a fixed pause, a thousand waiters would leave the holder no core.
        let pause = (started.elapsed() / 2).clamp(Duration::from_micros(50), Duration::from_secs(1));
        thread::sleep(pause.mul_f64((sys::random() % 1000) as f64 / 1000.0));
    }
    Err(FileError::refused("lock", path, format!("another process has held it for {LOCK_TIMEOUT:?}")))
}
