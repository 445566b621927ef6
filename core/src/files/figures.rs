//! A stream's file of figures, and the room that it gets.

use std::fs::File;
use std::io::{self, Read};

use ppamltracer_format::definitions;
use ppamltracer_format::fold::Checkpoint;

use super::io::check_opening;
use super::journal::Journal;
use super::paths::Paths;
use super::recognise::{check_replaceable, replace};
use crate::base::{FileResult, OnFile};

/// It bounds a stream's memory, and the pause in which its checkpoint is written.
const MAX_ALLOWANCE: u64 = 4 << 20;
const MAX_FIGURES_LEN: u64 = 1 << 30;

/// The bytes for a stream's slices and kept calls. Nobody knows how many streams will come, so each gets less than the
/// one before, and the series adds up to a quarter of the budget.
pub fn allowance(max_size: u64, stream: u32) -> u64 {
    (max_size / (u64::from(stream) + 3) / (u64::from(stream) + 4)).min(MAX_ALLOWANCE)
}

/// `None` if it is missing or damaged.
pub fn read_checkpoint(paths: &Paths, trace_id: u64, stream: u32) -> FileResult<Option<Checkpoint>> {
    let (path, mut bytes) = (paths.figures(stream), Vec::new());
    match File::open(&path).and_then(|file| file.take(MAX_FIGURES_LEN).read_to_end(&mut bytes)) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        read => read.on("read", &path).map(|_| Checkpoint::decode(&mut &bytes[..], trace_id)),
    }
}

pub fn write_checkpoint(paths: &Paths, trace_id: u64, stream: u32, checkpoint: &Checkpoint) -> FileResult<()> {
    check_replaceable(&paths.figures(stream))?;
    replace(&paths.figures(stream), paths.access(), &checkpoint.encode(trace_id))
}

/// Fails if the trace has been replaced or removed.
pub fn check_standing(paths: &Paths, trace_id: u64) -> FileResult<()> {
    let (path, opening) = (paths.definitions(), definitions::opening(trace_id));
    File::open(&path).and_then(|file| check_opening(&file, opening.as_bytes())).on("read", &path)
}

impl Journal {
    /// The trace's budget, in bytes.
    pub fn max_size(&self) -> Option<u64> {
        self.trace.as_ref()?.max_size
    }

    /// 0 in a trace from another program.
    pub fn trace_id(&self) -> u64 {
        self.trace.as_ref().map_or(0, |trace| trace.id)
    }

    pub(super) fn allowance(&self, stream: u32) -> u64 {
        allowance(self.max_size().unwrap_or(0), stream)
    }
}
