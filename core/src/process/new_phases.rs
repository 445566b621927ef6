//! Creating many phases in a row, as generated code does.
//!
//! Writing a definition takes a dozen system calls. So after many new phases with no event between them, a process that
//! has the trace to itself takes a block of ids, hands them out from memory, and writes their definitions together.
//! While such a burst is open, events keep off the quick path, and the first one closes it. A crash can therefore
//! lose only names that nothing has used.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ppamltracer_format::definitions::{self, Kind};
use ppamltracer_format::encode::MAX_ID;
use ppamltracer_format::ids::Location;
use ppamltracer_format::name_table::NameTable;

use super::writer::Writer;
use crate::base::{Error, ErrorKind, FileResult, Result};
use crate::files::Locked;
use crate::sync::{Biased, Patience};

/// A burst opens after this many new phases, and takes this many ids at a time.
const BLOCK: u32 = 1024;
const USUAL_NAME_LEN: usize = 64;

pub struct NewPhases {
    is_open: AtomicBool,
    /// A rank's fellows will come, and create the same phases.
    may_open: bool,
    /// No thread ever owns the lock.
    state: Biased<State>,
}

#[derive(Clone, Copy, Default)]
struct PendingPhase {
    id: u32,
    /// Its file's id, and its line.
    location: Option<(u32, u32)>,
}

#[derive(Default)]
struct State {
    /// All of the trace's. Those from `written` on are not in its file yet, and have the first of the `ids`.
    phases: NameTable<PendingPhase>,
    written: usize,
    ids: Range<u32>,
    files: NameTable<u32>,
    /// How many of the file's phases have been copied.
    copied: usize,
    /// New phases since the last burst.
    streak: u32,
}

impl NewPhases {
    pub fn new(may_open: bool) -> Self {
        Self { is_open: AtomicBool::new(false), may_open, state: Biased::new(State::default()) }
    }

    #[inline(always)]
    pub fn is_in_burst(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// The quick path. `None` if it has done nothing.
    #[inline(always)]
    pub fn try_define(&self, name: &[u8], location: Option<Location<'_>>) -> Option<u32> {
        let define = |state: &mut State| if self.is_in_burst() { state.try_define(name, location) } else { None };
        // SAFETY: the lock has no owner.
        unsafe { self.state.try_unowned(define) }
    }

    /// If the burst is open afterwards, the caller must send each thread's next event to the slow path.
    pub fn define(&self, writer: &Writer, name: &[u8], location: Option<Location<'_>>) -> Result<u32> {
        let mut state = self.state.lock(&mut { Patience::FULL })?;
        state.mend(|_| Ok::<_, Error>(()))?;
        if let Some(id) = writer.with_ids(|ids| ids.names(Kind::Phase).get(name))? {
            return Ok(id);
        }
        self.is_open.store(false, Relaxed);
        let defined = writer.with_definitions(|locked| {
            state.write(locked)?;
            state.streak += 1;
            let opens = self.may_open && state.streak >= BLOCK && locked.index().unended.count() == 1;
            let id = state.define(locked, name, location, opens)?;
            self.is_open.store(opens, Relaxed);
            Ok(id)
        });
        defined.map_err(|error| error.during(ErrorKind::Define))
    }

    /// Writes the definitions. If that fails, events go on, and the next closing tries again.
    pub fn end_burst(&self, writer: &Writer, patience: &mut Patience) -> Result<()> {
        // A thread that is suspended in here has not got its id yet. But then the others' cannot be written.
        let mut state = self.state.lock(patience).inspect_err(|_| self.is_open.store(false, Relaxed))?;
        let has_unwritten = state.written < state.phases.len();
        let written = if has_unwritten { writer.with_definitions(|locked| state.write(locked)) } else { Ok(()) };
        state.streak = 0;
        self.is_open.store(false, Relaxed);
        written.map_err(|error| error.during(ErrorKind::Close))
    }

    /// # Safety
    /// As for [`Biased::release_if_abandoned`].
    pub unsafe fn release_if_abandoned(&self) {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.state.release_if_abandoned() };
    }
}

impl State {
    /// It changes only the table, so one that is abandoned leaves nothing to repair.
    #[inline(always)]
    fn try_define(&mut self, name: &[u8], location: Option<Location<'_>>) -> Option<u32> {
        if let Some(known) = self.phases.get(name) {
            return Some(known.id);
        }
        let location = match location {
            Some((file, line)) => Some((self.files.get(file)?, line)),
            None => None,
        };
        let id = self.ids.clone().nth(self.phases.len().wrapping_sub(self.written))?;
        self.phases.try_insert(name, PendingPhase { id, location }).map(|()| id)
    }

    fn write(&mut self, locked: &mut Locked<'_>) -> FileResult<()> {
        let mut lines = Vec::new();
        for (name, PendingPhase { id, location }) in self.phases.iter_from(self.written) {
            match location {
                Some((file, line)) => definitions::located_phase(id, name, file, line, &mut lines),
                None => definitions::named(Kind::Phase, id, name, &mut lines),
            }
        }
        locked.append(&lines)?;
        self.ids.start += (self.phases.len() - self.written) as u32;
        self.written = self.phases.len();
        Ok(())
    }

    /// Defines a phase in the file. If a burst `opens`, this also gets ready for [`State::try_define`].
    fn define(
        &mut self,
        locked: &mut Locked<'_>,
        name: &[u8],
        location: Option<Location<'_>>,
        opens: bool,
    ) -> FileResult<u32> {
        let is_new = locked.ids().names(Kind::Phase).get(name).is_none();
        let has_block = locked.ids().next(Kind::Phase).is_ok_and(|next| next + BLOCK <= MAX_ID);
        let takes_block = opens && self.ids.is_empty() && is_new && has_block;
        if takes_block {
            locked.skip_phase_ids(BLOCK)?;
        }
        let id = locked.define(Kind::Phase, name, location)?;
        if takes_block {
            self.ids = id - BLOCK..id;
        }
        if opens {
            let [phases, files] = [Kind::Phase, Kind::File].map(|kind| locked.ids().names(kind));
            phases
                .iter_from(self.copied)
                .for_each(|(name, id)| self.phases.insert(name, PendingPhase { id, location: None }));
            files.iter_from(self.files.len()).for_each(|(name, id)| self.files.insert(name, id));
            (self.copied, self.written) = (phases.len(), self.phases.len());
            self.phases.reserve(self.ids.len(), self.ids.len() * USUAL_NAME_LEN);
        }
        Ok(id)
    }
}
