//! A location's own definitions, which say what the ids and times in its events stand for.

use std::collections::HashMap;

use super::wire::Input;

/// What a table maps.
#[derive(Clone, Copy)]
pub enum MappingKind {
    String = 0,
    Attribute = 1,
    Region = 3,
    Metric = 5,
    Parameter = 7,
    Context = 10,
}

#[derive(Default)]
struct Table {
    dense: Vec<u32>,
    sparse: HashMap<u32, u32>,
}

#[derive(Default)]
pub struct Local {
    tables: [Table; MappingKind::Context as usize + 1],
    /// Local times, rising, and what to add to each.
    offsets: Vec<(u64, i64)>,
}

impl Local {
    /// Takes in a record. A count in it decides no allocation: each entry must be there to be kept.
    pub fn take(&mut self, kind: u8, mut input: Input<'_>) -> Option<()> {
        if kind == 5 {
            let (mapped, count, is_sparse) = (input.u8()?, input.c64()?, input.u8()? == 1);
            let Some(table) = self.tables.get_mut(usize::from(mapped)) else { return Some(()) };
            for _ in 0..count {
                match (input.c64()? as u32, is_sparse) {
                    (local, true) => _ = table.sparse.insert(local, input.c64()? as u32),
                    (global, false) => table.dense.push(global),
                }
            }
            // A later release may add a field. More than that shows that entries were overwritten by shorter ones.
            (input.bytes.len() <= size_of::<u64>() + 1).then_some(())?;
        } else if kind == 6 {
            let (time, offset) = (input.fixed(8)?, input.c64()? as i64);
            self.offsets.last().is_none_or(|last| last.0 < time).then(|| self.offsets.push((time, offset)))?;
        }
        Some(())
    }

    #[inline(always)]
    pub fn global(&self, mapped: MappingKind, id: u32) -> u32 {
        let Table { dense, sparse } = &self.tables[mapped as usize];
        *dense.get(id as usize).or_else(|| if sparse.is_empty() { None } else { sparse.get(&id) }).unwrap_or(&id)
    }

    /// Goes along the line through the two offsets around it, or the nearest two. One alone is ignored.
    #[inline(always)]
    pub fn corrected(&self, time: u64) -> u64 {
        let [_, inner @ .., _] = &self.offsets[..] else { return time };
        let at = inner.partition_point(|offset| offset.0 < time);
        let ((from, first), (to, second)) = (self.offsets[at], self.offsets[at + 1]);
        let slope = second.wrapping_sub(first) as f64 / (to - from) as f64;
        let drift = (slope * time.wrapping_sub(from) as i64 as f64).round_ties_even() as i64;
        time.saturating_add_signed(first.saturating_add(drift))
    }
}
