//! Pairs enters with leaves, and joins the pieces of crossed calls.

use std::ops::Range;
use std::{io, mem};

use foldhash::HashMap;
use ppamltracer_core::MAX_DEPTH;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{CallDelays, Cause, Comment, Delay, OpenDelays, StreamLoad};
use ppamltracer_format::encode::Mark;
use ppamltracer_format::fold::OWN_TIME_KEY_ID;
use ppamltracer_format::journal::Timing;
use ppamltracer_format::tokens::{Token, What};

use super::delay::within;
use super::observer::{Entry, Exit, Observer, Piece};
use crate::datum::Datum;
use crate::otf::lines::invalid;
use crate::records::Events;
use crate::table::{Tables, slot};

/// More values than this on one record are ignored.
const MAX_VALUES: usize = 1024;
/// A leave may skip this many open calls. Each is split in two, so the work is their product.
const MAX_CROSSED: usize = 1000;
/// A lane finds phases with ids below this in a vector.
const DENSE_IDS: u32 = 256;

/// A phase on a lane, by its id in the file and its indexes in the tables.
#[derive(Clone, Copy)]
struct Site {
    id: u32,
    phase: u32,
    cell: u32,
}

impl Default for Site {
    fn default() -> Self {
        Self { id: DENSE_IDS, phase: 0, cell: 0 }
    }
}

/// What a lane's ended pieces add up to. The growth during a piece is what was nested in it.
#[derive(Clone, Copy, Default)]
struct Ended {
    own: u64,
    pieces: u64,
    /// Those that were directly within the innermost open call.
    children: u64,
}

struct Frame<S> {
    site: Site,
    start: u64,
    call_start: u64,
    call_own: u64,
    stated_own: Option<u64>,
    ended_before: Ended,
    state: S,
}

#[derive(Default)]
struct Lane<S> {
    frames: Vec<Frame<S>>,
    /// Calls between two pieces, the next to resume last.
    suspended: Vec<Frame<S>>,
    /// By id. A gap holds the default, whose id is no index here.
    sites: Vec<Site>,
    ended: Ended,
    delays: OpenDelays,
}

pub struct Walker<'a, 'o, O: Observer> {
    pub observer: &'o mut O,
    pub tables: Tables<'a>,
    /// The current lane is kept out of `lanes`, which saves indexing for every event.
    current: Lane<O::State>,
    lane: usize,
    lane_id: u32,
    lanes: Vec<Lane<O::State>>,
    /// How many calls of each cell are open.
    open: Vec<u32>,
    pub tick: u64,
    pub first_tick: Option<u64>,
    /// Key-values wait for their record.
    is_annotated: bool,
    values: Vec<(usize, Datum)>,
    mark: Option<(Mark, u32)>,
    /// In a folded stream, a kept call says what its self time was.
    stated_own: Option<u64>,
    marks: HashMap<u32, Option<Mark>>,
    pub backward_times: u64,
    /// Records of kinds that say nothing about time spent.
    pub skipped: u64,
    /// Delays count only within this.
    stretch: Range<u64>,
    pub load: StreamLoad,
}

impl<'a, 'o, O: Observer> Walker<'a, 'o, O> {
    /// Records before the first lane line belong to `lane_id`.
    pub fn new(tables: Tables<'a>, lane_id: u32, stretch: Range<u64>, observer: &'o mut O) -> Self {
        Self {
            observer,
            tables,
            current: Lane::default(),
            lane: 0,
            lane_id,
            lanes: Vec::new(),
            open: Vec::new(),
            tick: 0,
            first_tick: None,
            is_annotated: false,
            values: Vec::new(),
            mark: None,
            stated_own: None,
            marks: HashMap::default(),
            backward_times: 0,
            skipped: 0,
            stretch,
            load: StreamLoad::default(),
        }
    }

