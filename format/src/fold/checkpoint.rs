//! A folder's state, or how it has changed. `BASE.N.figures` has one whole; a side file's log has the changes since.
//!
//! ```text
//! offset  size
//!      0     8  "PPAMLFIG"
//!      8     8  the length of the body
//!     16     8  a checksum of the body and the trace's id
//!     24     …  the body: a `Checkpoint`, in the form that `wire.rs` describes
//! ```
//!
//! If any of its delays has time in `hooks` or `children`, the body ends with a list of those two for each delay.

use std::collections::BTreeMap;

use super::call::Call;
use super::figures::Figures;
use super::wire::{Wire, wire};
use crate::delay::{Delays, OpenDelays};

pub const MAGIC: [u8; 8] = *b"PPAMLFIG";

/// The start of a stream, which its events file has whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prefix {
    /// Its length in the file.
    pub len: u64,
    /// How much text the folder had read at its end.
    pub end: u64,
    /// No call that ended before this tick is folded.
    pub tick: u64,
}
wire!(Prefix: len, end, tick);

/// An open call, or its current piece.
#[derive(Clone, Debug)]
pub struct Frame {
    pub phase: u32,
    pub start: u64,
    pub entered_at: u64,
    /// The lane's sums when it began.
    pub own_before: u64,
    pub pieces_before: u64,
    /// The call so far, if it has values or earlier pieces.
    pub call: Option<Box<Call>>,
    pub site: u32,
}
wire!(Frame: phase, start, entered_at, own_before, pieces_before, call; site);

#[derive(Clone, Debug, Default)]
pub struct Lane {
    /// In a change, how many of the frames from before come first.
    pub unchanged: usize,
    pub frames: Vec<Frame>,
    /// Calls between two pieces, the next to resume last.
    pub suspended: Vec<Call>,
    /// What its ended pieces add up to. The growth during a piece is what was nested in it.
    pub own: u64,
    pub pieces: u64,
    /// Calls that were entered before this place are around one that is kept.
    pub kept_at: u64,
    pub delays: OpenDelays,
}
wire!(Lane: unchanged, frames, suspended, own, pieces, kept_at, delays);

/// How far a folder has come.
#[derive(Clone, Copy, Debug, Default)]
pub struct Progress {
    /// How much text it has read.
    pub read: u64,
    pub tick: u64,
    pub lane: u32,
    /// Calls this long are kept, and so many of each phase's first.
    pub long_enough: u64,
    pub first_few: u32,
}
wire!(Progress: read, tick, lane, long_enough, first_few);

#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// It covers the side file's data between these offsets. A whole one starts at 0.
    pub from: u64,
    pub to: u64,
    pub prefix: Prefix,
    /// The stream has ended, and the prefix's length is that of the file with the kept calls.
    pub is_final: bool,
    /// Its calls were recorded after the fact, so they come in any order.
    pub is_batch: bool,
    pub figures: Figures,
    pub(super) progress: Progress,
    pub(super) kept: Vec<Call>,
    pub(super) lanes: BTreeMap<u32, Lane>,
}
wire!(Checkpoint: from, to, prefix, is_final, is_batch, figures, progress, kept, lanes);

fn checksum(body: &[u8], trace_id: u64) -> u64 {
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = body.as_chunks();
    words.iter().map(|&word| u64::from_le_bytes(word)).chain(rest.iter().map(|&byte| byte.into())).fold(trace_id, mix)
}

impl Checkpoint {
    /// That of a stream whose events file has its final length.
    pub fn of_ended(figures: Figures, prefix: Prefix) -> Self {
        Self { is_final: true, prefix, figures, ..Self::default() }
    }

    pub fn encode(&self, trace_id: u64) -> Vec<u8> {
        let mut body = Vec::new();
        self.put(&mut body);
        if self.delays().any(|delays| delays.hooks > 0 || delays.children > 0) {
            Vec::from_iter(self.delays().map(|delays| (delays.hooks, delays.children))).put(&mut body);
        }
        [&MAGIC[..], &(body.len() as u64).to_le_bytes(), &checksum(&body, trace_id).to_le_bytes(), &body].concat()
    }

    /// Takes one from the front of `input`. `None` if it is damaged, or another trace's.
    pub fn decode(input: &mut &[u8], trace_id: u64) -> Option<Self> {
        let mut word = || input.split_off(..8)?.try_into().ok();
        let (_, len, sum) = (word().filter(|&magic| magic == MAGIC)?, word()?, word()?);
        let mut body = input.split_off(..usize::try_from(u64::from_le_bytes(len)).ok()?)?;
        if checksum(body, trace_id) != u64::from_le_bytes(sum) {
            return None;
        }
        let mut checkpoint = Self::take(&mut body).filter(|it| it.figures.is_sound())?;
        if !body.is_empty() {
            for (delays, (hooks, children)) in checkpoint.delays_mut().zip(Vec::<(u64, u64)>::take(&mut body)?) {
                delays.hooks = hooks;
                delays.children = children;
            }
        }
        Some(checkpoint)
    }

    /// Those of its cells, of its nodes and of its open calls.
    fn delays(&self) -> impl Iterator<Item = &Delays> {
        let ended = self.figures.cell_delays.values().chain(self.figures.node_delays.values());
        let open = self.lanes.values().flat_map(|lane| &lane.delays.calls).map(|(_, call)| call);
        ended.chain(open).flat_map(|call| [&call.total, &call.own])
    }

    /// The same, in the same order.
    fn delays_mut(&mut self) -> impl Iterator<Item = &mut Delays> {
        let ended = self.figures.cell_delays.values_mut().chain(self.figures.node_delays.values_mut());
        let open = self.lanes.values_mut().flat_map(|lane| &mut lane.delays.calls).map(|(_, call)| call);
        ended.chain(open).flat_map(|call| [&mut call.total, &mut call.own])
    }

    /// Goes on with those of a log's changes that follow this one.
    pub fn replay(&mut self, mut log: &[u8], trace_id: u64) {
        while let Some(change) = Self::decode(&mut log, trace_id) {
            if change.from == self.to && !self.is_final {
                self.absorb(change);
            }
        }
    }

    fn absorb(&mut self, change: Self) {
        (self.to, self.progress) = (change.to, change.progress);
        self.figures.absorb(&change.figures);
        self.kept.extend(change.kept);
        for (id, changed) in change.lanes {
            let mut frames = self.lanes.remove(&id).unwrap_or_default().frames;
            frames.truncate(changed.unchanged);
            frames.extend(changed.frames);
            self.lanes.insert(id, Lane { frames, ..changed });
        }
    }
}
