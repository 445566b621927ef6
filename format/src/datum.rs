//! What a call may carry.

use std::fmt;

use crate::name::Name;

/// A value on a call. Its text is borrowed on the way into a trace, and owned on the way out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Datum<Text = Name> {
    /// An integer.
    Int(i64),
    /// A float, perhaps infinite or NaN.
    Float(f64),
    /// Text.
    Text(Text),
}

impl<Text> Datum<Text> {
    /// The same value, with its text in another form.
    pub fn map_text<'a, Other>(&'a self, convert: impl FnOnce(&'a Text) -> Other) -> Datum<Other> {
        match self {
            Self::Int(int) => Datum::Int(*int),
            Self::Float(float) => Datum::Float(*float),
            Self::Text(text) => Datum::Text(convert(text)),
        }
    }
}

impl fmt::Display for Datum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) => text.fmt(f),
        }
    }
}
