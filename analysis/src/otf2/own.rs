//! What an export adds to OTF2's own records, so that reading it back gives the same figures.

use ppamltracer_format::delay::{Cause, Comment, Delay, PeakRise, Usage};

pub const CREATOR: &str = "ppamltracer";
/// A property whose text is notes of the journal.
pub const NOTES: &str = "ppamltracer.notes";

/// An unsigned parameter of ours. A comment is several, and the last of them says which kind it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parameter {
    Span,
    Queued,
    PeakBytes,
    Delay(Cause),
    CpuNs,
    RiseFrom,
    FaultRate,
    /// A stop that ended nothing: one more than its region, or 0.
    Unmatched,
}

impl Parameter {
    pub fn name(self) -> String {
        let word = match self {
            Self::Span => "span",
            Self::Queued => "queued",
            Self::PeakBytes => "peak_bytes",
            Self::Delay(cause) => &String::from_utf8_lossy(cause.word()),
            Self::CpuNs => "cpu_ns",
            Self::RiseFrom => "rise_from",
            Self::FaultRate => "fault_rate",
            Self::Unmatched => "unmatched",
        };
        format!("{CREATOR}.{word}")
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        let plain =
            [Self::Span, Self::Queued, Self::PeakBytes, Self::CpuNs, Self::RiseFrom, Self::FaultRate, Self::Unmatched];
        plain.into_iter().chain(Cause::ALL.map(Self::Delay)).find(|it| it.name().as_bytes() == name)
    }

    pub fn of_comment(comment: Comment) -> impl Iterator<Item = (Self, u64)> {
        let parts = match comment {
            Comment::Delay(Delay { cause, span, ticks, queued }) => {
                [Some((Self::Span, span)), queued.map(|it| (Self::Queued, it)), Some((Self::Delay(cause), ticks))]
            }
            Comment::Usage(Usage { cpu_ns, peak_bytes }) => {
                [None, peak_bytes.map(|it| (Self::PeakBytes, it)), Some((Self::CpuNs, cpu_ns))]
            }
            Comment::Rise(PeakRise { from_bytes, to_bytes, fault_rate }) => {
                [(Self::RiseFrom, from_bytes), (Self::PeakBytes, to_bytes), (Self::FaultRate, fault_rate)].map(Some)
            }
        };
        parts.into_iter().flatten()
    }
}

/// The parameters of a comment so far.
#[derive(Default)]
pub struct CommentParts {
    first: u64,
    optional: Option<u64>,
}

impl CommentParts {
    pub fn take(&mut self, parameter: Parameter, value: u64) -> Option<Comment> {
        match parameter {
            Parameter::Span | Parameter::RiseFrom => self.first = value,
            Parameter::Queued | Parameter::PeakBytes => self.optional = Some(value),
            Parameter::Delay(cause) => {
                let (span, ticks) = (self.first, value.min(self.first));
                return Some(Comment::Delay(Delay {
                    cause,
                    span,
                    ticks,
                    queued: self.optional.take().map(|it| it.min(ticks)),
                }));
            }
            Parameter::CpuNs => return Some(Comment::Usage(Usage { cpu_ns: value, peak_bytes: self.optional.take() })),
            Parameter::FaultRate => {
                let rise = PeakRise { from_bytes: self.first, to_bytes: self.optional.take()?, fault_rate: value };
                return Some(Comment::Rise(rise));
            }
            Parameter::Unmatched => {}
        }
        None
    }
}
