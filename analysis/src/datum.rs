//! What a call may carry.

use std::fmt;

use crate::name::Name;

/// A value on a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// An integer.
    Int(i64),
    /// A float, perhaps infinite or NaN.
    Float(f64),
    /// Text.
    Text(Name),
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
