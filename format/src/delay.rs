//! Time in which a lane's calls were open but not at work. An events file has it as comments, after the time line.
//!
//! ```text
//! #"ppaml wait 3e8 3e0 2a"    in the last 1,000 ticks the thread did not run for 992, and was queued for 42 of those
//! ```

use crate::encode::{Out, Position, Tag, hex};
use crate::hex::value_of;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The thread did not run, since the last event.
    Wait,
    /// The same, somewhere among several events.
    Scattered,
    /// The tracer was busy, as with a drain.
    Pause,
    /// The part of a pause that was also a wait.
    Stall,
    /// Nothing says whether the thread ran.
    Unknown,
    /// The open calls have lost their thread, so nothing more will be known of them.
    Orphaned,
    /// The hooks of functions that are not recorded took about so long. This is a sample, which may stand for earlier
    /// calls of the same phase too, so it belongs to the innermost call however young that is.
    Hooks,
    /// Child processes that have just been waited for had used so much CPU time. It too belongs to the innermost call.
    Children,
}

impl Cause {
    pub const ALL: [Self; 8] = [
        Self::Wait,
        Self::Scattered,
        Self::Pause,
        Self::Stall,
        Self::Unknown,
        Self::Orphaned,
        Self::Hooks,
        Self::Children,
    ];

    pub fn word(self) -> &'static [u8] {
        match self {
            Self::Wait => b"wait",
            Self::Scattered => b"scattered",
            Self::Pause => b"pause",
            Self::Stall => b"stall",
            Self::Unknown => b"unknown",
            Self::Orphaned => b"orphaned",
            Self::Hooks => b"hooks",
            Self::Children => b"children",
        }
    }
}

/// So many `ticks` of the last `span`, on the current lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub cause: Cause,
    pub span: u64,
    pub ticks: u64,
    /// The part of a wait in which the thread could have run, if the system says.
    pub queued: Option<u64>,
}

impl Delay {
    pub const ORPHANED: Self = Self::whole(Cause::Orphaned, 0);

    pub const fn whole(cause: Cause, span: u64) -> Self {
        Self { cause, span, ticks: span, queued: None }
    }

    /// If it is told at `tick`, it belongs to the innermost call that had started by the tick that this gives.
    pub fn owner_started_by(self, tick: u64) -> u64 {
        if matches!(self.cause, Cause::Hooks | Cause::Children) { tick } else { tick.saturating_sub(self.span) }
    }

    pub fn put(self, out: &mut impl Out) {
        put_comment(self.cause.word(), [Some(self.span), Some(self.ticks), self.queued], out);
    }
}

/// Says that nothing is known of these lanes' threads from the tick `last` until `end`.
pub fn unwatched(last: u64, end: u64, lanes: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let (mut text, mut position) = (Vec::new(), Position::default());
    for lane in lanes.into_iter().filter(|_| end > last) {
        position.move_to(end, Tag::new(lane), &mut text);
        Delay::whole(Cause::Unknown, end - last).put(&mut text);
    }
    text
}

/// What a process has used since it opened its tracer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub cpu_ns: u64,
    /// Its most resident memory, at any time in its life.
    pub peak_bytes: Option<u64>,
}

impl Usage {
    pub fn put(self, out: &mut impl Out) {
        put_comment(b"usage", [Some(self.cpu_ns), self.peak_bytes, None], out);
    }
}

/// What one of our comments says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comment {
    Delay(Delay),
    Usage(Usage),
}

impl Comment {
    /// `None` for any other comment.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.trim_ascii().strip_prefix(PREFIX)?.strip_suffix(b"\"")?.split(|&byte| byte == b' ');
        let word = words.next()?;
        let mut number = || words.next().filter(|digits| digits.iter().all(u8::is_ascii_hexdigit)).map(value_of);
        let (first, second) = (number()?, number());
        if word == b"usage" {
            return Some(Self::Usage(Usage { cpu_ns: first, peak_bytes: second }));
        }
        let (cause, ticks) = (Cause::ALL.into_iter().find(|cause| cause.word() == word)?, second?.min(first));
        Some(Self::Delay(Delay { cause, span: first, ticks, queued: number().map(|queued| queued.min(ticks)) }))
    }
}

const PREFIX: &[u8; 8] = b"#\"ppaml ";

fn put_comment(word: &[u8], numbers: [Option<u64>; 3], out: &mut impl Out) {
    out.put_str(PREFIX);
    word.iter().for_each(|&letter| out.put_str(&[letter]));
    for number in numbers.into_iter().flatten() {
        out.put_str(b" ");
        hex(number, out);
    }
    out.put_str(b"\"\n");
}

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
pub struct OpenDelays {
    /// By how many calls are open with that one, in ascending order.
    pub(crate) calls: Vec<(usize, CallDelays)>,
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
        self.at(depth).into_iter().for_each(|call| call.absorb(&CallDelays { total: delays, own: delays }, true));
    }

    /// Those of the call at [`OpenDelays::depth`], which ends.
    #[cold]
    pub fn pop(&mut self) -> CallDelays {
        let (depth, ended) = self.calls.pop().unwrap_or_default();
        self.at(depth.saturating_sub(1)).into_iter().for_each(|parent| parent.total.absorb(ended.total));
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

impl StreamLoad {
    pub fn take_in(&mut self, comment: Comment) {
        self.absorb(match comment {
            Comment::Delay(delay) => Self { usage: None, scattered: Delays::of(delay).scattered },
            Comment::Usage(usage) => Self { usage: Some(usage), scattered: 0 },
        });
    }

    pub fn absorb(&mut self, other: Self) {
        (self.usage, self.scattered) = (self.usage.max(other.usage), self.scattered.saturating_add(other.scattered));
    }
}
