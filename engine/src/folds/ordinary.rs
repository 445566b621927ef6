//! Most calls differ from the last on their path only in their times, and will not be kept. Adding each to a cell, a node, a
//! phase and a slice would be most of a drain's work, so they are first summed in one place.

use super::folded::Folded;
use super::slices::NumberStats;
use crate::histogram::bucket_of;
use crate::numbering::slot;
use crate::observer::{Exit, Piece};
use crate::sums::Times;
use crate::tree::Place;

/// Durations below this are counted here, and longer ones in their phase's histogram at once.
const FEW_TICKS: usize = 8;

/// What calls must share to be summed together, beside their node.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Likeness {
    cell: u32,
    parent: u32,
    is_outermost: bool,
    is_to_count: bool,
}

impl Likeness {
    #[inline(always)]
    fn of(piece: &Piece<'_>, Place { parent, is_to_count, .. }: Place) -> Self {
        Self { cell: piece.cell as u32, parent, is_outermost: piece.is_outermost, is_to_count }
    }
}

/// Some ordinary calls of one node.
#[derive(Clone, Copy, Default)]
struct Alike {
    likeness: Likeness,
    phase: u32,
    caller: Option<u32>,
    /// A call is ordinary if it starts at the first of these or later, and is shorter than the second.
    earliest: u64,
    too_long: u64,
    calls: u64,
    total: u64,
    own: u64,
    nested: u64,
    children: u64,
    min: u64,
    max: u64,
    short_calls: [u32; FEW_TICKS],
}

/// The ordinary calls of the latest slice that are not in the figures yet.
#[derive(Default)]
pub struct Ordinary {
    by_node: Vec<Alike>,
    /// The nodes that take calls.
    in_use: Vec<u32>,
}

impl Ordinary {
    /// `false` if it is not ordinary. The piece ends within the latest slice.
    #[inline(always)]
    pub fn try_add(&mut self, piece: &Piece<'_>, place: Place, folded: &mut Folded) -> bool {
        let (ticks, Some(sums)) = (piece.end - piece.start, self.by_node.get_mut(place.node as usize)) else {
            return false;
        };
        let is_plain =
            piece.exit == Exit::Stopped && piece.folded.is_none() && piece.values.is_empty() && piece.delays.is_none();
        if !is_plain
            || ticks >= sums.too_long
            || piece.start < sums.earliest
            || sums.likeness != Likeness::of(piece, place)
        {
            return false;
        }
        match sums.short_calls.get_mut(ticks as usize).filter(|count| ticks < FEW_TICKS as u64 && **count < u32::MAX) {
            Some(count) => *count += 1,
            None => folded.figures.phases[piece.phase].calls.durations.add_to_bucket(bucket_of(ticks), 1),
        }
        sums.calls += 1;
        sums.total = sums.total.wrapping_add(ticks);
        sums.own = sums.own.wrapping_add(piece.own);
        sums.nested += piece.nested;
        sums.children += piece.children;
        sums.min = sums.min.min(ticks);
        sums.max = sums.max.max(ticks);
        true
    }

    /// From now on, calls like this one are ordinary if they start at `earliest` or later and are not `too_long`.
    pub fn expect(&mut self, piece: &Piece<'_>, place: Place, (earliest, too_long): (u64, u64), folded: &mut Folded) {
        let (sums, likeness) = (slot(&mut self.by_node, place.node as usize), Likeness::of(piece, place));
        if sums.too_long == 0 {
            self.in_use.push(place.node);
        }
        if sums.too_long == 0 || sums.likeness != likeness {
            sums.add_to(folded, place.node);
            let (phase, caller) = (piece.phase as u32, piece.caller.map(|caller| caller as u32));
            *sums = Alike { likeness, phase, caller, min: u64::MAX, ..Alike::default() };
        }
        sums.earliest = earliest;
        sums.too_long = too_long;
    }

    /// Afterwards no call is ordinary until it is expected again.
    pub fn move_into(&mut self, folded: &mut Folded) {
        for node in self.in_use.drain(..) {
            std::mem::take(&mut self.by_node[node as usize]).add_to(folded, node);
        }
    }
}

impl Alike {
    fn add_to(&self, Folded { figures, slices, .. }: &mut Folded, node: u32) {
        let Self { likeness, calls, total, own, nested, children, min, max, .. } = *self;
        let Some(tree) = figures.tree.as_mut().filter(|_| calls > 0) else { return };
        let within_another = Times { calls, own, children, ..Times::default() };
        let outermost = Times { total, outermost: calls, nested, ..within_another };
        let times = |is_outermost: bool| if is_outermost { outermost } else { within_another };
        figures.cells[likeness.cell as usize].sums.times.absorb(times(likeness.is_outermost));
        let of_node = Times { calls: if likeness.is_to_count { calls } else { 0 }, ..times(node != likeness.parent) };
        tree.tree.nodes[node as usize].sum.times.absorb(of_node);

        let phase = self.phase as usize;
        let group = &mut figures.phases[phase].calls;
        for (ticks, &count) in self.short_calls.iter().enumerate().filter(|(_, count)| **count > 0) {
            group.durations.add_to_bucket(ticks, count.into());
        }
        group.durations.sum += u128::from(total);
        group.durations.min = group.durations.min.min(min);
        group.durations.max = group.durations.max.max(max);
        group.own = group.own.wrapping_add(own);

        let index = self.earliest >> slices.bits;
        slices.add_time(index, total, phase, self.caller.map(|caller| caller as usize), likeness.is_outermost);
        let started = NumberStats { count: calls, sum: total as f64, min: min as f64, max: max as f64 };
        slices.of_phase(phase, index).started.absorb(started);
    }
}
