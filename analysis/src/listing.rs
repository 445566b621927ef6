//! A trace's calls one by one.

use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use crate::calls::{Entry, Exit, Observer, Piece, walk};
use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::summary::HiddenNesting;
use crate::trace::Trace;

/// One start and its stop.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Call {
    /// Its lane.
    pub lane: Name,
    /// Its phase.
    pub phase: Name,
    /// When it started, from the trace's tick 0. [`Trace::zero_epoch_ns`] places that.
    pub start_ns: u64,
    /// How many calls of its stream had started before it. This orders those that start in one tick.
    pub rank: u64,
    /// How long it ran.
    pub duration_ns: u64,
    /// Its time outside nested calls. This and the depth are `None` where a size budget hides how recorded calls are nested.
    pub self_ns: Option<u64>,
    /// How many calls were open around it when it started.
    pub depth: Option<usize>,
    /// It was still open when its process closed the trace or died.
    pub unfinished: bool,
    /// Its values by key.
    pub values: Vec<(Name, Datum)>,
}

struct Lister<'a, F> {
    trace: &'a Trace,
    hidden: HiddenNesting,
    visit: F,
    visited: Result<()>,
    started: u64,
}

impl<F: FnMut(Call) -> Result<()>> Observer<Tables<'_>> for Lister<'_, F> {
    type State = (u64, usize, Vec<(usize, Datum)>);

    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, state: &mut Self::State, _: &Tables<'_>) {
        if !is_resumed {
            *state = (self.started, entry.depth, entry.values.to_vec());
            self.started += 1;
        }
    }

    fn leave(&mut self, piece: &Piece<'_>, (rank, depth, values): &mut Self::State, tables: &Tables<'_>) {
        if piece.exit == Exit::Continued || self.visited.is_err() {
            return;
        }
        values.retain(|(key, _)| piece.values.iter().all(|(later, _)| later != key));
        let values = values.iter().chain(piece.values);
        let phase = tables.name(Kind::Phase, piece.phase);
        self.visited = (self.visit)(Call {
            lane: tables.name(Kind::Lane, piece.lane).clone(),
            phase: phase.clone(),
            start_ns: self.trace.to_ns(piece.call_start),
            duration_ns: self.trace.to_ns(piece.end - piece.call_start),
            self_ns: (!self.hidden.without_self.contains(phase)).then(|| self.trace.to_ns(piece.call_own)),
            rank: *rank,
            depth: (!self.hidden.without_depth.contains(phase)).then_some(*depth),
            unfinished: piece.exit.is_unfinished(),
            values: values.map(|(key, datum)| (tables.name(Kind::Key, *key).clone(), datum.clone())).collect(),
        });
    }

    fn pause(&mut self) -> Result<()> {
        std::mem::replace(&mut self.visited, Ok(()))
    }
}

impl Trace {
    /// Visits every call: stream by stream, and within a stream in the order in which they ended. Of calls
    /// that a size budget has folded, it visits only those that are kept; see [`Summary::kept_only`](crate::Summary::kept_only).
    pub fn for_each_call(&self, mut visit: impl FnMut(Call)) -> Result<()> {
        self.try_for_each_call(|call| {
            visit(call);
            Ok(())
        })
    }

    pub(crate) fn try_for_each_call(&self, visit: impl FnMut(Call) -> Result<()>) -> Result<()> {
        let mut lister = Lister { trace: self, hidden: HiddenNesting::of(self)?, visit, visited: Ok(()), started: 0 };
        self.pass().iter().try_for_each(|stream| walk(self, stream, &mut lister).map(drop))
    }
}
