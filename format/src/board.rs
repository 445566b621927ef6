//! A board: the latest progress of the chains that a writer is running. It is a [`side`](crate::side) file, so it survives a kill.
//!
//! Its data is [`SLOTS`] slots. A slot has two records, which its chain overwrites in turn, so that one of them is always
//! whole. A record is little-endian words of 8 bytes:
//!
//! ```text
//! word
//!    0      the fit's number in the low half, and the chain's in the high half
//!    1      the state's version; 0 in a record that is not in use
//!    2-18   `ChainState::counts`, with all bits set for one that is not known
//!   19-22   `ChainState::ratios` as doubles, likewise
//!   23      a checksum of the words before it
//! ```

use crate::fit::ChainState;

pub const SLOTS: usize = 1024;
pub const RECORD_WORDS: usize = 3 + ChainState::COUNTS + ChainState::RATIOS;
pub const SLOT_WORDS: usize = 2 * RECORD_WORDS;
pub const DATA_LEN: usize = 8 * SLOT_WORDS * SLOTS;

const UNKNOWN: u64 = u64::MAX;
const COUNTS_AT: usize = 2;
const RATIOS_AT: usize = COUNTS_AT + ChainState::COUNTS;
const CHECKSUM_AT: usize = RECORD_WORDS - 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub fit: u32,
    pub chain: u32,
    pub state: ChainState,
}

impl Record {
    pub fn to_words(mut self) -> [u64; RECORD_WORDS] {
        let mut words = [0; RECORD_WORDS];
        words[0] = u64::from(self.chain) << 32 | u64::from(self.fit);
        words[1] = self.state.version;
        for (word, (_, count)) in words[COUNTS_AT..].iter_mut().zip(self.state.counts()) {
            *word = count.unwrap_or(UNKNOWN);
        }
        for (word, (_, ratio)) in words[RATIOS_AT..].iter_mut().zip(self.state.ratios()) {
            *word = ratio.map_or(UNKNOWN, f64::to_bits);
        }
        words[CHECKSUM_AT] = checksum(&words[..CHECKSUM_AT]);
        words
    }

    /// `None` if it is not in use, or was being written.
    pub fn from_words(words: &[u64; RECORD_WORDS]) -> Option<Self> {
        if words[1] == 0 || words[CHECKSUM_AT] != checksum(&words[..CHECKSUM_AT]) {
            return None;
        }
        let mut state = ChainState { version: words[1], ..ChainState::default() };
        for (&word, (_, count)) in words[COUNTS_AT..].iter().zip(state.counts()) {
            *count = (word != UNKNOWN).then_some(word);
        }
        for (&word, (_, ratio)) in words[RATIOS_AT..].iter().zip(state.ratios()) {
            *ratio = (word != UNKNOWN).then(|| f64::from_bits(word));
        }
        Some(Self { fit: words[0] as u32, chain: (words[0] >> 32) as u32, state })
    }
}

/// The whole records in a board's data.
pub fn records(data: &[u8]) -> impl Iterator<Item = Record> {
    let all = data.as_chunks::<8>().0.as_chunks::<RECORD_WORDS>().0;
    all.iter().filter_map(|record| Record::from_words(&record.map(u64::from_le_bytes)))
}

fn checksum(words: &[u64]) -> u64 {
    const ODD: u64 = 0x9e37_79b9_7f4a_7c15;
    words.iter().fold(0, |sum: u64, word| (sum.rotate_left(29) ^ word).wrapping_mul(ODD))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_is_cut_off_by_a_kill_is_not_read() {
        let record = |version| {
            let state =
                ChainState { version, iterations: Some(version), step_size: Some(0.5), ..ChainState::default() };
            Record { fit: 3, chain: 1, state }
        };
        let (old, new) = (record(7), record(9));
        for written in 0..=RECORD_WORDS {
            let mut words = old.to_words();
            words[..written].copy_from_slice(&new.to_words()[..written]);
            let expected = match written {
                0 | 1 => Some(old),
                RECORD_WORDS => Some(new),
                _ => None,
            };
            assert_eq!(Record::from_words(&words), expected);
        }
    }
}
