//! Reads the text of one of our streams, pairs its records, and hands each call to the sums and the keeper.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::mem;

use super::call::{self, Call, Crossing, Value, Values};
use super::checkpoint::{Checkpoint, Frame, Lane, Prefix, Progress};
use super::figures::Figures;
use super::keeper::{FIRST_FEW, Keeper};
use super::sums::{Context, Sums};
use super::usual::{self, Bounds, Cursor};
use crate::decode::{self, Content, Line};
use crate::delay::{Cause, Comment, Delay, Delays};
use crate::encode::{self, Mark};
use crate::scanner::for_each_chunk;
use crate::tokens::{Stamp, first_line};

/// A run is cut into at least half as many slices as it may have.
const SLICES: std::ops::RangeInclusive<u64> = 8..=400;
/// No less than a slice takes on disk, while a checkpoint is being replaced.
const SLICE_COST: u64 = 32;
/// Beyond this many, the sites are made again as they are needed.
const MAX_SITES: usize = 1 << 18;

pub struct Folder {
    sums: Sums,
    keeper: Keeper,
    /// The bytes that its slices and kept calls may take.
    allowance: u64,
    /// The current lane is kept out of `lanes`.
    lane: Lane,
    lanes: BTreeMap<u32, Lane>,
    changed_lanes: BTreeSet<u32>,
    progress: Progress,
    prefix: Prefix,
    /// The text that it reads is in the events file.
    is_in_prefix: bool,
    is_batch: bool,
    /// How much text it had read at the last checkpoint, and the offset that it was given then.
    saved: (u64, u64),
    /// Calls that started before this tick may be first, or around one that is kept.
    usual_from: u64,
    longest_in_slice: Option<u64>,
    stamp: Stamp,
    /// Key-values wait for their record.
    values: Values,
    bytes: Vec<u8>,
    mark: Option<(Mark, u32)>,
}

/// A stream at its end.
pub struct Finished {
    pub figures: Figures,
    pub prefix: Prefix,
    pub is_batch: bool,
    kept: Vec<Call>,
    last_tick: u64,
}

impl Finished {
    /// What follows the prefix in the events file.
    pub fn text(&self, first_lane: u32) -> Vec<u8> {
        [call::text(&self.kept, self.prefix.end), encode::ending(self.last_tick, first_lane, [], true)].concat()
    }

    /// In place of that, if the calls came in batches.
    pub fn batch_log(&self) -> Vec<u8> {
        call::batch_log(&self.kept)
    }
}

impl Folder {
    pub fn new(allowance: u64) -> Self {
        let progress = Progress { first_few: FIRST_FEW, ..Progress::default() };
        Self::resume(Checkpoint { progress, ..Checkpoint::default() }, allowance)
    }

    pub fn resume(checkpoint: Checkpoint, allowance: u64) -> Self {
        let Checkpoint { to, prefix, is_batch, figures, progress, kept, mut lanes, .. } = checkpoint;
        let mut sums = Sums::new(figures);
        for (&id, lane) in &mut lanes {
            lane.frames.iter_mut().fold(Context::root(id), |outer, frame| {
                frame.site = sums.site(outer, frame.phase);
                let site = &sums.sites[frame.site as usize];
                sums.open[site.cell as usize] += 1;
                site.inner
            });
        }
        Self {
            usual_from: sums.settled.span.map_or(0, |span| span.1.saturating_add(1)),
            sums,
            keeper: Keeper::new(kept, progress.long_enough, progress.first_few, allowance / 2),
            allowance,
            lane: lanes.remove(&progress.lane).unwrap_or_default(),
            lanes,
            changed_lanes: BTreeSet::new(),
            progress,
            prefix,
            is_in_prefix: false,
            is_batch,
            saved: (progress.read, to),
            longest_in_slice: None,
            stamp: Stamp::NONE,
            values: Values::new(),
            bytes: Vec::new(),
            mark: None,
        }
    }

