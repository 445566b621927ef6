//! From a function's address to its phase. Each event looks here, so it takes no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

const SLOT_BITS: u32 = 19;
const SLOTS: usize = 1 << SLOT_BITS;
/// Slots must stay free, since a search ends at one.
const MAX_ADDRESSES: usize = SLOTS / 4 * 3;

/// What has been decided about a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// Its calls are not recorded.
    Ignored,
    /// The second word of its phase, which is a small number.
    Phase(u64),
}

const UNKNOWN: u64 = 0;
const IGNORED: u64 = 1;
const FIRST_PHASE: u64 = 2;

struct Slot {
    /// 0 while it is free, and then never changed.
    address: AtomicUsize,
    known: AtomicU64,
}

/// For a `static`, whose pages take no memory until they are used.
pub struct Table {
    slots: [Slot; SLOTS],
    used: AtomicUsize,
}

impl Table {
    /// An empty one.
    #[allow(clippy::new_without_default)] // It would not fit on a stack.
    pub const fn new() -> Self {
        let slots = [const { Slot { address: AtomicUsize::new(0), known: AtomicU64::new(UNKNOWN) } }; SLOTS];
        Self { slots, used: AtomicUsize::new(0) }
    }

    /// The address's slot, or the free one that it would get. Neighbours get neighbouring slots, to spare the cache.
    #[inline(always)]
    fn find(&self, address: usize) -> (&Slot, bool) {
        let page = (address as u64 >> 12).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS);
        let mut at = page as usize + (address >> 5 & 127);
        loop {
            let slot = &self.slots[at % SLOTS];
            match slot.address.load(Relaxed) {
                found if found == address => return (slot, true),
                0 => return (slot, false),
                _ => at = at.wrapping_add(1),
            }
        }
    }

    /// `None` until it is set.
    #[inline(always)]
    pub fn get(&self, address: usize) -> Option<Known> {
        let (slot, true) = self.find(address) else { return None };
        match slot.known.load(Acquire) {
            bits @ FIRST_PHASE.. => Some(Known::Phase(bits - FIRST_PHASE)),
            IGNORED => Some(Known::Ignored),
            _ => None,
        }
    }

    /// `None` forgets it, as when its code is unloaded. Returns `false` if the table is full.
    pub fn set(&self, address: usize, known: Option<Known>) -> bool {
        let slot = loop {
            match self.find(address) {
                (slot, true) => break slot,
                _ if self.used.load(Relaxed) >= MAX_ADDRESSES => return false,
                (slot, false) if slot.address.compare_exchange(0, address, Relaxed, Relaxed).is_ok() => {
                    self.used.fetch_add(1, Relaxed);
                    break slot;
                }
                _ => {}
            }
        };
        let bits = match known {
            Some(Known::Phase(id)) => id + FIRST_PHASE,
            Some(Known::Ignored) => IGNORED,
            None => UNKNOWN,
        };
        slot.known.store(bits, Release);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_refuses_new_addresses_and_keeps_the_old() {
        static TABLE: Table = Table::new();
        let address = |number: usize| 0x40_0000 + number * 48;
        let phase = |number: usize| Some(Known::Phase(number as u64));
        assert!((0..MAX_ADDRESSES).all(|number| TABLE.set(address(number), phase(number))));
        assert!(!TABLE.set(1, Some(Known::Ignored)) && TABLE.get(1).is_none());
        assert!((0..MAX_ADDRESSES).all(|number| TABLE.get(address(number)) == phase(number)));
        assert!(TABLE.set(address(7), None) && TABLE.get(address(7)).is_none());
    }
}
