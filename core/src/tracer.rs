//! An open trace, and the things defined in it.

use std::ops::Deref;
use std::panic::Location;
use std::path::PathBuf;

use crate::error::{Error, ErrorKind, Result};
use crate::options::{Joining, Options, Settings};
use crate::phase::Phase;
use crate::record::{Seat, local, registry};
use crate::store::definitions::{Kind, MAX_NAME_LEN};
use crate::store::encode::{Mark, Tag};
use crate::value::{Counter, Key};

/// An open trace. Dropping it closes it, and so does the end of the process, but only
/// [`Tracer::close`] says whether every event was written.
///
/// Its methods are those of [`Handle`].
#[derive(Debug)]
pub struct Tracer(Handle);

impl Tracer {
    /// Opens the trace at `base`. See [`Options`] for the other settings.
    pub fn open(base: impl Into<PathBuf>) -> Result<Self> {
        Options::new().base(base).open()
    }

    /// Opens the trace at `PPAMLTRACER_TRACE_BASE`.
    pub fn from_env() -> Result<Self> {
        Options::new().open()
    }

    pub(crate) fn start(settings: Settings, joining: Joining) -> Result<Self> {
        let is_for_thread = settings.main_task.is_none();
        let tracer = Self(local::guarded(|| registry::open(settings, joining))?);
        // The first stream, whose lane is `main`, goes to the thread that opened the tracer.
        if is_for_thread {
            local::with_seat(tracer.0, |seat| seat.take_stream())?;
        }
        Ok(tracer)
    }

    pub(crate) fn disabled() -> Self {
        Self(Handle::DISABLED)
    }

    /// Ends the open calls as unfinished and completes the files. Fails if any event was lost.
    pub fn close(self) -> Result<()> {
        self.into_handle().close()
    }

    /// Leaves the tracer open until [`Handle::close`] or the end of the process.
    pub fn into_handle(self) -> Handle {
        std::mem::ManuallyDrop::new(self).0
    }
}

impl Deref for Tracer {
    type Target = Handle;

    fn deref(&self) -> &Handle {
        &self.0
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.0.close();
    }
}

/// A tracer's serial number, which is never used again. Any thread, and any forked child, may
/// use a copy; once the tracer is closed, every method gives [`ErrorKind::Closed`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub(crate) u64);

impl Handle {
    /// Refers to no tracer.
    pub(crate) const NONE: Self = Self(0);
    /// Compiled into C programs by `helpers.h`, so it can never change.
    const DISABLED: Self = Self(0xd15a_b1ed);

    /// Whether tracing is off, so that calls do nothing.
    #[inline(always)]
    pub fn is_disabled(self) -> bool {
        self == Self::DISABLED
    }

    /// The trace's base, as an absolute path. `None` if the tracer is closed or disabled.
    pub fn base(self) -> Option<PathBuf> {
        local::guarded(|| registry::trace_of(self)).ok().map(|(base, _)| base)
    }

    /// What tells this trace from a later one at the same base. `None` as for [`Handle::base`].
    pub fn trace_id(self) -> Option<u64> {
        local::guarded(|| registry::trace_of(self)).ok().map(|(_, id)| id)
    }

    /// The phase of this name, located at the caller. A name is one phase in all threads and
    /// processes, and keeps its first location.
    #[track_caller]
    pub fn phase(self, name: impl AsRef<[u8]>) -> Result<Phase> {
        let caller = Location::caller();
        self.phase_at(name, Some((caller.file().as_bytes(), caller.line())))
    }

    /// The phase of this name, located at a file and line of the caller's choice.
    pub fn phase_at(self, name: impl AsRef<[u8]>, location: Option<(&[u8], u32)>) -> Result<Phase> {
        location.map_or(Ok(()), |(file, _)| check_name(Kind::File, file))?;
        Ok(Phase { tracer: self, tag: self.define(Kind::Phase, name.as_ref(), location)? })
    }

