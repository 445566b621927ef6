//! Hands out the ids of a trace. A name has one id, except among lanes.

use std::fmt;

use crate::definitions::{self, Kind};
use crate::encode::MAX_ID;
use crate::name_table::NameTable;

/// A file and a line.
pub type Location<'a> = (&'a [u8], u32);

/// The ids of this kind are used up.
#[derive(Clone, Copy, Debug)]
pub struct Exhausted(Kind);

impl fmt::Display for Exhausted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a trace holds at most {} {}s", MAX_ID, self.0.noun())
    }
}

#[derive(Debug, Default)]
pub struct Ids {
    by_name: [NameTable<u32>; Kind::ALL.len()],
    last: [u32; Kind::ALL.len()],
}

impl Ids {
    pub fn names(&self, kind: Kind) -> &NameTable<u32> {
        &self.by_name[kind as usize]
    }

    /// Takes in a definition.
    pub fn learn(&mut self, kind: Kind, id: u32, name: &[u8]) {
        self.skip_past(kind, id);
        if kind != Kind::Lane {
            self.by_name[kind as usize].insert(name, id);
        }
    }

    pub fn skip_past(&mut self, kind: Kind, id: u32) {
        self.last[kind as usize] = self.last[kind as usize].max(id);
    }

    pub fn next(&self, kind: Kind) -> Result<u32, Exhausted> {
        Some(self.last[kind as usize]).filter(|&last| last < MAX_ID).map(|last| last + 1).ok_or(Exhausted(kind))
    }

    /// The id of a name. If it is new, `out` gets its definition, which is not learnt yet: writing it may fail.
    pub fn draft(
        &self,
        kind: Kind,
        name: &[u8],
        location: Option<Location<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<u32, Exhausted> {
        if let Some(id) = self.names(kind).get(name) {
            return Ok(id);
        }
        let id = self.next(kind)?;
        match location {
            Some((file, line)) => {
                definitions::located_phase(id, name, self.draft(Kind::File, file, None, out)?, line, out)
            }
            None => definitions::named(kind, id, name, out),
        }
        Ok(id)
    }

    /// As [`Ids::draft`], for a writer that has the trace to itself.
    pub fn define(
        &mut self,
        kind: Kind,
        name: &[u8],
        location: Option<Location<'_>>,
        out: &mut Vec<u8>,
    ) -> Result<u32, Exhausted> {
        if let Some((file, _)) = location.filter(|_| self.names(kind).get(name).is_none()) {
            self.define(Kind::File, file, None, out)?;
        }
        self.draft(kind, name, location, out).inspect(|&id| self.learn(kind, id, name))
    }
}
