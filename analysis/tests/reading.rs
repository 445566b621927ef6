//! Random traces in every spelling, read whole and in parts, against the calls that they were made from.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use ppamltracer_analysis::{Detail, Name, Selection, Summary, Trace};

const PHASES: [u32; 4] = [1, 0xf, 0x1a, 0x12345];
const LANES: [u32; 3] = [1, 2, 0xabc];

struct Call {
    phase: u32,
    start: u64,
    end: u64,
    parent_phase: Option<u32>,
    is_outermost: bool,
}

/// Writes a trace with ticks of a nanosecond. Returns its calls and its first tick.
fn write_trace(base: &Path, events: usize, random: &mut Rng) -> (Vec<Call>, u64) {
    let first = [1, 0xfff0, 0x6_0000_0000_fff0, 0x7000_0000_0000_0000][random.usize(..4)];
    let (oddness, newline) = ([0, 3, 300][random.usize(..3)], ["\n", "\r\n"][random.usize(..2)]);
    let (mut text, mut tick, mut lane) = (format!("{first:x}{newline}*1{newline}"), first, 0);
    let (mut stacks, mut calls) = (LANES.map(|_| Vec::<Call>::new()), Vec::new());
    for _ in 0..events {
        let is_odd = oddness > 0 && random.u32(..oddness) == 0;
        let mut line =
            |short: String, odd: String| write!(text, "{}{newline}", if is_odd { odd } else { short }).unwrap();
        let (is_later, is_elsewhere) = (random.bool(), random.u32(..20) == 0);
        if is_later {
            tick += random.u64(..1 << 26) >> random.u32(..40).min(25);
            line(format!("{tick:x}"), format!(" {tick:020x}"));
        }
        if is_elsewhere || (is_later && random.u32(..50) > 0) {
            lane = if is_elsewhere { random.usize(..LANES.len()) } else { lane };
            line(format!("*{:x}", LANES[lane]), format!("*{:x} ", LANES[lane]));
        }
        let stack = &mut stacks[lane];
        if let Some(call) = stack.pop_if(|_| random.u32(..100) < 55) {
            line(format!("L{:x}", call.phase), ["L", "LEAVE ", "L0X4"][random.usize(..3)].to_owned());
            calls.push(Call { end: tick, ..call });
        } else {
            let phase = PHASES[random.usize(..PHASES.len())];
            line(format!("E{phase:x}"), format!("ENTER {phase:x} SCL 1"));
            let (parent_phase, is_outermost) =
                (stack.last().map(|it| it.phase), stack.iter().all(|it| it.phase != phase));
            stack.push(Call { phase, start: tick, end: 0, parent_phase, is_outermost });
        }
    }
    calls.extend(stacks.into_iter().flatten().map(|call| Call { end: tick, ..call }));
    let phases: String = PHASES.map(|id| format!("DF{id:x}G0NM\"{id}\"\n")).concat();
    fs::write(base.with_extension("0.def"), format!("DTR3b9aca00\nDP1\nDP2\nDPabc\n{phases}")).unwrap();
    fs::write(base.with_extension("otf"), "1:1,2,abc\n").unwrap();
    fs::write(base.with_extension("1.events"), text).unwrap();
    (calls, first)
}

/// Calls, total and self time by phase, within a stretch.
fn expected(calls: &[Call], from: u64, to: u64) -> BTreeMap<String, [u64; 3]> {
    let mut sums = BTreeMap::<String, [u64; 3]>::new();
    for call in calls.iter().filter(|call| call.start < to && (call.start >= from || call.end > from)) {
        let length = call.end.min(to) - call.start.max(from);
        let [count, total, own] = sums.entry(call.phase.to_string()).or_default();
        (*count, *total, *own) = (*count + 1, *total + length * u64::from(call.is_outermost), own.wrapping_add(length));
        if let Some(parent) = call.parent_phase {
            let own = &mut sums.entry(parent.to_string()).or_default()[2];
            *own = own.wrapping_sub(length);
        }
    }
    sums
}

fn found(trace: &Trace) -> BTreeMap<String, [u64; 3]> {
    let summary = Summary::of(trace, &Detail::default()).unwrap();
    assert!(summary.complete && summary.unmatched_stops == 0, "{:?}", summary.warnings);
    summary.phases.iter().map(|row| (row.name.to_string(), [row.calls, row.total_ns, row.self_ns])).collect()
}

#[test]
fn a_trace_and_any_part_of_it_have_the_figures_of_its_calls() {
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().join("t");
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        // The large ones are read by several threads.
        let (calls, first) = write_trace(&base, if seed % 50 == 0 { 500_000 } else { 400 }, &mut random);
        let mut trace = Trace::open(&base).unwrap();
        assert_eq!(found(&trace), expected(&calls, 0, u64::MAX), "seed {seed}");

        // A stretch that starts and ends inside calls, one tick after some event.
        let [a, b] = [0; 2].map(|_| calls[random.usize(..calls.len())].start + 1);
        let (from, to, mut part) = (a.min(b), a.max(b) + 1, Selection::default());
        if calls.iter().any(|call| call.end == from) {
            continue;
        }
        (part.from_ns, part.to_ns) = (Some(from - first), Some(to - first));
        part.phases.extend(PHASES.iter().filter(|_| random.u32(..4) == 0).map(|id| Name::new(id.to_string())));
        let mut wanted = expected(&calls, from, to);
        wanted.retain(|name, _| part.phases.is_empty() || part.phases.contains(&Name::new(name)));
        trace.narrow(part).unwrap();
        assert_eq!(found(&trace), wanted, "seed {seed}");
    }
}
