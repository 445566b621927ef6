//! The costs of each instruction that accessed memory.

/// Reads and writes in turn.
pub const EVENTS: [&str; 6] = ["Dr", "Dw", "D1mr", "D1mw", "DLmr", "DLmw"];

/// The counts of [`EVENTS`] by object and address. Within a part of a profile, few addresses repeat.
#[derive(Default)]
pub struct Accesses {
    pub rows: Vec<((u32, u64), [i64; 6])>,
    /// The length from which repeated addresses are joined.
    limit: usize,
}

impl Accesses {
    /// Counts beyond 63 bits are left to the row of unknown size.
    #[inline]
    pub fn add(&mut self, object: u32, address: u64, counts: [i128; 6]) {
        const LEAST_LIMIT: usize = 1 << 18;
        self.rows.push(((object, address), counts.map(|count| count.try_into().unwrap_or(0))));
        if self.rows.len() >= self.limit.max(LEAST_LIMIT) {
            self.rows.sort_unstable_by_key(|row| row.0);
            self.rows.dedup_by(|next, row| {
                (next.0 == row.0)
                    .then(|| row.1 = std::array::from_fn(|event| row.1[event].saturating_add(next.1[event])))
                    .is_some()
            });
            self.limit = 2 * self.rows.len();
        }
    }
}
