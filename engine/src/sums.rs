//! What the calls of a phase add up to, on one lane or on one path.

use crate::delays::CallDelays;
use crate::observer::Piece;

/// In ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Times {
    pub calls: u64,
    pub unfinished: u64,
    pub total: u64,
    pub own: u64,
    /// The pieces that make up the total, and those within them at any depth.
    pub outermost: u64,
    pub nested: u64,
    /// The pieces directly within any of its own.
    pub children: u64,
}

impl Times {
    pub fn absorb(&mut self, other: Self) {
        self.calls = self.calls.saturating_add(other.calls);
        self.unfinished = self.unfinished.saturating_add(other.unfinished);
        self.total = self.total.saturating_add(other.total);
        self.own = self.own.saturating_add(other.own);
        self.outermost = self.outermost.saturating_add(other.outermost);
        self.nested = self.nested.saturating_add(other.nested);
        self.children = self.children.saturating_add(other.children);
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Sums {
    pub times: Times,
    /// Most have none.
    pub delays: Option<Box<CallDelays>>,
}

impl Sums {
    /// `is_outermost` unless its total is in another's.
    #[inline(always)]
    pub(crate) fn add_piece(&mut self, piece: &Piece<'_>, is_outermost: bool) {
        let times = &mut self.times;
        times.own = times.own.wrapping_add(piece.own);
        times.children += piece.children;
        if is_outermost {
            times.total = times.total.wrapping_add(piece.end - piece.start);
            times.outermost += 1;
            times.nested += piece.nested;
        }
        if let Some(delays) = piece.delays {
            self.add_delays(delays, is_outermost);
        }
    }

    #[cold]
    pub(crate) fn add_delays(&mut self, delays: &CallDelays, is_outermost: bool) {
        self.delays.get_or_insert_default().absorb(delays, is_outermost);
    }
}
