//! Time in which a lane's calls were open but not at work. An events file has it as comments, after the time line.
//!
//! ```text
//! #"ppaml wait 3e8 3e0 2a"    in the last 1,000 ticks the thread did not run for 992, and was queued for 42 of those
//! ```

use crate::encode::{Out, Position, hex};
use crate::hex::value_of;

/// Side files store a cause as its rank here, so new ones go at the end.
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
}

/// Says that nothing is known of these lanes' threads from the tick `last` until `end`.
pub fn unwatched(last: u64, end: u64, lanes: impl IntoIterator<Item = u32>) -> Vec<u8> {
    let (mut text, mut position) = (Vec::new(), Position::default());
    for lane in lanes.into_iter().filter(|_| end > last) {
        position.move_to(end, lane, &mut text);
        Comment::Delay(Delay::whole(Cause::Unknown, end - last)).put(&mut text);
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

/// The process's peak memory has risen since the stream last looked. It belongs to the call that is innermost at the next event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PeakRise {
    pub from_bytes: u64,
    pub to_bytes: u64,
    /// The page faults of the stream's thread meanwhile, per second. They show which thread has touched the new memory.
    pub fault_rate: u64,
}

/// What one of our comments says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comment {
    Delay(Delay),
    Usage(Usage),
    Rise(PeakRise),
}

impl Comment {
    #[inline(always)]
    pub fn put(self, out: &mut impl Out) {
        match self {
            Self::Delay(delay) => {
                put_comment(delay.cause.word(), [Some(delay.span), Some(delay.ticks), delay.queued], out)
            }
            Self::Usage(usage) => put_comment(b"usage", [Some(usage.cpu_ns), usage.peak_bytes, None], out),
            Self::Rise(rise) => put_comment(b"rise", [rise.from_bytes, rise.to_bytes, rise.fault_rate].map(Some), out),
        }
    }

    /// `None` for any other comment.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let mut words = line.trim_ascii().strip_prefix(PREFIX)?.strip_suffix(b"\"")?.split(|&byte| byte == b' ');
        let word = words.next()?;
        let mut number = || words.next().filter(|digits| digits.iter().all(u8::is_ascii_hexdigit)).map(value_of);
        let (first, second) = (number()?, number());
        if word == b"usage" {
            return Some(Self::Usage(Usage { cpu_ns: first, peak_bytes: second }));
        }
        if word == b"rise" {
            return Some(Self::Rise(PeakRise { from_bytes: first, to_bytes: second?, fault_rate: number()? }));
        }
        let (cause, ticks) = (Cause::ALL.into_iter().find(|cause| cause.word() == word)?, second?.min(first));
        Some(Self::Delay(Delay { cause, span: first, ticks, queued: number().map(|queued| queued.min(ticks)) }))
    }
}

const PREFIX: &[u8; 8] = b"#\"ppaml ";

#[inline(always)]
fn put_comment(word: &[u8], numbers: [Option<u64>; 3], out: &mut impl Out) {
    out.put_str(PREFIX);
    word.iter().for_each(|&letter| out.put_str(&[letter]));
    for number in numbers.into_iter().flatten() {
        out.put_str(b" ");
        hex(number, out);
    }
    out.put_str(b"\"\n");
}
