//! The binary form of figures. A number is LEB128, a sequence has its length first, and a struct is its fields in order.

use std::collections::BTreeMap;

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    /// `None` if the input ends too soon, or makes no sense.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Implements [`Wire`] for a struct. Fields after a semicolon are not stored, and come back as their defaults.
macro_rules! wire {
    ($name:ty: $($field:ident),* $(; $($unstored:ident),*)?) => {
        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?,)* $($($unstored: Default::default(),)*)? })
            }
        }
    };
}
pub(crate) use wire;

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
    fn put(&self, out: &mut Vec<u8>) {
        out.push((*self).into());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some(u64::take(input)? != 0)
    }
}

/// A whole number is stored as one more than itself. Any other is a zero and its eight bytes.
impl Wire for f64 {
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

/// A key of a map, which is stored after the one before it.
pub trait Key: Ord + Default + Clone + Wire {
    fn put_after(&self, _: &Self, out: &mut Vec<u8>) {
        self.put(out);
    }

    fn take_after(_: &Self, input: &mut &[u8]) -> Option<Self> {
        Self::take(input)
    }
}

/// As the difference.
impl Key for u64 {
    fn put_after(&self, last: &Self, out: &mut Vec<u8>) {
        (self - last).put(out);
    }

    fn take_after(last: &Self, input: &mut &[u8]) -> Option<Self> {
        last.checked_add(Self::take(input)?)
    }
}

impl Key for u32 {}
impl Key for (u32, u32) {}

impl<K: Key, V: Wire> Wire for BTreeMap<K, V> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().fold(&K::default(), |last, (key, value)| {
            key.put_after(last, out);
            value.put(out);
            key
        });
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let (len, mut last) = (u64::take(input)?, K::default());
        let entry = |_| {
            last = K::take_after(&last, input)?;
            Some((last.clone(), V::take(input)?))
        };
        (0..len).map(entry).collect()
    }
}
