//! The follower's tracer and clock.

use std::time::SystemTime;

use ppamltracer_core::{Handle, Options, Result, Tracer};

/// Since 1970, as in the messages.
pub fn now_ns() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64)
}

/// A tracer that is opened when it is first needed, so that a run without Stan or R has no trace of ours.
pub struct LazyTracer {
    options: Options,
    tracer: Option<Tracer>,
}

impl LazyTracer {
    pub fn new(options: Options) -> Self {
        Self { options, tracer: None }
    }

    pub fn get(&mut self) -> Result<Handle> {
        let tracer = self.tracer.take().map_or_else(|| self.options.clone().open(), Ok)?;
        Ok(**self.tracer.insert(tracer))
    }

    pub fn close(self) {
        // The trace itself shows what could not be written.
        let _ = self.tracer.map(Tracer::close);
    }
}
