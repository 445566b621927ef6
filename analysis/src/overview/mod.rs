//! A trace of any size, reduced to what a page can draw.

mod charts;
mod part;
mod timeline;

use std::collections::BTreeMap;

use ppamltracer_format::definitions::Kind;
use serde::Serialize;

use crate::calls::walk_in_parallel;
use crate::error::Result;
use crate::name::Name;
use crate::summary::Summary;
use crate::trace::{Stream, Trace};
use charts::{ChartFiller, PhaseCharts, STEPS, Series, keep_first};
use part::{MAX_CHARTED_PHASES, MAX_COUNTER_LANES, MAX_COUNTERS, MAX_DEPTH, MAX_LANES, Part, Plan};
use timeline::Row;

/// The data of the report's timeline and charts. Times are ticks, and phases are indexes into the
/// summary's. Its shape is private to the report.
#[derive(Debug, Default, Serialize)]
pub struct Overview {
    tick_ns: f64,
    /// From the trace's start to that of the part shown, and to its end.
    span: (u64, u64),
    steps: usize,
    lanes: Vec<Lane>,
    phases: Vec<PhaseCharts>,
    counters: Vec<(Name, Vec<(Name, Series)>)>,
    #[serde(skip)]
    grain: u64,
    #[serde(skip)]
    omissions: Vec<String>,
}

#[derive(Debug, Serialize)]
struct Lane {
    name: Name,
    rows: Vec<Row>,
}

impl Overview {
    /// Reads the trace again, into about `max_blocks` blocks. `summary` is its own, with the lanes.
    pub fn of<'a>(trace: &'a Trace, summary: &Summary, max_blocks: usize) -> Result<Self> {
        let plan = Plan::new(trace, summary, max_blocks);
        let (tick_ns, span, phases) = (1e9 / trace.ticks_per_second as f64, plan.span, plan.empty_charts.clone());
        let mut overview = Self { tick_ns, span, steps: STEPS, phases, ..Self::default() };
        let mut lanes = BTreeMap::new();
        let mut counters = vec![BTreeMap::<Name, Series>::new(); plan.counters.len()];
        let (mut lacks_lanes, mut lacks_depth, mut lacks_series) = (summary.lane_count > MAX_LANES, false, false);
        let read = |stream: &'a Stream| {
            let mut part = Part::new(&plan, share_of(max_blocks, stream, trace));
            let mut tables = walk_in_parallel(trace, stream, &mut part)?.tables;
            if let Some(figures) = stream.figures.as_ref().filter(|_| summary.span.1 > stream.whole_until) {
                part.take_figures(figures, trace.whole_figures(stream).is_some(), &mut tables);
            }
            Ok((part, tables))
        };
        trace.for_each_stream(read, |stream, (part, tables)| {
            for (sum, charts) in overview.phases.iter_mut().zip(part.charts) {
                if let Some(charts) = charts.map(ChartFiller::finish) {
                    sum.histogram.absorb(&charts.histogram);
                    sum.series.absorb(&charts.series);
                }
            }
            for (&(counter, lane), series) in &part.counters {
                counters[counter].entry(tables.name(Kind::Lane, lane).clone()).or_default().absorb(series);
                lacks_series |= keep_first(&mut counters[counter], MAX_COUNTER_LANES);
            }
            for (index, rows) in part.timeline.lanes.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
                let name = tables.name(Kind::Lane, index).clone();
                lanes.insert((plan.lanes[&name], stream.id, index), Lane { name, rows });
            }
            lacks_lanes |= keep_first(&mut lanes, MAX_LANES);
            (lacks_depth, lacks_series) = (lacks_depth | part.lacks_depth, lacks_series | part.lacks_series);
            overview.grain = overview.grain.max(part.timeline.grain);
        })?;
        overview.lanes = lanes.into_values().collect();
        overview.lanes.sort_by_cached_key(|lane| natural_order(&lane.name));
        overview.counters =
            plan.counters.iter().zip(counters).map(|(&name, lanes)| (name.clone(), Vec::from_iter(lanes))).collect();
        let omissions = [
            (lacks_lanes, format!("The timeline has the {MAX_LANES} busiest lanes.")),
            (lacks_depth, format!("The timeline leaves out calls more than {MAX_DEPTH} deep.")),
            (
                summary.phases.len() > MAX_CHARTED_PHASES,
                format!("The {MAX_CHARTED_PHASES} largest phases have charts."),
            ),
            (summary.counters.len() > MAX_COUNTERS, format!("The {MAX_COUNTERS} most sampled counters have charts.")),
            (lacks_series, format!("A counter's chart has {MAX_COUNTER_LANES} of its lanes.")),
        ];
        overview.omissions = omissions.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect();
        Ok(overview)
    }

    /// If the timeline has blocks of several calls, the length that they stay under.
    pub fn grain_ns(&self) -> Option<u64> {
        (self.grain > 0).then_some((self.grain as f64 * self.tick_ns) as u64)
    }

    /// What is left out, in sentences.
    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }
}

/// Half of the blocks are shared equally, and half by size.
fn share_of(blocks: usize, stream: &Stream, trace: &Trace) -> usize {
    let by_size = stream.stored_len as f64 / trace.progress.total().max(1) as f64;
    (blocks as f64 * by_size.midpoint(1.0 / trace.streams.len() as f64)) as usize
}

/// Puts "chain 2" before "chain 10".
fn natural_order(name: &Name) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec())).collect()
}
