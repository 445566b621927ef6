//! Warnings that wall times are not the program's own work.

use std::cmp::Reverse;

use super::parts::is_much_overhead;
use super::tally::Tally;
use crate::otf2::Pauses;
use crate::trace::Trace;
use crate::words::list;

/// Less waiting than this is not worth a word.
const NOTICEABLE_WAIT_NS: u64 = 50_000_000;

fn percent(part: u64, whole: u64) -> u64 {
    (100.0 * part as f64 / whole.max(1) as f64).round() as u64
}

fn seconds(ns: u64) -> String {
    format!("{:.2} s", ns as f64 / 1e9)
}

/// The CPU time and the time queued, of the lanes that have CPU times.
fn ran_and_queued(trace: &Trace, tally: &Tally) -> (u64, u64) {
    let lanes = tally.lanes.values().map(|(lane, _)| lane.as_lane().parts(trace));
    let known = lanes.filter_map(|lane| Some((lane.cpu_ns?, lane.queued_ns.unwrap_or(0))));
    known.fold((0, 0), |sum: (u64, u64), lane| (sum.0.saturating_add(lane.0), sum.1.saturating_add(lane.1)))
}

pub fn short_of_cores(trace: &Trace, tally: &Tally) -> Option<String> {
    let (ran, queued) = ran_and_queued(trace, tally);
    // A sampler's own threads often share a core for a while, and a finding tells of that where it matters.
    let least_ns = if trace.has_fits() { ran.max(20 * NOTICEABLE_WAIT_NS) } else { (ran / 5).max(NOTICEABLE_WAIT_NS) };
    (queued > least_ns).then(|| {
        format!(
            "the run was short of cores: its threads ran for {} and waited {} for a core, so their work took {:.1}× as \
             long; read the CPU times, or run fewer threads and programs at once",
            seconds(ran),
            seconds(queued),
            1.0 + queued as f64 / ran.max(1) as f64
        )
    })
}

pub fn scattered_waits(trace: &Trace, tally: &Tally) -> Option<String> {
    let (ran, scattered) = (ran_and_queued(trace, tally).0, trace.to_ns(tally.scattered));
    (ran > 0 && scattered > (ran / 20).max(NOTICEABLE_WAIT_NS / 10)).then(|| {
        format!(
            "{:.1} ms of waiting came in pieces too short to place, so the CPU times of inner phases may be too high by \
             that much in all",
            scattered as f64 / 1e6
        )
    })
}

pub fn tracer_paused(trace: &Trace, tally: &Tally) -> impl Iterator<Item = String> {
    let (Pauses { flushing, switched_off }, (first, last)) = (tally.pauses, tally.span.unwrap_or_default());
    let ms = |ticks| trace.to_ns(ticks) as f64 / 1e6;
    let flushed = (flushing > (last - first) / 100).then(|| {
        format!(
            "the archive's tracer spent {:.1} ms writing its buffer on one lane, which counts as self time of the calls \
             that were open; give it more memory, as with SCOREP_TOTAL_MEMORY",
            ms(flushing)
        )
    });
    let switched = (switched_off > 0).then(|| {
        format!(
            "recording was off for {:.1} ms on one lane; the calls of that time are missing, and it counts as self time \
             of those that were open",
            ms(switched_off)
        )
    });
    flushed.into_iter().chain(switched)
}

pub fn overhead(trace: &Trace, tally: &Tally) -> Option<String> {
    let has_stages = trace.has_automatic_stages() && !tally.has_many_hooks(trace);
    let costly = tally.phases.iter().filter_map(|(name, phase)| {
        let (self_ns, net_ns) = (trace.to_ns(phase.account.times.own), phase.account.parts(trace).net_self_ns);
        // The automatic stages are long, so a few milliseconds in one of them mislead nobody.
        let is_trifle = self_ns.saturating_sub(net_ns) < NOTICEABLE_WAIT_NS && has_stages;
        (is_much_overhead(self_ns, net_ns) && !is_trifle)
            .then(|| (Reverse((percent(self_ns - net_ns, self_ns), self_ns)), name))
    });
    let mut costly = Vec::from_iter(costly);
    costly.sort();
    let shares = list(costly.iter().map(|(Reverse((percent, _)), name)| format!("{percent}% of {}", name.quoted())))?;
    if let Some(hooked) = tally.phases.values().find(|phase| phase.account.has_many_hooks(trace)) {
        let is_python = hooked
            .location
            .as_ref()
            .is_some_and(|(file, _)| file.as_bytes().ends_with(b".py") || file.as_bytes().starts_with(b"<"));
        let remedy = if is_python {
            "Python 3.12 and later have no such cost"
        } else {
            "to avoid it, compile with the flags of `pkg-config --variable=instrument_gcc ppamltracer`, or of instrument_clang"
        };
        return Some(format!(
            "tracing overhead is about {shares}, by self time, with the hooks of calls that are left out. Read the net \
             times, by which the phases are ranked; {remedy}"
        ));
    }
    let trust = if trace.has_measured_costs() {
        "as measured when the tracer opened; trust that correction to about a quarter of its size, for calls without values"
    } else {
        "by an estimate; that correction may be half or twice the truth"
    };
    Some(format!(
        "tracing overhead is about {shares}, by self time. Net times leave it out, {trust}, or put phases around larger \
         pieces of work"
    ))
}