    /// The key of this name, for values on calls.
    pub fn key(self, name: impl AsRef<[u8]>) -> Result<Key> {
        if let Some(mark) = Mark::ALL.iter().find(|mark| mark.name().as_bytes() == name.as_ref()) {
            return Err(Error::new(ErrorKind::Argument, format!("the key {:?} is reserved", mark.name())));
        }
        Ok(Key { tracer: self, tag: self.define(Kind::Key, name.as_ref(), None)? })
    }

    /// The counter of this name.
    pub fn counter(self, name: impl AsRef<[u8]>) -> Result<Counter> {
        Ok(Counter { tracer: self, tag: self.define(Kind::Counter, name.as_ref(), None)? })
    }

    fn define(self, kind: Kind, name: &[u8], location: Option<(&[u8], u32)>) -> Result<Tag> {
        check_name(kind, name)?;
        if self.is_disabled() {
            return Ok(Tag::new(0));
        }
        let is_known = |seat: &Seat| seat.known_key(name).filter(|_| kind == Kind::Key && !seat.recorder().is_closed());
        local::quickly_with_seat(self, is_known)
            .map_or_else(|| local::with_seat(self, |seat| seat.define(kind, name, location)), Ok)
    }

    /// Puts the calls that this thread starts from now on in a lane of this name.
    pub fn name_lane(self, name: impl AsRef<[u8]>) -> Result<()> {
        check_name(Kind::Lane, name.as_ref())?;
        self.unless_disabled(|| local::with_seat(self, |seat| seat.name_lane(name.as_ref())))
    }

    /// Puts the calls that a task starts from now on in a lane of this name. The task keeps the
    /// lane until [`Handle::release_task`].
    pub fn name_task(self, task: u64, name: impl AsRef<[u8]>) -> Result<()> {
        check_name(Kind::Lane, name.as_ref())?;
        self.unless_disabled(|| local::with_seat(self, |seat| seat.recorder().name_task(task, Some(name.as_ref()))))
    }

    /// Frees a named task's lane. Tasks without a name need no release.
    pub fn release_task(self, task: u64) -> Result<()> {
        self.unless_disabled(|| local::with_seat(self, |seat| seat.recorder().name_task(task, None)))
    }

    /// Moves buffered events to the events files, where other OTF tools can see them. Surviving
    /// a crash does not depend on it.
    pub fn flush(self) -> Result<()> {
        self.unless_disabled(|| local::with_seat(self, |seat| seat.recorder().flush()))
    }

    /// As [`Tracer::close`]. Other threads may still be recording: each of their calls either is
    /// in the trace or fails.
    pub fn close(self) -> Result<()> {
        self.unless_disabled(|| local::close(self))
    }

    #[inline(always)]
    pub(crate) fn unless_disabled(self, act: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_disabled() { Ok(()) } else { act() }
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

pub(crate) fn check_name(kind: Kind, name: &[u8]) -> Result<()> {
    if name.len() <= MAX_NAME_LEN {
        return Ok(());
    }
    let message = move || format!("a {}'s name has at most {MAX_NAME_LEN} bytes, not {}", kind.noun(), name.len());
    Err(crate::sys::uninterrupted(move || Error::new(ErrorKind::Argument, message())))
}

macro_rules! as_two_words {
    ($($name:ident),*) => {$(
        impl $name {
            /// The value as two numbers, for bindings.
            #[inline(always)]
            pub fn to_bits(self) -> [u64; 2] {
                [self.tracer.0, self.tag.0]
            }

            /// The value from `to_bits`. Other numbers give errors or a wrong trace, but are memory-safe.
            #[inline(always)]
            pub fn from_bits([tracer, tag]: [u64; 2]) -> Self {
                Self { tracer: Handle(tracer), tag: Tag(tag) }
            }
        }
    )*};
}

as_two_words!(Phase, Key, Counter);
