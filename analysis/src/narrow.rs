//! Choosing the part of a trace to read.

use std::collections::BTreeSet;
use std::ops::Range;

use ppamltracer_format::definitions::Kind;

use crate::error::{Error, Result};
use crate::name::{Name, choices};
use crate::selection::{Narrowing, Selection};
use crate::trace::Trace;

impl Trace {
    /// Makes all that is read from now on cover only the selection. Where a size budget has folded calls, a stretch
    /// widens to whole slices of time, since only those have figures.
    pub fn narrow(&mut self, selection: Selection) -> Result<()> {
        self.narrow_for_calls(selection)?;
        let Some(Narrowing { mut selection, ticks: asked, .. }) = self.narrowing.take() else { return Ok(()) };
        let ticks = self.in_whole_slices(asked.clone());
        let is_widened = ticks != asked;
        if is_widened {
            let first = self.first_tick()?;
            let ns_at = |tick: u64| Some(self.to_ns(tick.saturating_sub(first)));
            selection.from_ns = selection.from_ns.and(ns_at(ticks.start));
            selection.to_ns = selection.to_ns.and(ns_at(ticks.end));
        }
        self.narrowing = Some(Narrowing { selection, ticks, is_widened });
        Ok(())
    }

    /// Widening for one stream may reach into another's slices, so this goes on until none needs more.
    fn in_whole_slices(&self, mut ticks: Range<u64>) -> Range<u64> {
        loop {
            let before = ticks.clone();
            for folded in self.streams.iter().filter_map(|stream| stream.folded.as_ref()) {
                let (slices, (first, last)) = (&folded.slices, folded.figures.span.unwrap_or_default());
                if ticks.is_empty() || ticks.end <= folded.whole.until.max(first) || ticks.start > last {
                    continue;
                }
                let (start, end) = match slices.has_times {
                    true => (
                        slices.start_of(slices.index_at(ticks.start)),
                        slices.start_of(slices.index_at(ticks.end - 1) + 1),
                    ),
                    false => (0, u64::MAX),
                };
                ticks = ticks.start.min(start.max(first))..ticks.end.max(end.min(last.saturating_add(1)));
            }
            if ticks == before {
                return ticks;
            }
        }
    }

    /// The same for those who read single calls, and no figures. A stretch stays as it is.
    pub fn narrow_for_calls(&mut self, mut selection: Selection) -> Result<()> {
        self.narrowing = None;
        if selection != Selection::default() {
            selection.phases = selection.phases.iter().map(|name| self.defined_phase(name)).collect::<Result<_>>()?;
            let first = self.first_tick()?;
            let tick_at = |ns: u64| {
                let ticks = (u128::from(ns) * u128::from(self.ticks_per_second)).div_ceil(1_000_000_000);
                first.saturating_add(ticks.try_into().unwrap_or(u64::MAX))
            };
            let from = selection.from_ns.map_or(0, tick_at);
            let ticks = from..selection.to_ns.map_or(u64::MAX, tick_at).max(from);
            self.narrowing = Some(Narrowing { selection, ticks, is_widened: false });
        }
        Ok(())
    }

    /// `wanted` may also be spelled as tables show it.
    fn defined_phase(&self, wanted: &Name) -> Result<Name> {
        let definitions = self.streams.iter().filter_map(|stream| stream.local.as_ref()).chain([&self.definitions]);
        let all = definitions.flat_map(|definitions| &definitions.named);
        let phases: BTreeSet<&Name> = all.filter(|(id, _)| id.0 == Kind::Phase).map(|(_, phase)| &phase.name).collect();
        let found = phases.get(wanted).or_else(|| phases.iter().find(|name| name.to_string() == wanted.to_string()));
        found.map(|&name| name.clone()).ok_or_else(|| {
            Error::about(self.base(), format!("no phase is named {}; it has {}", wanted.quoted(), choices(&phases)))
        })
    }
}
