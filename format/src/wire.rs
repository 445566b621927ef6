//! The numbers and lists of a figures file, and the frame around them.
//!
//! ```text
//! offset  size
//!      0     8  "PPAMLFG3", or in format 2 "PPAMLFIG"
//!      8     8  the length of the body, little-endian
//!     16     8  a checksum of the body and the trace's id
//!     24     …  the body
//! ```
//!
//! In the body, an integer is LEB128 and a flag is 0 or 1. A list has its length first, and an option a flag. A float
//! that is a whole number below 2^53 is an integer one more than that, and any other is a 0 and its eight bytes. A value
//! is 1 and an integer, 2 and a float's bits as an integer, or 3 and a list of bytes as integers.

use std::collections::{BTreeMap, VecDeque};

use crate::datum::Datum;
use crate::delay::{PeakRise, Usage};
use crate::name::Name;

pub const MAGIC: [u8; 8] = *b"PPAMLFG3";
pub const FORMAT_2_MAGIC: [u8; 8] = *b"PPAMLFIG";
pub(crate) const MAGIC_START: &[u8] = b"PPAMLF";
const FRAME_LEN: usize = 24;

fn checksum(body: &[u8], trace_id: u64) -> u64 {
    let mix = |state: u64, word: u64| (state ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let (words, rest) = body.as_chunks();
    words.iter().map(|&word| u64::from_le_bytes(word)).chain(rest.iter().map(|&byte| byte.into())).fold(trace_id, mix)
}

/// A file with the body that `put_body` appends.
pub fn framed(trace_id: u64, put_body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut file = vec![0; FRAME_LEN];
    put_body(&mut file);
    let (frame, body) = file.split_at_mut(FRAME_LEN);
    let words = [MAGIC, (body.len() as u64).to_le_bytes(), checksum(body, trace_id).to_le_bytes()];
    frame.copy_from_slice(words.as_flattened());
    file
}

/// Takes a body from the front of `input`. `None` if it is damaged, or another trace's.
pub fn take_body<'a>(input: &mut &'a [u8], magic: [u8; 8], trace_id: u64) -> Option<&'a [u8]> {
    let &[found, len, sum] = input.split_off(..FRAME_LEN)?.as_chunks().0 else { return None };
    let body = input.split_off(..usize::try_from(u64::from_le_bytes(len)).ok()?)?;
    (found == magic && checksum(body, trace_id) == u64::from_le_bytes(sum)).then_some(body)
}

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    /// `None` if the input ends too soon, or makes no sense.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Stores a struct as these fields, in this order. Those after a semicolon are not stored, and come back as defaults.
#[macro_export]
macro_rules! stored_as {
    ($name:ty: $($field:ident),* $(; $($unstored:ident),*)?) => {
        impl $crate::wire::Wire for $name {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: $crate::wire::Wire::take(input)?,)* $($($unstored: Default::default(),)*)? })
            }
        }
    };
}
stored_as!(Usage: cpu_ns, peak_bytes);
stored_as!(PeakRise: from_bytes, to_bytes, fault_rate);

impl Wire for u64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *input.split_off_first()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }
}

macro_rules! as_u64 {
    ($($name:ty),*) => {$(
        impl Wire for $name {
            #[inline]
            fn put(&self, out: &mut Vec<u8>) {
                (*self as u64).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                u64::take(input)?.try_into().ok()
            }
        }
    )*};
}
as_u64!(u8, u32, usize);

impl Wire for bool {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u64::take(input)? != 0)
    }
}

impl Wire for f64 {
    #[inline]
    fn put(&self, out: &mut Vec<u8>) {
        match *self as u64 {
            whole if whole < 1 << 53 && (whole as f64).to_bits() == self.to_bits() => (whole + 1).put(out),
            _ => out.extend([0].into_iter().chain(self.to_le_bytes())),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match u64::take(input)?.checked_sub(1) {
            Some(whole) => Some(whole as f64),
            None => Some(Self::from_le_bytes(input.split_off(..8)?.try_into().ok()?)),
        }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (**self).put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        T::take(input).map(Box::new)
    }
}

impl<T: Wire> Wire for VecDeque<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Vec::take(input).map(Self::from)
    }
}

/// As a list of pairs.
impl<K: Ord + Wire, V: Wire> Wire for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Vec::take(input).map(Self::from_iter)
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        // Collecting options allocates as items come, not by the stated length.
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl Wire for Datum {
    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Int(int) => (1u8, *int as u64).put(out),
            Self::Float(float) => (2u8, float.to_bits()).put(out),
            Self::Text(text) => (3u8, text.as_bytes().to_vec()).put(out),
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        match u8::take(input)? {
            1 => u64::take(input).map(|bits| Self::Int(bits as i64)),
            2 => u64::take(input).map(|bits| Self::Float(f64::from_bits(bits))),
            3 => Vec::<u8>::take(input).map(|text| Self::Text(Name::new(text))),
            _ => None,
        }
    }
}

/// Stores a list whose keys ascend. Each key is stored as its distance from the one before.
pub fn put_ascending<'a, T: Wire + 'a>(items: impl Iterator<Item = (u64, &'a T)> + Clone, out: &mut Vec<u8>) {
    items.clone().count().put(out);
    let mut last = 0;
    for (key, item) in items {
        (key - std::mem::replace(&mut last, key)).put(out);
        item.put(out);
    }
}

pub fn take_ascending<T: Wire>(input: &mut &[u8]) -> Option<Vec<(u64, T)>> {
    let (mut items, mut last) = (Vec::<(u64, T)>::take(input)?, 0u64);
    for (key, _) in &mut items {
        last = last.checked_add(*key)?;
        *key = last;
    }
    Some(items)
}
