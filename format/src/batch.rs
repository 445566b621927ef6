//! Calls that had already finished when they were recorded.
//!
//! They arrive in any order, while time in an OTF stream may never decrease. So they gather in a
//! side file, and a whole batch is sorted into one stream. Each entry is, little-endian:
//!
//! ```text
//! start u64 | end u64 | lane u32 | phase u32 | n u32 | n bytes of OTF key-value lines
//! ```

use crate::encode::{MAX_ID, Out};

pub const FIXED_LEN: usize = 28;

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub start: u64,
    pub end: u64,
    pub lane: u32,
    pub phase: u32,
    pub values: &'a [u8],
}

impl<'a> Entry<'a> {
    /// What comes before `values_len` bytes of values.
    #[inline(always)]
    pub fn put_head(&self, values_len: usize, out: &mut impl Out) {
        [self.start, self.end].into_iter().for_each(|time| out.put(time.to_le_bytes(), 8));
        [self.lane, self.phase, values_len as u32].into_iter().for_each(|number| out.put(number.to_le_bytes(), 4));
    }

    fn decode(log: &mut &'a [u8]) -> Option<Self> {
        let mut time = || Some(u64::from_le_bytes(log.split_off(..8)?.try_into().ok()?));
        let (start, end) = (time()?, time()?);
        let mut number = || Some(u32::from_le_bytes(log.split_off(..4)?.try_into().ok()?));
        let (lane, phase, len) = (number()?, number()?, number()?);
        Some(Self { start, end: end.max(start), lane, phase, values: log.split_off(..len as usize)? })
    }

    pub fn all(mut log: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || Self::decode(&mut log))
    }
}

/// The lane that an id stands for. A batch that is not sealed yet has spare ids for its twin lanes, from the largest down.
#[inline]
pub fn lane_of(twins: &[(u32, u32)], id: u32) -> u32 {
    twins.get(MAX_ID.wrapping_sub(id) as usize).map_or(id, |twin| twin.1)
}
