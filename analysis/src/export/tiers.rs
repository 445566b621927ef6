//! Perfetto drops a call that starts 512 deep, and then takes its end for that of another. So a lane's deeper calls go on
//! further threads.

use ppamltracer_engine::slot;
use ppamltracer_format::definitions::Kind;

use crate::indexes::Tables;

/// Older importers stop at 255.
const DEPTH: usize = 250;

/// So many levels of a lane, which are one thread of the export.
#[derive(Clone, Copy)]
pub struct Tier {
    lane: usize,
    number: usize,
}

impl Tier {
    pub fn first(lane: usize) -> Self {
        Self { lane, number: 0 }
    }

    pub fn name(self, tables: &Tables<'_>) -> String {
        match (tables.name(Kind::Lane, self.lane), self.number) {
            (name, 0) => name.to_string(),
            (name, number) => format!("{name}, from depth {}", number * DEPTH),
        }
    }
}

/// The threads of one stream.
#[derive(Default)]
pub struct Tiers {
    /// Both are by the lane's index.
    depths: Vec<usize>,
    threads: Vec<Vec<Option<u64>>>,
}

impl Tiers {
    /// That of a call which starts now.
    pub fn enter(&mut self, lane: usize) -> Tier {
        let depth = slot(&mut self.depths, lane);
        *depth += 1;
        Tier { lane, number: (*depth - 1) / DEPTH }
    }

    /// That of the call which ends now.
    pub fn leave(&mut self, lane: usize) -> Tier {
        let depth = slot(&mut self.depths, lane);
        *depth = depth.saturating_sub(1);
        Tier { lane, number: *depth / DEPTH }
    }

    /// The id of a tier's thread, once it has been given one.
    pub fn thread(&mut self, tier: Tier) -> &mut Option<u64> {
        slot(slot(&mut self.threads, tier.lane), tier.number)
    }
}
