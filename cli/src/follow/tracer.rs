//! The follower's tracer and clock.

use std::time::SystemTime;

use ppamltracer_core::{Handle, Options, Result, Tracer};
use ppamltracer_fits::epoch_ns;

/// Since 1970, as in the messages.
pub fn now_ns() -> u64 {
    epoch_ns(SystemTime::now())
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
