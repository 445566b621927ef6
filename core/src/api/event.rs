//! The one dispatch, and the one rule for values that are refused.

use ppamltracer_format::definitions::Kind;

use super::names::check_name;
use crate::base::{Checked, Handle, Result, Value, Values};
use crate::calls::{self, SpanId};
use crate::{sys, thread};

/// An event that is yet to be recorded. Bindings get one from [`Phase`](crate::Phase) or [`Span`](crate::Span).
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Event<'a> {
    tracer: Handle,
    what: calls::Event<'a>,
    /// Its caller goes on as if it had succeeded.
    is_result_ignored: bool,
}

/// Recording gives a span's bits, which mean nothing unless the event begins one.
impl<'a> Event<'a> {
    #[inline(always)]
    pub(crate) fn new(tracer: Handle, what: calls::Event<'a>) -> Self {
        Self { tracer, what, is_result_ignored: false }
    }

    /// For a start whose caller seldom checks it, as in C. Its stop would otherwise end some other call.
    #[inline(always)]
    pub fn result_ignored(self) -> Self {
        Self { is_result_ignored: true, ..self }
    }

    /// The tracer that it is for.
    #[inline(always)]
    pub fn tracer(self) -> Handle {
        self.tracer
    }

    /// Gives `done` after the part of [`Event::record`] that cannot fail or panic, for bindings that count instructions.
    /// If that has done nothing, `otherwise` runs.
    #[inline(always)]
    pub fn record_or<R>(self, done: R, otherwise: impl FnOnce() -> R) -> R {
        let is_on_own_lane =
            matches!(self.what, calls::Event::Start { task: None, .. } | calls::Event::Stop { task: None, .. });
        if is_on_own_lane && thread::on_own_lane(self.tracer, self.what, ()).is_some() { done } else { otherwise() }
    }

    /// Records it only if the quick path can, so that a test knows which path it has tried.
    #[doc(hidden)]
    pub fn record_if_quick(self) -> bool {
        thread::try_record(self.tracer, self.what, ()).is_some()
    }

    /// Records it without values.
    #[inline(always)]
    pub fn record(self) -> Result<[u64; 2]> {
        self.dispatch(())
    }

    /// Records it with values, or does what [`Event::lose_values`] says.
    #[inline(always)]
    pub fn record_with(self, values: &[Value<'_>]) -> Result<[u64; 2]> {
        match Checked::new(self.tracer, values) {
            Some(values) => self.dispatch(values),
            None if self.tracer.is_disabled() => Ok([self.tracer.0, 0]),
            None => {
                self.lose_values()?;
                let tracer = self.tracer;
                Err(sys::uninterrupted(move || Checked::refusal(tracer, values)))
            }
        }
    }

    /// For an event whose values are refused. A call still ends, and one whose result is ignored still starts; nothing else is
    /// recorded. The caller then reports the refusal, unless this fails.
    #[inline(always)]
    pub fn lose_values(self) -> Result<()> {
        let ends_a_call = matches!(self.what, calls::Event::Stop { .. } | calls::Event::End(_));
        if ends_a_call || self.is_result_ignored {
            Self::new(self.tracer, self.what.rebuilt()).record_rarely()
        } else {
            Ok(())
        }
    }

    #[cold]
    #[inline(never)]
    fn record_rarely(self) -> Result<()> {
        self.record().map(drop)
    }

    #[inline(always)]
    fn dispatch(self, values: impl Values) -> Result<[u64; 2]> {
        let span = match thread::try_record(self.tracer, self.what, values) {
            Some(span) => span,
            None if self.tracer.is_disabled() => SpanId::default(),
            None => {
                if let calls::Event::Begin { lane: Some(lane), .. } | calls::Event::PastCall { lane, .. } = self.what {
                    check_name(Kind::Lane, lane)?;
                }
                thread::record(self.tracer, self.what.rebuilt(), values.checked())?
            }
        };
        Ok([self.tracer.0, span.0])
    }
}
