//! What a program asks to have recorded.

use crate::base::Id;
use crate::time::Interval;

/// A call without a task is on the thread that starts it.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Start {
        phase: Id,
        task: Option<u64>,
    },
    Stop {
        phase: Id,
        task: Option<u64>,
    },
    /// Starts a span.
    Begin {
        phase: Id,
        lane: Option<&'a [u8]>,
    },
    End(SpanId),
    Sample {
        counter: Id,
        value: f64,
    },
    PastCall {
        phase: Id,
        lane: &'a [u8],
        interval: Interval,
    },
}

impl Event<'_> {
    /// A copy for a function that is seldom called. The original can then stay in registers.
    #[inline(always)]
    pub fn rebuilt(self) -> Self {
        match self {
            Self::Start { phase, task } => Self::Start { phase, task },
            Self::Stop { phase, task } => Self::Stop { phase, task },
            Self::Begin { phase, lane } => Self::Begin { phase, lane },
            Self::End(span) => Self::End(span),
            Self::Sample { counter, value } => Self::Sample { counter, value },
            Self::PastCall { phase, lane, interval } => Self::PastCall { phase, lane, interval },
        }
    }
}

/// A span's generation (32 bits), lane (24) and stream (8). Events other than [`Event::Begin`] give the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct SpanId(pub u64);

impl SpanId {
    #[inline(always)]
    pub fn new(generation: u32, lane: usize, stream: u8) -> Self {
        Self(u64::from(generation) << 32 | (lane as u64) << 8 | u64::from(stream))
    }

    #[inline(always)]
    pub fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline(always)]
    pub fn lane(self) -> usize {
        (self.0 as u32 >> 8) as usize
    }

    #[inline(always)]
    pub fn stream(self) -> u8 {
        self.0 as u8
    }
}
