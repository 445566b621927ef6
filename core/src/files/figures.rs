//! A stream's file of figures, and the room that it gets.

use std::fs::File;
use std::io::{self, Read};

use ppamltracer_engine::folds::{Allowance, Stored, read_format_2};
use ppamltracer_format::definitions;

use super::io::check_signature;
use super::journal::Journal;
use super::paths::Paths;
use super::recognise::{check_replaceable, replace};
use crate::base::{FileResult, OnFile};

/// It bounds a stream's memory, and the pause in which its figures are saved.
const MAX_ALLOWANCE: u64 = 1 << 20;
const MAX_FIGURES_LEN: u64 = 1 << 30;
/// A stream after these gets no allowance at all if its share is less than this, so that short processes add little.
const EARLY_STREAMS: u32 = 32;
const USEFUL_ALLOWANCE: u64 = 16 << 10;

pub fn write_figures(paths: &Paths, stream: u32, file: &[u8]) -> FileResult<()> {
    check_replaceable(&paths.figures(stream))?;
    replace(&paths.figures(stream), paths.access(), file)
}

/// Fails if the trace has been replaced or removed.
pub fn check_standing(paths: &Paths, trace_id: u64) -> FileResult<()> {
    let (path, signature) = (paths.definitions(), definitions::signature(trace_id));
    File::open(&path).and_then(|file| check_signature(&file, signature.as_bytes())).on("read", &path)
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

    /// Nobody knows how many streams will come, so each gets less than the one before, and the series adds up to a quarter
    /// of the budget.
    pub(crate) fn allowance(&self, stream: u32) -> Allowance {
        let share = self.max_size().unwrap_or(0) / (u64::from(stream) + 3) / (u64::from(stream) + 4);
        if stream <= EARLY_STREAMS || share >= USEFUL_ALLOWANCE {
            return Allowance { bytes: share.clamp(1, MAX_ALLOWANCE), slice_bits: 0 };
        }
        let ticks_per_second = self.trace.as_ref().map_or(1, |trace| trace.ticks_per_second.max(1));
        Allowance { bytes: 0, slice_bits: ticks_per_second.ilog2() }
    }

    /// A stream's figures file. `None` if it is missing or damaged. Only format 2 has a `log` of later changes.
    pub fn read_figures(&self, paths: &Paths, stream: u32, log: &[u8]) -> FileResult<Option<Stored>> {
        let (path, mut file) = (paths.figures(stream), Vec::new());
        match File::open(&path).and_then(|it| it.take(MAX_FIGURES_LEN).read_to_end(&mut file)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.on("read", &path)?,
        };
        let of_format_2 = || read_format_2(&file, log, self.trace_id(), self.allowance(stream).bytes);
        Ok(Stored::decode(&file, self.trace_id()).or_else(of_format_2))
    }
}