    fn turn_to(&mut self, lane: usize) {
        if self.lanes.is_empty() {
            self.observer.begin(lane, self.tick, &self.tables);
        }
        mem::swap(slot(&mut self.lanes, self.lane), &mut self.current);
        mem::swap(slot(&mut self.lanes, lane), &mut self.current);
        self.lane = lane;
    }

    fn current_lane(&mut self) -> usize {
        self.lane(self.lane_id);
        self.lane
    }

    #[inline(always)]
    fn known_site(&self, id: u32) -> Option<Site> {
        self.current.sites.get(id as usize).copied().filter(|site| site.id == id)
    }

    fn site(&mut self, id: u32) -> Site {
        if let Some(site) = self.known_site(id) {
            return site;
        }
        let (lane, phase) = (self.current_lane(), self.tables.index(Kind::Phase, id));
        let cell = self.tables.cell(lane, phase);
        slot(&mut self.open, cell);
        let site = Site { id, phase: phase as u32, cell: cell as u32 };
        if id < DENSE_IDS {
            *slot(&mut self.current.sites, id as usize) = site;
        }
        site
    }

    #[inline(always)]
    fn new_frame(&self, site: Site) -> Frame<O::State> {
        let (start, ended_before) = (self.tick, self.current.ended);
        Frame {
            site,
            start,
            call_start: start,
            call_own: 0,
            stated_own: None,
            ended_before,
            state: O::State::default(),
        }
    }

    #[inline(always)]
    fn tell_start(&mut self, frame: &mut Frame<O::State>, is_resumed: bool) {
        let (phase, depth) = (frame.site.phase as usize, self.current.frames.len());
        let entry = Entry { lane: self.lane, phase, tick: frame.start, depth, values: &self.values };
        self.observer.enter(&entry, is_resumed, &mut frame.state, &self.tables);
    }

    #[inline(always)]
    fn tell_end(&mut self, frame: &mut Frame<O::State>, exit: Exit, children: u64, delays: Option<&CallDelays>) {
        let (ended, before) = (self.current.ended, frame.ended_before);
        let own = self.tick - frame.start - (ended.own - before.own);
        frame.call_own += own;
        self.current.ended = Ended { own: ended.own + own, pieces: ended.pieces + 1, children: before.children + 1 };
        let stated_own = frame.stated_own.filter(|_| exit != Exit::Continued);
        let folded = stated_own.map(|stated| frame.call_own.saturating_sub(stated));
        let piece = Piece {
            lane: self.lane,
            phase: frame.site.phase as usize,
            cell: frame.site.cell as usize,
            start: frame.start,
            end: self.tick,
            call_start: frame.call_start,
            own: own.saturating_sub(folded.unwrap_or(0)),
            call_own: stated_own.unwrap_or(frame.call_own),
            folded,
            nested: ended.pieces - before.pieces,
            children,
            delays,
            is_outermost: self.open[frame.site.cell as usize] == 0,
            exit,
            values: &self.values,
        };
        self.observer.leave(&piece, &mut frame.state, &self.tables);
    }

    #[inline(always)]
    fn push(&mut self, mut frame: Frame<O::State>, is_resumed: bool) {
        self.tell_start(&mut frame, is_resumed);
        self.open[frame.site.cell as usize] += 1;
        self.current.ended.children = 0;
        self.current.frames.push(frame);
    }

    #[inline(always)]
    fn pop(&mut self, exit: Exit) {
        let Some(mut frame) = self.current.frames.pop() else { return };
        self.open[frame.site.cell as usize] -= 1;
        let delays = (self.current.delays.depth() > self.current.frames.len()).then(|| self.current.delays.pop());
        self.tell_end(&mut frame, exit, self.current.ended.children, delays.as_ref());
        if exit == Exit::Continued {
            self.current.suspended.push(frame);
        }
    }

    fn resume(&mut self) {
        if let Some(frame) = self.current.suspended.pop() {
            self.push(Frame { start: self.tick, ended_before: self.current.ended, ..frame }, true);
        }
    }

