//! Why events could not be recorded.

/// One cause. Its number is its bit in [`LossCauses`], which traces store, so new ones go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LossCause {
    DiskFull,
    FileSizeLimit,
    /// Any other failure to create or write a file.
    Files,
    Memory,
    TooDeep,
    TooManyFunctions,
    /// A signal handler or a fork handler ran while its thread was in the tracer.
    Handler,
    /// Another thread stood still in the middle of an event.
    Suspended,
    ChildCouldNotJoin,
    /// Python had no room left to ask about a function.
    Interpreter,
}

impl LossCause {
    const ALL: [Self; 10] = [
        Self::DiskFull,
        Self::FileSizeLimit,
        Self::Files,
        Self::Memory,
        Self::TooDeep,
        Self::TooManyFunctions,
        Self::Handler,
        Self::Suspended,
        Self::ChildCouldNotJoin,
        Self::Interpreter,
    ];

    /// What happened, and what helps.
    pub fn explanation(self) -> &'static str {
        match self {
            Self::DiskFull => "the disk or the quota was full: free some space, or trace to another folder",
            Self::FileSizeLimit => "a file reached its size limit: raise `ulimit -f`, or set a size budget",
            Self::Files => "a file of the trace could not be opened or written: check `ulimit -n` and the folder",
            Self::Memory => "memory ran out",
            Self::TooDeep => "too many calls were open on one lane: look for a start that has no stop",
            Self::TooManyFunctions => "the process ran more functions than can be told apart",
            Self::Handler => "a signal handler or a fork handler interrupted the tracer",
            Self::Suspended => "a thread was suspended in the middle of an event",
            Self::ChildCouldNotJoin => "a forked child could not join the trace",
            Self::Interpreter => "Python was at its recursion limit, or out of memory, at a function's first call",
        }
    }
}

/// A set of causes. It is empty where a trace does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LossCauses(pub u32);

impl LossCauses {
    pub fn of(cause: LossCause) -> Self {
        Self(1 << cause as u32)
    }

    pub fn iter(self) -> impl Iterator<Item = LossCause> {
        LossCause::ALL.into_iter().filter(move |&cause| self.0 & Self::of(cause).0 != 0)
    }
}

/// The events that a writer could not record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Loss {
    pub events: u64,
    pub causes: LossCauses,
}

impl Loss {
    pub fn new(events: u64, cause: LossCause) -> Self {
        Self { events, causes: LossCauses::of(cause) }
    }

    /// The sum of two losses.
    pub fn and(self, other: Self) -> Self {
        Self { events: self.events.saturating_add(other.events), causes: LossCauses(self.causes.0 | other.causes.0) }
    }
}
