//! Values on calls, and sampled counters.

use crate::error::{Error, ErrorKind, Result};
use crate::record::local;
use crate::store::encode::{self, Data, Out, Tag};
use crate::tracer::Handle;

/// The most values on one start or stop.
pub const MAX_VALUES: usize = 32;
/// The longest text value, in bytes.
pub const MAX_TEXT_LEN: usize = 256;
/// The most that the values of one record take as OTF text.
pub(crate) const MAX_ENCODED_LEN: usize = MAX_VALUES * (2 * MAX_TEXT_LEN + 64);

/// The name of a value on calls, from [`Handle::key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) tracer: Handle,
    pub(crate) tag: Tag,
}

impl Key {
    /// An integer under this key.
    #[inline]
    pub fn int(self, value: i64) -> Value<'static> {
        Value { key: self, data: Data::Int(value) }
    }

    /// A float under this key. Infinities and NaN are kept.
    #[inline]
    pub fn float(self, value: f64) -> Value<'static> {
        Value { key: self, data: Data::Float(value) }
    }

    /// Up to [`MAX_TEXT_LEN`] bytes of text under this key.
    #[inline]
    pub fn text<T: AsRef<[u8]> + ?Sized>(self, value: &T) -> Value<'_> {
        Value { key: self, data: Data::Text(value.as_ref()) }
    }
}

/// A key with its value, such as `depth=3`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<'a> {
    key: Key,
    data: Data<'a>,
}

impl Value<'_> {
    #[inline(always)]
    fn suits(&self, tracer: Handle) -> bool {
        self.key.tracer == tracer && !matches!(self.data, Data::Text(text) if text.len() > MAX_TEXT_LEN)
    }
}

/// Values within the limits, whose keys belong to the tracer at hand.
#[derive(Clone, Copy, Default)]
pub(crate) struct Checked<'a>(&'a [Value<'a>]);

impl<'a> Checked<'a> {
    #[inline(always)]
    pub fn new(tracer: Handle, values: &'a [Value<'a>]) -> Result<Self> {
        if values.len() <= MAX_VALUES && values.iter().all(|value| value.suits(tracer)) {
            return Ok(Self(values));
        }
        Err(crate::sys::uninterrupted(move || refusal(tracer, values)))
    }
}

/// What goes before a record. A type for "nothing" lets plain calls compile to code without values.
pub(crate) trait Values: Copy {
    fn put(self, out: &mut impl Out);
}

impl Values for () {
    #[inline(always)]
    fn put(self, _: &mut impl Out) {}
}

impl Values for Checked<'_> {
    #[inline(always)]
    fn put(self, out: &mut impl Out) {
        for value in self.0 {
            encode::key_value(value.key.tag, value.data, out);
        }
    }
}

#[cold]
fn refusal(tracer: Handle, values: &[Value<'_>]) -> Error {
    let message = if values.len() > MAX_VALUES {
        format!("a start or stop takes at most {MAX_VALUES} values, not {}", values.len())
    } else if values.iter().any(|value| value.key.tracer != tracer) {
        "a value's key belongs to another tracer".to_owned()
    } else {
        format!("a text value has at most {MAX_TEXT_LEN} bytes")
    };
    Error::new(ErrorKind::Argument, message)
}

/// A series of numbers over time, from [`Handle::counter`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub(crate) tracer: Handle,
    pub(crate) tag: Tag,
}

impl Counter {
    /// Records the counter's value now, on this thread's lane.
    pub fn sample(self, value: f64) -> Result<()> {
        if self.tracer.is_disabled()
            || local::quickly(self.tracer, move |text, count| text.try_sample(count, self.tag, value))
        {
            return Ok(());
        }
        local::record(self.tracer, move |seat| seat.sample(self.tag, value))
    }
}
