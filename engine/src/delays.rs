//! Adds up the time in which calls were open but not at work.

use std::ops::Range;

use ppamltracer_format::delay::{Cause, Delay, Usage};

/// Some delays, added up in ticks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Delays {
    pub waited: u64,
    pub scattered: u64,
    /// Of those two: the time in the run queue, and the time that may have been.
    pub queued: u64,
    pub maybe_queued: u64,
    pub paused: u64,
    /// Of that: the time that is also in `waited`.
    pub stalled: u64,
    /// [`u64::MAX`] if there is no bound on it.
    pub unknown: u64,
    /// An estimate for the hooks of functions that are not recorded.
    pub hooks: u64,
    /// The CPU time of child processes that were waited for.
    pub children: u64,
}

impl Delays {
    pub const UNKNOWN: Self = Self {
        waited: 0,
        scattered: 0,
        queued: 0,
        maybe_queued: 0,
        paused: 0,
        stalled: 0,
        unknown: u64::MAX,
        hooks: 0,
        children: 0,
    };

    pub fn of(Delay { cause, ticks, queued, .. }: Delay) -> Self {
        let wait = Self { queued: queued.unwrap_or(0), maybe_queued: queued.map_or(ticks, |_| 0), ..Self::default() };
        match cause {
            Cause::Wait => Self { waited: ticks, ..wait },
            Cause::Scattered => Self { scattered: ticks, ..wait },
            Cause::Pause => Self { paused: ticks, ..Self::default() },
            Cause::Stall => Self { stalled: ticks, ..Self::default() },
            Cause::Unknown => Self { unknown: ticks, ..Self::default() },
            Cause::Orphaned => Self::UNKNOWN,
            Cause::Hooks => Self { hooks: ticks, ..Self::default() },
            Cause::Children => Self { children: ticks, ..Self::default() },
        }
    }

    fn parts(&mut self) -> [&mut u64; 9] {
        let Self { waited, scattered, queued, maybe_queued, paused, stalled, unknown, hooks, children } = self;
        [waited, scattered, queued, maybe_queued, paused, stalled, unknown, hooks, children]
    }

    pub fn absorb(&mut self, mut other: Self) {
        self.parts().into_iter().zip(other.parts()).for_each(|(sum, more)| *sum = sum.saturating_add(*more));
    }

    pub fn map(mut self, change: impl Fn(u64) -> u64) -> Self {
        self.parts().into_iter().for_each(|part| *part = change(*part));
        self
    }
}

/// The delays within some calls, and those of them that were outside nested calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CallDelays {
    pub total: Delays,
    pub own: Delays,
}

impl CallDelays {
    /// The total of a call within another of its kind is in that one's.
    pub fn absorb(&mut self, other: &Self, is_outermost: bool) {
        self.own.absorb(other.own);
        if is_outermost {
            self.total.absorb(other.total);
        }
    }
}

/// The delays of a lane's open calls. Each is passed outwards only as its call ends, so depth costs nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct OpenDelays {
    /// By how many calls are open with that one, in ascending order.
    pub calls: Vec<(usize, CallDelays)>,
}

impl OpenDelays {
    /// How many calls are open down to the innermost that has any.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.calls.last().map_or(0, |call| call.0)
    }

    fn at(&mut self, depth: usize) -> Option<&mut CallDelays> {
        let index = self.calls.binary_search_by_key(&depth, |call| call.0).unwrap_or_else(|index| {
            (depth > 0).then(|| self.calls.insert(index, (depth, CallDelays::default())));
            index
        });
        self.calls.get_mut(index).filter(|_| depth > 0).map(|call| &mut call.1)
    }

    /// For the innermost of so many open calls.
    pub fn add(&mut self, depth: usize, delays: Delays) {
        if let Some(call) = self.at(depth) {
            call.absorb(&CallDelays { total: delays, own: delays }, true);
        }
    }

    /// Those of the call at [`OpenDelays::depth`], which ends.
    #[cold]
    pub fn pop(&mut self) -> CallDelays {
        let (depth, ended) = self.calls.pop().unwrap_or_default();
        if let Some(parent) = self.at(depth.saturating_sub(1)) {
            parent.total.absorb(ended.total);
        }
        ended
    }
}

/// What a stream's comments say of it as a whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct StreamLoad {
    /// The latest.
    pub usage: Option<Usage>,
    /// All its scattered waits, whether or not a call is around them.
    pub scattered: u64,
}

/// Nothing says when in its `span` a delay fell, so what may be on either side of a cut is unknown.
pub(crate) fn within(delay: Delay, span: Range<u64>, stretch: &Range<u64>) -> Delays {
    // Children may run side by side, so their time has no span of its own. It counts where they were waited for.
    if delay.cause == Cause::Children {
        return if stretch.start < span.end && span.end <= stretch.end { Delays::of(delay) } else { Delays::default() };
    }
    let inside = span.end.min(stretch.end).saturating_sub(span.start.max(stretch.start));
    let outside = span.end - span.start - inside;
    let bounds = |ticks: u64| (ticks.saturating_sub(outside).min(inside), ticks.min(inside));
    let (least, most) = bounds(delay.ticks);
    let mut delays = Delays::of(Delay { ticks: least, queued: delay.queued.map(|it| bounds(it).0), ..delay });
    if !matches!(delay.cause, Cause::Pause | Cause::Stall | Cause::Hooks) {
        let (least_queued, most_queued) = bounds(delay.queued.unwrap_or(0));
        delays.absorb(Delays { unknown: most - least, maybe_queued: most_queued - least_queued, ..Delays::default() });
    }
    delays
}
