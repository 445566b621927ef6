//! Choosing the part of a trace to read.

use std::collections::BTreeSet;

use ppamltracer_format::definitions::Kind;

use crate::error::{Error, Result};
use crate::name::{Name, choices};
use crate::selection::{Narrowing, Selection};
use crate::trace::Trace;

impl Trace {
    /// Makes all that is read from now on cover only the selection.
    pub fn narrow(&mut self, mut selection: Selection) -> Result<()> {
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
            self.narrowing = Some(Narrowing { selection, ticks });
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
