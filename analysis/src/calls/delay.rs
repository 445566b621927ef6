//! The part of a delay that falls in a stretch of time.

use std::ops::Range;

use ppamltracer_format::delay::{Cause, Delay, Delays};

/// Nothing says when in its `span` a delay fell, so what may be on either side of a cut is unknown.
pub fn within(delay: Delay, span: Range<u64>, stretch: &Range<u64>) -> Delays {
    // Children may run side by side, so their time has no span of its own. It counts where they were waited for.
    if delay.cause == Cause::Children {
        return if stretch.start < span.end && span.end <= stretch.end { Delays::of(delay) } else { Delays::default() };
    }
    let inside = span.end.min(stretch.end).saturating_sub(span.start.max(stretch.start));
    let outside = span.end - span.start - inside;
    let bounds = |ticks: u64| (ticks.saturating_sub(outside).min(inside), ticks.min(inside));
    let (least, most) = bounds(delay.ticks);
    let mut delays = Delays::of(Delay { ticks: least, queued: delay.queued.map(|it| bounds(it).0), ..delay });
    if !matches!(delay.cause, Cause::Pause | Cause::Stall | Cause::Hooks) {
        let (least_queued, most_queued) = bounds(delay.queued.unwrap_or(0));
        delays.absorb(Delays { unknown: most - least, maybe_queued: most_queued - least_queued, ..Delays::default() });
    }
    delays
}
