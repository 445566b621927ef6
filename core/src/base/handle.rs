//! The plain numbers that stand for tracers, and for what is defined in them.

/// A tracer's serial number, which is never used again. Any thread, and any forked child, may
/// use a copy; once the tracer is closed, every method gives [`ErrorKind::Closed`](crate::ErrorKind::Closed).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub(crate) u64);

/// Where a tracer's starts and stops go. It is chosen when the tracer opens, and is a part of its handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SinkKind {
    Trace,
    Callgrind,
}

impl Handle {
    /// Refers to no tracer.
    pub(crate) const NONE: Self = Self(0);
    /// Compiled into C programs by `helpers.h`, so it can never change.
    pub(crate) const DISABLED: Self = Self(0xd15a_b1ed);
    pub(crate) const PLACES: u64 = 256;

    /// A thread has a slot for each place that it has used. Open tracers have different ones, if possible. Place 0 is
    /// Callgrind's, and has no slots.
    #[inline(always)]
    pub(crate) fn place(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    pub(crate) fn sink(self) -> SinkKind {
        if self.place() == 0 { SinkKind::Callgrind } else { SinkKind::Trace }
    }

    /// Whether tracing is off, so that calls do nothing.
    #[inline(always)]
    pub fn is_disabled(self) -> bool {
        self == Self::DISABLED
    }

    /// The handle as a number, for bindings.
    pub fn to_bits(self) -> u64 {
        self.0
    }

    /// The handle from [`Handle::to_bits`]. Any other number acts as a closed tracer.
    pub fn from_bits(bits: u64) -> Self {
        Self(bits)
    }
}

/// A phase, lane, key or counter, by its number in the trace.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);
