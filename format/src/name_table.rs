//! A map from names, for the recorder's quick path: unlike a `HashMap`, it can be used with no allocation or panic.

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{Ordering, compiler_fence};

#[derive(Clone, Copy, Debug, Default)]
struct Entry<T> {
    start: usize,
    end: usize,
    value: T,
}

/// It keeps the order of insertion.
#[derive(Clone, Debug, Default)]
pub struct NameTable<T> {
    /// These two are longer than what is in use.
    text: Vec<u8>,
    entries: Vec<Entry<T>>,
    len: usize,
    /// A name's hash and one more than its entry's index, or zeros. There are twice as many as entries.
    buckets: Vec<(u32, u32)>,
    seed: u64,
}

impl<T: Copy + Default> NameTable<T> {
    #[inline(always)]
    fn hash(&self, name: &[u8]) -> u32 {
        let mix = |state: u64, word: u64| {
            let product = u128::from(state ^ word) * 0x9e37_79b9_7f4a_7c15;
            (product ^ product >> 64) as u64
        };
        let (words, rest) = name.as_chunks();
        let state = words.iter().fold(self.seed, |state, &word| mix(state, u64::from_le_bytes(word)));
        mix(state, rest.iter().fold(1, |word, &byte| word << 8 | u64::from(byte))) as u32
    }

    /// The name's entry, or else the free bucket for it.
    #[inline(always)]
    fn find(&self, name: &[u8], hash: u32) -> Result<usize, usize> {
        let is_named = |entry: &Entry<T>| self.text.get(entry.start..entry.end) == Some(name);
        let mut bucket = hash as usize;
        loop {
            bucket &= self.buckets.len().wrapping_sub(1);
            let Some(&(other, link @ 1..)) = self.buckets.get(bucket) else { return Err(bucket) };
            if other == hash && self.entries.get(link as usize - 1).is_some_and(is_named) {
                return Ok(link as usize - 1);
            }
            bucket += 1;
        }
    }

    #[inline(always)]
    pub fn get(&self, name: &[u8]) -> Option<T> {
        Some(self.entries.get(self.find(name, self.hash(name)).ok()?)?.value)
    }

    /// `None`, with nothing changed, if there is no room. Wherever a signal handler abandons this, the table is sound.
    #[inline(always)]
    pub fn try_insert(&mut self, name: &[u8], value: T) -> Option<()> {
        let hash = self.hash(name);
        let bucket = match self.find(name, hash) {
            Ok(index) => return self.entries.get_mut(index).map(|entry| entry.value = value),
            Err(bucket) => self.buckets.get_mut(bucket)?,
        };
        let start = self.entries.get(self.len.wrapping_sub(1)).map_or(0, |last| last.end);
        self.text.get_mut(start..)?.get_mut(..name.len())?.copy_from_slice(name);
        *self.entries.get_mut(self.len)? = Entry { start, end: start + name.len(), value };
        compiler_fence(Ordering::Release);
        self.len += 1;
        compiler_fence(Ordering::Release);
        *bucket = (hash, self.len as u32);
        Some(())
    }

    pub fn insert(&mut self, name: &[u8], value: T) {
        self.reserve(1, name.len());
        self.try_insert(name, value);
    }

    /// Makes room for so many more names, of so many bytes in all.
    pub fn reserve(&mut self, names: usize, bytes: usize) {
        let used = self.entries[..self.len].last().map_or(0, |last| last.end);
        if used + bytes > self.text.len() {
            self.text.resize((used + bytes).next_power_of_two(), 0);
        }
        if self.len + names > self.entries.len() {
            self.entries.resize((self.len + names).next_power_of_two(), Entry::default());
            if self.len == 0 {
                self.seed = RandomState::new().hash_one(0);
            }
            let len = 2 * self.entries.len();
            for old in std::mem::replace(&mut self.buckets, vec![(0, 0); len]).into_iter().filter(|old| old.1 > 0) {
                let mut choices = (old.0 as usize..).map(|bucket| bucket & (len - 1));
                let free = choices.find(|&bucket| self.buckets[bucket].1 == 0).unwrap_or(0);
                self.buckets[free] = old;
            }
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The names from the `first` on, in the order of insertion.
    pub fn iter_from(&self, first: usize) -> impl Iterator<Item = (&[u8], T)> {
        self.entries[first..self.len].iter().map(|entry| (&self.text[entry.start..entry.end], entry.value))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_hash_map_and_declines_when_it_is_full() {
        let (mut random, mut table, mut model) = (fastrand::Rng::with_seed(1), NameTable::default(), HashMap::new());
        let mut refusals = 0;
        for value in 0..5000 {
            let name = Vec::from_iter((0..random.usize(..12)).map(|_| random.u8(..2)));
            assert_eq!(table.get(&name), model.get(&name).copied());
            if table.try_insert(&name, value).is_none() {
                assert_eq!(table.get(&name), None);
                table.insert(&name, value);
                refusals += 1;
            }
            model.insert(name, value);
        }
        assert!(table.len() == model.len() && (10..40).contains(&refusals));
        assert!(table.iter_from(0).all(|(name, value)| model[name] == value));
    }
}
