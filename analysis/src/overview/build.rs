//! From each stream's part to the whole overview.

use std::collections::BTreeMap;

use ppamltracer_format::definitions::Kind;
use serde::Serialize;

use super::block::{Content, Row};
use super::charts::{PhaseCharts, STEPS, Series, keep_first};
use super::lanes::{Lane, Lanes};
use super::part::{MAX_COUNTER_LANES, Part};
use super::plan::{Limits, MAX_COUNTERS, MAX_PHASES, Plan};
use super::slowest::SlowCalls;
use super::timeline::{Joiner, Rows};
use crate::calls::walk_in_parallel;
use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::summary::Summary;
use crate::trace::{Stream, Trace};

const LIMITS: Limits = Limits { lanes: 200, depth: 40 };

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
    slowest: Vec<SlowCalls>,
    counters: Vec<(Name, Vec<(Name, Series)>)>,
    #[serde(skip)]
    omissions: Vec<String>,
}

impl Overview {
    /// So many of the summary's phases have an index of their own. All smaller ones share the next.
    pub const MAX_PHASES: usize = MAX_PHASES;

    /// Reads the trace again, into about `max_blocks` blocks. `summary` is its own, with the lanes.
    pub fn of(trace: &Trace, summary: &Summary, max_blocks: usize) -> Result<Self> {
        Self::with(trace, summary, LIMITS, |stream| Joiner::new(share_of(max_blocks, stream, trace), 0))
    }

    pub(super) fn with<'a, R: Rows>(
        trace: &'a Trace,
        summary: &Summary,
        limits: Limits,
        new_rows: impl Fn(&Stream) -> R + Sync,
    ) -> Result<Self> {
        let plan = Plan::new(trace, summary, limits);
        let (mut phases, mut lanes) = (plan.empty_charts.clone(), Lanes::new(limits.lanes));
        let mut slowest = vec![SlowCalls::default(); phases.len()];
        let mut counters = vec![BTreeMap::<Name, Series>::new(); plan.counters.len()];
        let (mut lacks_depth, mut lacks_series) = (false, false);
        let read = |stream: &'a Stream| {
            let mut part = Part::new(&plan, new_rows(stream));
            let mut tables = walk_in_parallel(trace, stream, &mut part)?.tables;
            if let Some(folded) = stream.folded.as_ref().filter(|_| summary.span.1 > stream.whole_until()) {
                part.take_figures(trace, folded, &mut tables);
            }
            let lanes = lanes_of(trace, part.rows.finish()?, &plan, &tables);
            Ok((lanes, part.phases, part.counters, [part.lacks_depth, part.lacks_series], tables))
        };
        trace.for_each_stream(read, |stream, (its_lanes, its_phases, its_counters, lacks, tables)| {
            for (index, part) in its_phases.into_iter().enumerate().filter_map(|(index, it)| Some((index, it?))) {
                phases[index].absorb(&part.charts.finish());
                slowest[index].add(part.slowest.0);
            }
            for (&(counter, lane), series) in &its_counters {
                counters[counter].entry(tables.name(Kind::Lane, lane).clone()).or_default().absorb(series);
                lacks_series |= keep_first(&mut counters[counter], MAX_COUNTER_LANES);
            }
            its_lanes.into_iter().for_each(|(rank, index, lane)| lanes.add(rank, (stream.id, index), lane));
            (lacks_depth, lacks_series) = (lacks_depth | lacks[0], lacks_series | lacks[1]);
        })?;
        let Limits { lanes: most, depth } = limits;
        let omissions = [
            (lanes.lacks_some || summary.lane_count > most, format!("The timeline has the {most} busiest lanes.")),
            (lacks_depth, format!("The timeline leaves out calls more than {depth} deep.")),
            (summary.counters.len() > MAX_COUNTERS, format!("The {MAX_COUNTERS} most sampled counters have charts.")),
            (lacks_series, format!("A counter's chart has {MAX_COUNTER_LANES} of its lanes.")),
        ];
        let (lanes, rows_of) = lanes.finish();
        for call in slowest.iter_mut().flat_map(|calls| &mut calls.0) {
            let (lane, depth) = call.place;
            call.row = rows_of.get(&lane).filter(|rows| depth < rows.1).map(|rows| rows.0 + depth);
        }
        let counters = plan.counters.iter().zip(counters).map(|(&name, lanes)| (name.clone(), Vec::from_iter(lanes)));
        Ok(Self {
            tick_ns: 1e9 / trace.ticks_per_second as f64,
            span: plan.span,
            steps: STEPS,
            lanes,
            phases,
            slowest,
            counters: counters.collect(),
            omissions: omissions.into_iter().filter_map(|(applies, text)| applies.then_some(text)).collect(),
        })
    }

    pub(super) fn rows(&self) -> impl Iterator<Item = &Row> {
        self.lanes.iter().flat_map(|lane| &lane.rows)
    }

    /// If the timeline has blocks of several calls, the length that they stay under.
    pub fn grain_ns(&self) -> Option<u64> {
        let blocks =
            self.lanes.iter().filter(|lane| !lane.is_sliced).flat_map(|lane| &lane.rows).flat_map(|row| &row.0);
        let longest = blocks.filter(|block| matches!(block.content, Content::Joined(_))).map(|block| block.len()).max();
        longest.map(|ticks| ((ticks as f64 + 1.0) * self.tick_ns) as u64)
    }

    /// What is left out, in sentences.
    pub fn omissions(&self) -> &[String] {
        &self.omissions
    }
}

/// With each one's rank and index. A folded stream's self times stand under the name of its busiest lane.
fn lanes_of(trace: &Trace, rows: Vec<Vec<Row>>, plan: &Plan<'_>, tables: &Tables<'_>) -> Vec<(usize, usize, Lane)> {
    let stream = tables.stream;
    let is_folded = stream.is_folded && plan.summary.span.1 > stream.whole_until();
    let kept_from = is_folded.then(|| stream.whole_until().saturating_sub(plan.origin));
    let lane = |(index, rows)| {
        let name = tables.name(Kind::Lane, index).clone();
        (plan.lanes[&name], index, Lane { name, rows, kept_from, is_sliced: false })
    };
    let mut lanes = Vec::from_iter(rows.into_iter().enumerate().filter(|(_, rows)| !rows.is_empty()).map(lane));
    if let Some(folded) = stream.folded.as_ref().filter(|_| is_folded)
        && let Some((rank, index, Lane { name, .. })) = lanes.iter().min_by_key(|lane| lane.0)
    {
        let name = if lanes.len() > 1 { Name::new([name.as_bytes(), b" and others"].concat()) } else { name.clone() };
        let rows = vec![plan.sliced_row(folded, &Tables::of_folded(trace, stream, folded))];
        lanes.push((*rank, *index, Lane { name, rows, kept_from: None, is_sliced: true }));
    }
    lanes
}

/// Half of the blocks are shared equally, and half by size.
fn share_of(blocks: usize, stream: &Stream, trace: &Trace) -> usize {
    let by_size = stream.stored_len as f64 / trace.progress.total().max(1) as f64;
    (blocks as f64 * by_size.midpoint(1.0 / trace.streams.len() as f64)) as usize
}