    /// `false` if the token needs more than the few steps here. With the summary's observer they
    /// all inline, so the walker's state can stay in registers.
    #[inline(always)]
    fn try_take(&mut self, token: &Token) -> bool {
        self.advance(token.tick);
        let (id, frames) = (token.number, &self.current.frames);
        if token.what == What::Leave {
            let is_innermost = frames.last().is_some_and(|top| top.site.id == id || id == 0);
            if is_innermost {
                self.pop(Exit::Stopped);
            }
            return is_innermost;
        }
        let Some(site) = self.known_site(id) else { return false };
        let mut frame = self.new_frame(site);
        if token.what == What::Leaf && frames.len() < MAX_DEPTH {
            self.tell_start(&mut frame, false);
            self.advance(token.end());
            self.tell_end(&mut frame, Exit::Stopped, 0, None);
        } else if token.what == What::Enter && frames.len() != frames.capacity() && frames.len() < MAX_DEPTH {
            self.push(frame, false);
        } else {
            return false;
        }
        true
    }

    /// Other writers let calls cross.
    fn leave_across(&mut self, crossed: usize) -> io::Result<()> {
        if crossed > MAX_CROSSED {
            return Err(invalid(format!("a call in it ends with more than {MAX_CROSSED} calls still open inside")));
        }
        let values = mem::take(&mut self.values);
        (0..crossed).for_each(|_| self.pop(Exit::Continued));
        self.values = values;
        self.pop(Exit::Stopped);
        self.values.clear();
        (0..crossed).for_each(|_| self.resume());
        Ok(())
    }

    fn take_comment(&mut self, comment: Comment) {
        self.observer.comment(self.lane, self.tick, comment, &self.tables);
        match comment {
            Comment::Usage(_) => self.load.take_in(comment),
            Comment::Delay(delay) => {
                let from = self.tick.saturating_sub(delay.span);
                let delays = within(delay, from..self.tick, &self.stretch);
                self.load.absorb(StreamLoad { usage: None, scattered: delays.scattered });
                let started_by = delay.owner_started_by(self.tick);
                let depth = self.current.frames.partition_point(|frame| frame.start <= started_by);
                self.current.delays.add(depth, delays);
            }
        }
    }

    fn end_record(&mut self) {
        (self.is_annotated, self.mark, self.stated_own) = (false, None, None);
        self.values.clear();
    }

    /// Ends the open calls, at `end` if that is after the stream's last time.
    pub fn finish(&mut self, end: u64) {
        self.end_record();
        let unwatched = Delay::whole(Cause::Unknown, end.saturating_sub(self.tick));
        self.tick = self.tick.max(end);
        for lane in 0..self.lanes.len() {
            self.turn_to(lane);
            if unwatched.span > 0 && !self.current.frames.is_empty() && self.tables.stream.timing == Timing::Cpu {
                self.take_comment(Comment::Delay(unwatched));
            }
            (0..self.current.frames.len()).for_each(|_| self.pop(Exit::Abandoned));
            // The stream has left these already, and ends before entering them again.
            while !self.current.suspended.is_empty() {
                self.resume();
                self.pop(Exit::Unfinished);
            }
        }
    }
}