    /// Goes on with whole lines that the events file has too. None may come after [`Folder::fold`].
    pub fn follow(&mut self, text: &[u8]) {
        self.is_in_prefix = true;
        self.read(text);
        self.is_in_prefix = false;
        self.prefix = Prefix { len: self.progress.read, end: self.progress.read, tick: self.progress.tick };
        self.usual_from = self.progress.tick.saturating_add(1);
    }

    /// The same from a file.
    pub fn follow_all(&mut self, text: impl Read) -> io::Result<()> {
        for_each_chunk(text, |lines| self.follow(lines))
    }

    /// Goes on with whole lines that nothing else will have.
    pub fn fold(&mut self, text: &[u8]) {
        self.read(text);
    }

    /// The same for an arranged batch, in which `twins` stand for other lanes.
    pub fn fold_batch(&mut self, text: &[u8], twins: Vec<(u32, u32)>) {
        (self.is_batch, self.progress.tick, self.sums.twins) = (true, 0, twins);
        self.sums.move_phases();
        (self.sums.slice, self.longest_in_slice) = (0, None);
        self.read(text);
        self.sums.move_sites();
    }

    /// How much text it has read.
    pub fn len(&self) -> u64 {
        self.progress.read
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tick at which its writer was last seen alive. A batch says nothing of that.
    pub fn last_event(&self) -> u64 {
        if self.is_batch { 0 } else { self.progress.tick }
    }

    /// The lane, the phase and the start of each open call, outermost first on each lane.
    pub fn open_calls(&self) -> impl Iterator<Item = (u32, u32, u64)> {
        let lanes = self.lanes.iter().chain([(&self.progress.lane, &self.lane)]);
        let start = |frame: &Frame| frame.call.as_ref().map_or(frame.start, |call| call.start);
        lanes.flat_map(move |(&id, lane)| lane.frames.iter().map(move |frame| (id, frame.phase, start(frame))))
    }

    fn slices(&self) -> u64 {
        (self.allowance / 2 / SLICE_COST / self.sums.series_count().max(1) as u64).clamp(*SLICES.start(), *SLICES.end())
    }

    fn cover(&mut self, ticks: Option<(u64, u64)>) {
        let slices = self.slices();
        self.sums.cover(ticks, slices);
    }

    fn read(&mut self, text: &[u8]) {
        let time = |line| if let Some(Line::Time(tick)) = line { Some(tick) } else { None };
        let ticks = decode::lines(text).find_map(time).zip(decode::last_time(text));
        self.cover(ticks.filter(|(first, last)| first <= last));
        let (start, mut rest) = (self.progress.read, text);
        loop {
            if self.values.is_empty() && self.mark.is_none() && self.lane.suspended.is_empty() {
                rest = &rest[self.take_usual(rest, start + (text.len() - rest.len()) as u64)..];
            }
            self.progress.read = start + (text.len() - rest.len()) as u64;
            if rest.is_empty() {
                return;
            }
            rest = &rest[self.take_any(rest).min(rest.len())..];
        }
    }

    /// Takes plain enters and leaves, and times like the last, from the place `place`. Returns their length.
    fn take_usual(&mut self, rest: &[u8], place: u64) -> usize {
        let mut cursor = Cursor { rest, tick: self.progress.tick, context: self.context() };
        let (first, last) = self.sums.fresh.ticks_of(self.sums.slice);
        let from = first.max(self.usual_from);
        let starts = last.saturating_add(1).saturating_sub(from);
        let kept_from = self.keeper.long_enough.min(self.longest_in_slice.map_or(0, |it| it.saturating_add(1)));
        let short_below = if self.is_in_prefix { u64::MAX } else { kept_from };
        let bounds = Bounds { from, starts, short_below, stamp: self.stamp };
        let len = usual::take(&mut cursor, place, &bounds, &mut self.sums, &mut self.lane);
        self.progress.tick = cursor.tick;
        len
    }

    fn context(&self) -> Context {
        self.lane.frames.last().map_or(Context::root(self.progress.lane), |it| self.sums.sites[it.site as usize].inner)
    }

    /// Takes one line, or a time and its lane. Returns the length.
    fn take_any(&mut self, text: &[u8]) -> usize {
        let line = first_line(text);
        match decode::line(line) {
            Some(Line::Time(tick)) => {
                self.progress.tick = self.progress.tick.max(tick);
                let next = first_line(text.get(line.len() + 1..).unwrap_or_default());
                if let (Some(Line::Lane(lane)), Some(window)) = (decode::line(next), text.first_chunk()) {
                    self.turn_to(lane);
                    self.stamp = Stamp::new(window, tick, line.len(), line.len() + next.len() + 2);
                    return line.len() + next.len() + 2;
                }
            }
            Some(Line::Lane(lane)) => self.turn_to(lane),
            Some(Line::Value(key, content)) => self.take_value(key, content),
            Some(Line::Comment(comment)) => self.take_comment(comment),
            Some(Line::Blank) | None => {}
            Some(record) => {
                let (values, mark) = (mem::take(&mut self.values), self.mark.take());
                match (record, mark) {
                    (Line::Enter(phase), _) => self.enter(phase, values, matches!(mark, Some((Mark::Continued, _)))),
                    (Line::Leave(_), _) => self.leave(values, mark.map(|mark| mark.0)),
                    (Line::Sample { counter, bits }, _) => {
                        self.sums.add_sample(self.progress.lane, counter, self.progress.tick, f64::from_bits(bits));
                    }
                    (Line::NoOp, Some((Mark::Unmatched, it))) => *self.sums.fresh.unmatched.entry(it).or_default() += 1,
                    _ => {}
                }
            }
        }
        line.len() + 1
    }

    fn turn_to(&mut self, id: u32) {
        if id != self.progress.lane {
            let last = mem::replace(&mut self.progress.lane, id);
            let next = self.lanes.get_mut(&id).map(mem::take).unwrap_or_default();
            self.lanes.insert(last, mem::replace(&mut self.lane, next));
            self.changed_lanes.insert(last);
            self.stamp = Stamp::NONE;
        }
    }

    fn take_comment(&mut self, comment: Comment) {
        self.sums.fresh.load.take_in(comment);
        if let Comment::Delay(delay) = comment {
            let from = delay.owner_started_by(self.progress.tick);
            self.lane.delays.add(self.lane.frames.partition_point(|frame| frame.start <= from), Delays::of(delay));
        }
    }

    fn take_value(&mut self, key: u32, content: Content<'_>) {
        let value = match (content, Mark::ALL.into_iter().find(|&mark| mark as u32 == key)) {
            (Content::Int(int), Some(mark)) => return self.mark = Some((mark, int as u32)),
            (Content::Int(int), None) => Value::Int(int),
            (Content::Float(float), _) => Value::Float(float.to_bits()),
            (Content::Char(byte), _) => Value::Text(vec![byte]),
            (Content::Bytes { digits, is_last }, _) => {
                self.bytes.extend(decode::bytes(digits));
                if !is_last {
                    return;
                }
                self.bytes.pop_if(|last| *last == 0);
                Value::Text(mem::take(&mut self.bytes))
            }
        };
        self.values.push((key, value));
    }

    fn enter(&mut self, phase: u32, values: Values, is_continued: bool) {
        let Progress { read, tick, .. } = self.progress;
        let index = self.sums.site(self.context(), phase);
        let site = &mut self.sums.sites[index as usize];
        let mut call = self.lane.suspended.pop_if(|call| is_continued && call.phase == phase);
        match call.as_mut().and_then(|call| call.crossings.last_mut()) {
            Some(crossing) => crossing.resumed_at = read,
            None => site.calls += 1,
        }
        self.sums.open[site.cell as usize] += 1;
        let with_values = || Call { phase, start: tick, entered_at: read, start_values: values, ..Call::default() };
        let call = call.or_else(|| Some(with_values()).filter(|call| !call.start_values.is_empty())).map(Box::new);
        let (own_before, pieces_before) = (self.lane.own, self.lane.pieces);
        self.lane.frames.push(Frame {
            phase,
            start: tick,
            entered_at: read,
            own_before,
            pieces_before,
            call,
            site: index,
        });
    }

    fn leave(&mut self, values: Values, mark: Option<Mark>) {
        let (Progress { read, tick, .. }, lane) = (self.progress, &mut self.lane);
        let Some(Frame { phase, start, entered_at, own_before, pieces_before, call, site }) = lane.frames.pop() else {
            return;
        };
        if lane.delays.depth() > lane.frames.len() {
            let is_outermost = self.sums.open[self.sums.sites[site as usize].cell as usize] == 1;
            self.sums.add_delays(site, &lane.delays.pop(), is_outermost);
        }
        let (site, duration) = (&mut self.sums.sites[site as usize], tick.saturating_sub(start));
        let own = duration.saturating_sub(lane.own.wrapping_sub(own_before));
        let nested = lane.pieces.wrapping_sub(pieces_before);
        let is_outermost = site.end_piece(duration, own, nested, &mut self.sums.open[site.cell as usize]);
        (lane.own, lane.pieces) = (lane.own.wrapping_add(own), lane.pieces.wrapping_add(1));
        let mut call = call.map_or_else(|| Call { phase, start, entered_at, ..Call::default() }, |call| *call);
        call.own = call.own.saturating_add(own);
        if mark == Some(Mark::Continued) {
            call.crossings.push(Crossing { tick, suspended_at: read, resumed_at: read });
            return lane.suspended.push(call);
        }
        (call.duration, call.extent) = (tick.saturating_sub(call.start), read.saturating_sub(call.entered_at));
        (call.stop_values, call.is_unfinished) = (values, mark == Some(Mark::Unfinished));
        site.unfinished += u64::from(call.is_unfinished);
        let index = site.sums as usize;
        self.end_call(index, call, is_outermost);
    }

    /// `index` is that of its phase's sums.
    fn end_call(&mut self, index: usize, mut call: Call, is_outermost: bool) {
        let (slice, is_first) = (self.sums.slice, self.sums.add_call(index, &call, is_outermost));
        if self.sums.slice != slice {
            self.longest_in_slice = None;
        }
        let phase = &mut self.sums.phases[index];
        let outlasts = |longest: &mut Option<u64>| {
            mem::replace(longest, (*longest).max(Some(call.duration))) < Some(call.duration)
        };
        let is_in_slice = call.start >> self.sums.fresh.slice_bits == self.sums.slice;
        let is_longest = outlasts(&mut phase.longest) | (is_in_slice && outlasts(&mut self.longest_in_slice));
        call.rank = phase.ended.min(FIRST_FEW);
        phase.ended = call.rank + 1;
        let is_usual_next = phase.ended >= self.keeper.first_few && !phase.is_grouped;
        phase.usual_below = phase.longest.filter(|_| is_usual_next).map_or(0, |longest| longest.saturating_add(1));
        // Once a phase is usual, its calls are no longer counted.
        phase.ended = if is_usual_next { FIRST_FEW } else { phase.ended };
        let is_kept = !self.is_in_prefix
            && (is_longest
                || call.duration >= self.keeper.long_enough
                || call.rank < self.keeper.first_few
                || call.entered_at < self.prefix.end.max(self.lane.kept_at));
        if is_first || is_kept {
            self.usual_from = self.usual_from.max(call.start.saturating_add(1));
        }
        if is_kept {
            let parent =
                self.lane.frames.last().map(|it| it.call.as_ref().map_or(it.entered_at, |call| call.entered_at));
            call.after_parent = parent.map_or(0, |parent| call.entered_at.saturating_sub(parent));
            call.lane = self.sums.named_lane(self.progress.lane);
            self.lane.kept_at = self.lane.kept_at.max(call.entered_at);
            if self.keeper.add(call) {
                self.thin();
            }
        }
    }

    fn thin(&mut self) {
        let slices = self.slices() * self.sums.series_count() as u64 * SLICE_COST;
        self.keeper.room = self.allowance.saturating_sub(slices);
        self.keeper.thin(self.prefix.end, self.sums.fresh.slice_bits);
    }

    /// What has changed since the last checkpoint. The text so far ends at the offset `to` of its side file.
    pub fn changes(&mut self, to: u64) -> Checkpoint {
        self.cover(None);
        let (figures, (read_before, from)) =
            (self.sums.settle(), mem::replace(&mut self.saved, (self.progress.read, to)));
        (self.progress.long_enough, self.progress.first_few) = (self.keeper.long_enough, self.keeper.first_few);
        let changed = mem::take(&mut self.changed_lanes).into_iter().filter_map(|id| Some((id, self.lanes.get(&id)?)));
        let change = |(id, lane): (u32, &Lane)| {
            let unchanged = lane.frames.partition_point(|frame| frame.entered_at < read_before);
            (
                id,
                Lane {
                    unchanged,
                    frames: lane.frames[unchanged..].to_vec(),
                    suspended: lane.suspended.clone(),
                    delays: lane.delays.clone(),
                    ..*lane
                },
            )
        };
        let mut lanes = BTreeMap::from_iter(changed.map(change));
        lanes.extend([change((self.progress.lane, &self.lane))]);
        let calls = &self.keeper.calls;
        let kept = calls[calls.partition_point(|call| call.left_at() < read_before)..].to_vec();
        let (prefix, is_batch, progress) = (self.prefix, self.is_batch, self.progress);
        if self.sums.sites.len() > MAX_SITES {
            *self = Self::resume(self.state(to), self.allowance);
        }
        Checkpoint { from, to, prefix, is_final: false, is_batch, figures, progress, kept, lanes }
    }

    /// Its whole state.
    pub fn checkpoint(&mut self, to: u64) -> Checkpoint {
        self.cover(None);
        self.thin();
        self.changes(to);
        self.state(to)
    }

    fn state(&self, to: u64) -> Checkpoint {
        let mut lanes = self.lanes.clone();
        lanes.insert(self.progress.lane, self.lane.clone());
        lanes.retain(|_, lane| !lane.frames.is_empty() || !lane.suspended.is_empty());
        let (figures, kept) = (self.sums.settled.clone(), self.keeper.calls.clone());
        let (prefix, is_batch, progress) = (self.prefix, self.is_batch, self.progress);
        Checkpoint { from: 0, to, prefix, is_final: false, is_batch, figures, progress, kept, lanes }
    }

    /// Ends the open calls as unfinished, at `end` if that is after the last time.
    pub fn finish(mut self, end: u64) -> Finished {
        let last_tick = if self.is_batch { self.progress.tick } else { self.progress.tick.max(end) };
        self.cover(Some((last_tick, last_tick)));
        for id in Vec::from_iter(self.lanes.keys().copied().chain([self.progress.lane])) {
            self.turn_to(id);
            // The stream has left these already, and ends before entering them again.
            while let Some(call) = self.lane.suspended.last() {
                self.enter(call.phase, Values::new(), true);
                self.progress.read += 1;
            }
        }
        let unwatched = Delay::whole(Cause::Unknown, last_tick - mem::replace(&mut self.progress.tick, last_tick));
        for id in Vec::from_iter(self.lanes.keys().copied().chain([self.progress.lane])) {
            self.turn_to(id);
            self.take_comment(Comment::Delay(unwatched));
            while !self.lane.frames.is_empty() {
                self.leave(Values::new(), Some(Mark::Unfinished));
                self.progress.read += 1;
            }
        }
        let Checkpoint { figures, prefix, is_batch, kept, .. } = self.checkpoint(0);
        Finished { figures, prefix, is_batch, kept, last_tick }
    }
}
