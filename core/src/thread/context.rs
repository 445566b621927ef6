//! What the quick path knows of a thread's tracer, besides the thread's own lane.

use std::cell::RefCell;
use std::sync::Arc;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::name_table::NameTable;

use crate::process::{Recorder, Shard};

pub struct ThreadContext {
    pub recorder: Arc<Recorder>,
    /// Spreads different threads' spans over the task streams.
    pub shard: Shard,
    /// The names that this thread has asked for, which some programs do in every call.
    names: RefCell<[NameTable<u32>; Kind::ALL.len()]>,
}

impl ThreadContext {
    pub fn new(recorder: Arc<Recorder>, shard: Shard) -> Self {
        Self { recorder, shard, names: RefCell::default() }
    }

    #[inline(always)]
    pub fn known(&self, kind: Kind, name: &[u8]) -> Option<u32> {
        self.names.try_borrow().ok()?[kind as usize].get(name)
    }

    pub fn remember(&self, kind: Kind, name: &[u8], id: u32) {
        if let Ok(mut names) = self.names.try_borrow_mut() {
            names[kind as usize].insert(name, id);
        }
    }
}
