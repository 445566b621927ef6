//! What those who read calls are told.

use ppamltracer_format::datum::Datum;
use ppamltracer_format::delay::Comment;

use crate::delays::CallDelays;
use crate::numbering::Indexer;

/// Values by the index of their key.
pub type Values = [(usize, Datum)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Stopped,
    /// An outer call stopped first, and this one goes on in another piece.
    Continued,
    /// Its writer ended it at close, or a recovery did.
    Unfinished,
    /// The stream ends without leaving it.
    Abandoned,
}

impl Exit {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Unfinished | Self::Abandoned)
    }
}

/// The start of a call, or of a later piece of it. Its indexes are the [`Indexer`]'s.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub lane: usize,
    pub phase: usize,
    pub tick: u64,
    /// How many calls are open around it.
    pub depth: usize,
    pub values: &'a Values,
}

/// The end of a piece. Most calls have only one.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    pub lane: usize,
    pub phase: usize,
    /// The number of this pair of lane and phase.
    pub cell: usize,
    /// The phase of the call around it.
    pub caller: Option<usize>,
    pub start: u64,
    pub end: u64,
    /// When the call's first piece started.
    pub call_start: u64,
    /// Time outside nested calls, in this piece and in the call so far.
    pub own: u64,
    pub call_own: u64,
    /// If its last piece states its self time: the time of the calls directly inside it that a size budget has folded.
    pub folded: Option<u64>,
    /// Calls within this piece, at any depth, and directly.
    pub nested: u64,
    pub children: u64,
    /// Those that fall in the selection's stretch, if there are any.
    pub delays: Option<&'a CallDelays>,
    /// No call of the same phase encloses it.
    pub is_outermost: bool,
    pub exit: Exit,
    pub values: &'a Values,
}

impl Piece<'_> {
    /// That of its call so far.
    #[inline(always)]
    pub fn duration(&self) -> u64 {
        self.end - self.call_start
    }
}

/// Is told of a stream's calls, well nested on each lane and in time order.
pub trait Observer<T: Indexer> {
    /// What it keeps for each open call.
    type State: Default + Send;

    /// The stream's first lane and time.
    fn begin(&mut self, _lane: usize, _tick: u64, _tables: &T) {}
    /// Comes before each enter, with the state of the call around the piece.
    #[inline(always)]
    fn nest(_state: &mut Self::State, _outer: Option<&Self::State>) {}
    /// `is_resumed` for a later piece, whose `state` is as the last piece left it.
    fn enter(&mut self, _entry: &Entry<'_>, _is_resumed: bool, _state: &mut Self::State, _tables: &T) {}
    fn leave(&mut self, piece: &Piece<'_>, state: &mut Self::State, tables: &T);
    fn sample(&mut self, _lane: usize, _counter: usize, _tick: u64, _value: f64, _tables: &T) {}
    fn unmatched(&mut self, _lane: usize, _phase: Option<usize>, _tick: u64, _tables: &T) {}
    fn comment(&mut self, _lane: usize, _tick: u64, _comment: Comment, _tables: &T) {}
    /// Comes after each chunk of the file, and at its end: the place to write output, and to fail.
    fn pause(&mut self) -> Result<(), T::Error> {
        Ok(())
    }
}

/// For those who only want to know which calls are open.
impl<T: Indexer> Observer<T> for () {
    type State = ();

    fn leave(&mut self, _: &Piece<'_>, (): &mut (), _: &T) {}
}

impl<T: Indexer, O: Observer<T>> Observer<T> for &mut O {
    type State = O::State;

    fn begin(&mut self, lane: usize, tick: u64, tables: &T) {
        (**self).begin(lane, tick, tables);
    }

    #[inline(always)]
    fn nest(state: &mut O::State, outer: Option<&O::State>) {
        O::nest(state, outer);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, state: &mut O::State, tables: &T) {
        (**self).enter(entry, is_resumed, state, tables);
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, state: &mut O::State, tables: &T) {
        (**self).leave(piece, state, tables);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &T) {
        (**self).sample(lane, counter, tick, value, tables);
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &T) {
        (**self).unmatched(lane, phase, tick, tables);
    }

    fn comment(&mut self, lane: usize, tick: u64, comment: Comment, tables: &T) {
        (**self).comment(lane, tick, comment, tables);
    }

    fn pause(&mut self) -> Result<(), T::Error> {
        (**self).pause()
    }
}
