//! How far reading has come.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// The bytes of a trace's events files that the current pass has read. Clones share the count.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    done: Arc<AtomicU64>,
    total: u64,
}

impl Progress {
    pub(crate) fn new(total: u64) -> Self {
        Self { done: Arc::default(), total }
    }

    /// The bytes read so far.
    pub fn done(&self) -> u64 {
        self.done.load(Ordering::Relaxed).min(self.total)
    }

    /// The bytes of a whole pass.
    pub fn total(&self) -> u64 {
        self.total
    }

    pub(crate) fn restart(&self) {
        self.done.store(0, Ordering::Relaxed);
    }

    pub(crate) fn count<R: Read>(&self, source: R) -> impl Read + use<R> {
        Counted(source, self.done.clone())
    }
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        self.1.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
