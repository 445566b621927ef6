//! The rises of the peak memory that one stream has seen, each with its call.

use ppamltracer_format::delay::PeakRise;

/// No recorder writes so many. It bounds what a damaged file can make us hold.
const MAX_RISES: usize = 10_000;

#[derive(Clone, Copy, Debug)]
pub struct PlacedRise {
    pub tick: u64,
    /// That of the innermost call, if there was one.
    pub phase: Option<usize>,
    pub rise: PeakRise,
}

#[derive(Clone, Debug, Default)]
pub struct StreamMemory {
    pub rises: Vec<PlacedRise>,
    /// The start and the phase of the latest call that was never stopped. A rise that ends in a kill is that call's.
    pub last_unfinished: Option<(u64, usize)>,
}

impl StreamMemory {
    pub(crate) fn add(&mut self, rise: PlacedRise) {
        if self.rises.len() < MAX_RISES && rise.rise.from_bytes < rise.rise.to_bytes {
            self.rises.push(rise);
        }
    }

    /// A lane's calls come from the innermost outwards, so of those that started in one tick, the first counts.
    pub(crate) fn note_unfinished(&mut self, start: u64, phase: usize) {
        if self.last_unfinished.is_none_or(|(latest, _)| start > latest) {
            self.last_unfinished = Some((start, phase));
        }
    }

    pub(crate) fn phases(&self) -> impl Iterator<Item = usize> {
        self.rises.iter().filter_map(|rise| rise.phase).chain(self.last_unfinished.map(|(_, phase)| phase))
    }
}