impl<O: Observer> Events for Walker<'_, '_, O> {
    #[inline(never)]
    fn take_usual<'t>(&mut self, tokens: &'t [Token]) -> &'t [Token] {
        if self.is_annotated || !self.current.suspended.is_empty() {
            return tokens;
        }
        let mut rest = tokens;
        while let [token, after @ ..] = rest
            && self.try_take(token)
        {
            rest = after;
        }
        rest
    }

    #[inline(always)]
    fn advance(&mut self, tick: u64) {
        self.tick = self.tick.max(tick);
    }

    fn time(&mut self, tick: u64) {
        // libotf ends a stream with the largest time after it has refused an event.
        if tick < self.tick || tick == u64::MAX {
            self.backward_times += 1;
        } else {
            self.tick = tick;
            self.first_tick.get_or_insert(tick);
        }
    }

    #[inline(never)]
    fn lane(&mut self, id: u32) {
        if id != self.lane_id || self.lanes.is_empty() {
            self.lane_id = id;
            let lane = self.tables.index(Kind::Lane, id);
            self.turn_to(lane);
        }
    }

    fn value(&mut self, key: u32, datum: Datum) {
        self.is_annotated = true;
        if let (OWN_TIME_KEY_ID, Datum::Int(ticks), true) = (key, &datum, self.tables.stream.is_folded) {
            self.stated_own.get_or_insert(*ticks as u64);
            return;
        }
        let index = self.tables.index(Kind::Key, key);
        let name = self.tables.name(Kind::Key, index).as_bytes();
        let mark =
            *self.marks.entry(key).or_insert_with(|| Mark::ALL.into_iter().find(|mark| mark.name().as_bytes() == name));
        // Of a repeated key, libotf shows the first value.
        let is_new = self.values.iter().all(|&(earlier, _)| earlier != index);
        match (mark, datum) {
            (Some(mark), Datum::Int(value)) => self.mark = Some((mark, value as u32)),
            (_, datum) if is_new && self.values.len() < MAX_VALUES => self.values.push((index, datum)),
            _ => {}
        }
    }

    fn enter(&mut self, id: u32) -> io::Result<()> {
        let site = self.site(id);
        let is_next = self.current.suspended.last().is_some_and(|frame| frame.site.phase == site.phase);
        if is_next && matches!(self.mark, Some((Mark::Continued, _))) {
            self.resume();
        } else if self.current.frames.len() + self.current.suspended.len() >= MAX_DEPTH {
            return Err(invalid(format!("its calls nest more than {MAX_DEPTH} deep")));
        } else {
            self.push(Frame { stated_own: self.stated_own, ..self.new_frame(site) }, false);
        }
        self.end_record();
        Ok(())
    }

    fn leave(&mut self, id: u32) -> io::Result<()> {
        let (lane, site) = (self.current_lane(), (id != 0).then(|| self.site(id)));
        let is_open = site.map_or(!self.current.frames.is_empty(), |site| self.open[site.cell as usize] > 0);
        if is_open {
            if let Some(top) = self.current.frames.last_mut() {
                top.stated_own = top.stated_own.or(self.stated_own);
            }
            let is_another = |frame: &&Frame<_>| site.is_some_and(|site| site.cell != frame.site.cell);
            match (self.current.frames.iter().rev().take_while(is_another).count(), self.mark) {
                (0, Some((Mark::Continued, _))) => self.pop(Exit::Continued),
                (0, Some((Mark::Unfinished, _))) => self.pop(Exit::Unfinished),
                (crossed, _) => self.leave_across(crossed)?,
            }
        } else {
            self.observer.unmatched(lane, site.map(|site| site.phase as usize), self.tick, &self.tables);
        }
        self.end_record();
        Ok(())
    }

    fn sample(&mut self, id: u32, bits: u64) {
        let (lane, counter) = (self.current_lane(), self.tables.index(Kind::Counter, id));
        let value = match self.tables.detail(Kind::Counter, counter) & 0x1e0 {
            0x120 => f64::from_bits(bits),
            0x100 => f32::from_bits(bits as u32).into(),
            0x20 | 0x60 | 0xa0 => bits as i64 as f64,
            _ => bits as f64,
        };
        self.observer.sample(lane, counter, self.tick, value, &self.tables);
        self.end_record();
    }

    fn no_op(&mut self) {
        if let Some((Mark::Unmatched, id)) = self.mark {
            let (lane, phase) = (self.current_lane(), (id != 0).then(|| self.tables.index(Kind::Phase, id)));
            self.observer.unmatched(lane, phase, self.tick, &self.tables);
        }
        self.end_record();
    }

    fn comment(&mut self, comment: Comment) {
        self.current_lane();
        self.take_comment(comment);
    }

    fn other(&mut self) {
        self.skipped += 1;
        self.end_record();
    }
}
