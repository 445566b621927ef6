//! Values on calls.

use ppamltracer_format::datum::Datum;

use super::error::{Error, ErrorKind};
use super::handle::{Handle, Id};

/// The most values on one start or stop.
pub const MAX_VALUES: usize = 32;
/// The longest text value, in bytes.
pub const MAX_TEXT_LEN: usize = 256;

/// The name of a value on calls, from [`Handle::key`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key {
    pub(crate) tracer: Handle,
    pub(crate) id: Id,
}

impl Key {
    /// An integer under this key.
    #[inline]
    pub fn int(self, value: i64) -> Value<'static> {
        Value { key: self, data: Datum::Int(value) }
    }

    /// A float under this key. Infinities and NaN are kept.
    #[inline]
    pub fn float(self, value: f64) -> Value<'static> {
        Value { key: self, data: Datum::Float(value) }
    }

    /// Up to [`MAX_TEXT_LEN`] bytes of text under this key.
    #[inline]
    pub fn text<T: AsRef<[u8]> + ?Sized>(self, value: &T) -> Value<'_> {
        Value { key: self, data: Datum::Text(value.as_ref()) }
    }
}

/// A key with its value, such as `depth=3`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<'a> {
    pub(crate) key: Key,
    pub(crate) data: Datum<&'a [u8]>,
}

impl Value<'_> {
    #[inline(always)]
    fn suits(&self, tracer: Handle) -> bool {
        self.key.tracer == tracer && !matches!(self.data, Datum::Text(text) if text.len() > MAX_TEXT_LEN)
    }
}

/// Values within the limits, whose keys belong to the tracer at hand.
#[derive(Clone, Copy, Default)]
pub struct Checked<'a>(&'a [Value<'a>]);

impl<'a> Checked<'a> {
    #[inline(always)]
    pub fn new(tracer: Handle, values: &'a [Value<'a>]) -> Option<Self> {
        (values.len() <= MAX_VALUES && values.iter().all(|value| value.suits(tracer))).then_some(Self(values))
    }

    /// Why [`Checked::new`] has refused them.
    pub fn refusal(tracer: Handle, values: &[Value<'_>]) -> Error {
        let message = if values.len() > MAX_VALUES {
            format!("a start or stop takes at most {MAX_VALUES} values, not {}", values.len())
        } else if values.iter().any(|value| value.key.tracer != tracer) {
            "a value's key belongs to another tracer".to_owned()
        } else {
            format!("a text value has at most {MAX_TEXT_LEN} bytes")
        };
        Error::new(ErrorKind::Argument, message)
    }

    #[inline(always)]
    pub fn as_slice(self) -> &'a [Value<'a>] {
        self.0
    }
}

/// An event's values. A type for "none" lets plain calls compile to code without them.
pub trait Values: Copy {
    fn checked(&self) -> Checked<'_>;
}

impl Values for () {
    #[inline(always)]
    fn checked(&self) -> Checked<'_> {
        Checked(&[])
    }
}

impl Values for Checked<'_> {
    #[inline(always)]
    fn checked(&self) -> Checked<'_> {
        *self
    }
}
