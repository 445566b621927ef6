//! An open trace, and the things defined in it.

use std::ops::Deref;
use std::panic::Location;
use std::path::PathBuf;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode::{MarkerKey, OWN_TIME_KEY};
use ppamltracer_format::journal::CallCost;

use super::cost::measure_native_cost;
use super::names::check_name;
use super::phase::{Counter, Phase};
use crate::base::{Error, ErrorKind, Handle, Id, Key, Result};
use crate::process::{JoinPolicy, registry};
use crate::settings::Options;
use crate::sys::{self, SyscallGuard};
use crate::{hooks, thread};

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

impl Options {
    /// Opens a tracer: joins the trace at the base if it is in use, and otherwise replaces it.
    pub fn open(self) -> Result<Tracer> {
        self.open_as(JoinPolicy::OrReplace)
    }

    /// Opens a tracer for a worker, which never replaces a trace and is not expected to close.
    /// It joins the trace with this [`Handle::trace_id`], or without one, the trace that [`Options::open`] would join.
    pub fn inherit(self, trace_id: Option<u64>) -> Result<Tracer> {
        self.open_as(trace_id.map_or(JoinPolicy::Only, JoinPolicy::Trace))
    }

    fn open_as(self, joining: JoinPolicy) -> Result<Tracer> {
        let _syscalls = SyscallGuard::enter();
        let Some(settings) = self.resolve()? else { return Ok(Tracer(Handle::DISABLED)) };
        if let Some(tracer) = thread::guarded(|| registry::share(&settings))? {
            return Ok(Tracer(tracer));
        }
        let (task, binding_cost) = (settings.main_task, CallCost::even(settings.binding.call_cost.as_nanos() as f64));
        let measures = !settings.binding.measures_cost;
        let tracer = Tracer(thread::guarded(|| {
            hooks::install();
            registry::open(settings, joining)
        })?);
        // The first stream, whose lane is `main`, goes to the thread that opened the tracer.
        if task.is_none() {
            thread::with_recorder(tracer.0, |recorder| recorder.take_stream())?;
        }
        if measures && let Some(cost) = measure_native_cost(tracer.0, task) {
            // Without the note, readers take the estimate in the writer's own.
            let _ = tracer.set_cost(CallCost::mixed(&[(cost, 1.0), (binding_cost, 1.0)]));
        }
        Ok(tracer)
    }
}

impl Handle {
    /// The trace's base, as an absolute path. `None` if the tracer is closed or disabled.
    pub fn base(self) -> Option<PathBuf> {
        thread::guarded(|| registry::trace_of(self)).ok().map(|(base, _)| base)
    }

    /// What tells this trace from a later one at the same base. `None` as for [`Handle::base`].
    pub fn trace_id(self) -> Option<u64> {
        thread::guarded(|| registry::trace_of(self)).ok().map(|(_, id)| id)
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
        Ok(Phase { tracer: self, id: self.define(Kind::Phase, name.as_ref(), location)? })
    }

    /// The key of this name, for values on calls.
    pub fn key(self, name: impl AsRef<[u8]>) -> Result<Key> {
        let mut reserved = MarkerKey::ALL.iter().map(|mark| mark.name()).chain([OWN_TIME_KEY]);
        if let Some(reserved) = reserved.find(|reserved| reserved.as_bytes() == name.as_ref()) {
            let message = || format!("the key {reserved:?} is reserved");
            return Err(sys::uninterrupted(|| Error::new(ErrorKind::Argument, message())));
        }
        Ok(Key { tracer: self, id: self.define(Kind::Key, name.as_ref(), None)? })
    }

    /// The counter of this name.
    pub fn counter(self, name: impl AsRef<[u8]>) -> Result<Counter> {
        Ok(Counter { tracer: self, id: self.define(Kind::Counter, name.as_ref(), None)? })
    }

    #[inline(always)]
    fn define(self, kind: Kind, name: &[u8], location: Option<(&[u8], u32)>) -> Result<Id> {
        check_name(kind, name)?;
        match thread::try_define(self, kind, name, location) {
            Some(id) => Ok(id),
            None if self.is_disabled() => Ok(0),
            None => thread::with_recorder(self, |recorder| recorder.define(kind, name, location)),
        }
        .map(Id)
    }

    /// Puts the calls that this thread starts from now on in a lane of this name.
    pub fn name_lane(self, name: impl AsRef<[u8]>) -> Result<()> {
        check_name(Kind::Lane, name.as_ref())?;
        self.unless_disabled(|| thread::with_recorder(self, |it| it.name_lane(name.as_ref())))
    }

    /// Puts them in a lane without a name of its own again.
    pub fn unname_lane(self) -> Result<()> {
        self.unless_disabled(|| thread::with_recorder(self, |it| it.unname_lane()))
    }

    /// Puts the calls that a task starts from now on in a lane of this name. The task keeps the
    /// lane until [`Handle::release_task`].
    pub fn name_task(self, task: u64, name: impl AsRef<[u8]>) -> Result<()> {
        check_name(Kind::Lane, name.as_ref())?;
        self.unless_disabled(|| thread::with_recorder(self, |it| it.shared().name_task(task, Some(name.as_ref()))))
    }

    /// Frees a named task's lane. Tasks without a name need no release.
    pub fn release_task(self, task: u64) -> Result<()> {
        self.unless_disabled(|| thread::with_recorder(self, |it| it.shared().name_task(task, None)))
    }

    /// Moves buffered events to the events files, where other OTF tools can see them. Surviving
    /// a crash does not depend on it.
    pub fn flush(self) -> Result<()> {
        self.unless_disabled(|| thread::with_recorder(self, |it| it.shared().flush()))
    }

    /// As [`Tracer::close`]. Other threads may still be recording: each of their calls either is
    /// in the trace or fails.
    pub fn close(self) -> Result<()> {
        self.unless_disabled(|| thread::close(self))
    }

    #[inline(always)]
    fn unless_disabled(self, act: impl FnOnce() -> Result<()>) -> Result<()> {
        if self.is_disabled() { Ok(()) } else { act() }
    }
}
