//! Pairs enters with leaves, and joins the pieces of crossed calls.

use std::collections::VecDeque;
use std::ops::Range;
use std::{io, mem};

use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{Cause, Comment, Delay};
use ppamltracer_format::encode::Mark;
use ppamltracer_format::name::Name;
use ppamltracer_format::tokens::{Token, What};
use ppamltracer_format::words::{Reader, Record};

use crate::delays::{CallDelays, OpenDelays, StreamLoad, within};
use crate::numbering::{Indexer, Map, Numbering, OwnKey, slot};
use crate::observer::{Entry, Exit, Observer, Piece, Values};
use crate::records::Events;

/// The most calls that may be open on one lane.
pub const MAX_DEPTH: usize = 1 << 20;
/// More values than this on one record are ignored.
const MAX_VALUES: usize = 1024;
/// A leave may skip this many open calls. Each is split in two, so the work is their product.
const MAX_CROSSED: usize = 1000;
/// A stream's first few lanes find phases in a vector up to the first of these ids, and its other lanes up to the second.
const DENSE_IDS: [u32; 2] = [1 << 17, 256];
const FEW_LANES: usize = 4;

/// A phase on a lane, by its id in the file and by its indexes.
#[derive(Clone, Copy)]
pub(crate) struct Site {
    pub id: u32,
    pub phase: u32,
    pub cell: u32,
}

impl Default for Site {
    fn default() -> Self {
        Self { id: u32::MAX, phase: 0, cell: 0 }
    }
}

/// What a lane's ended pieces add up to. The growth during a piece is what was nested in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ended {
    pub own: u64,
    pub pieces: u64,
    /// Those that were directly within the innermost open call.
    pub children: u64,
}

/// An open call.
pub(crate) struct Frame<S> {
    pub site: Site,
    /// When its current piece started, and when its first did.
    pub start: u64,
    pub call_start: u64,
    /// The self time of its earlier pieces.
    pub call_own: u64,
    pub stated_own: Option<u64>,
    pub ended_before: Ended,
    pub state: S,
}

#[derive(Default)]
pub(crate) struct Lane<S> {
    pub frames: Vec<Frame<S>>,
    /// Calls between two pieces, the innermost first.
    pub suspended: VecDeque<Frame<S>>,
    pub ended: Ended,
    pub delays: OpenDelays,
    /// By id. A gap holds the default, whose id is no index here.
    pub sites: Vec<Site>,
}

/// Takes one stream's records, and tells an observer of its calls.
pub struct Walker<T: Indexer, O: Observer<T>> {
    pub observer: O,
    pub tables: T,
    /// The current lane is kept out of `lanes`, which saves indexing for every event.
    current: Lane<O::State>,
    lane: usize,
    /// Records before the first lane line belong to this.
    pub lane_id: u32,
    lanes: Vec<Lane<O::State>>,
    /// The number of each pair of lane and phase. Few of all possible pairs may occur.
    cells: Map<(usize, usize), usize>,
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
    pub backward_times: u64,
    /// Records of kinds that say nothing about time spent.
    pub skipped: u64,
    /// Delays count only within this.
    pub stretch: Range<u64>,
    pub load: StreamLoad,
}

fn invalid(message: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, message)
}

impl<T: Indexer, O: Observer<T>> Walker<T, O> {
    pub fn new(tables: T, observer: O) -> Self {
        Self {
            observer,
            tables,
            current: Lane::default(),
            lane: 0,
            lane_id: 1,
            lanes: Vec::new(),
            cells: Map::default(),
            open: Vec::new(),
            tick: 0,
            first_tick: None,
            is_annotated: false,
            values: Vec::new(),
            mark: None,
            stated_own: None,
            backward_times: 0,
            skipped: 0,
            stretch: 0..u64::MAX,
            load: StreamLoad::default(),
        }
    }

    /// By index.
    pub(crate) fn lanes(&self) -> impl Iterator<Item = &Lane<O::State>> {
        self.lanes.iter().enumerate().map(|(index, lane)| if index == self.lane { &self.current } else { lane })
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
        let site = Site { id, phase: phase as u32, cell: self.cell(lane, phase) as u32 };
        if id < DENSE_IDS[usize::from(lane >= FEW_LANES)] {
            *slot(&mut self.current.sites, id as usize) = site;
        }
        site
    }

    pub(crate) fn cell(&mut self, lane: usize, phase: usize) -> usize {
        *self.cells.entry((lane, phase)).or_insert_with(|| {
            self.open.push(0);
            self.open.len() - 1
        })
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
    fn tell_start(&mut self, frame: &mut Frame<O::State>, is_resumed: bool, values: &Values) {
        let (phase, depth) = (frame.site.phase as usize, self.current.frames.len());
        let entry = Entry { lane: self.lane, phase, tick: frame.start, depth, values };
        O::nest(&mut frame.state, self.current.frames.last().map(|outer| &outer.state));
        self.observer.enter(&entry, is_resumed, &mut frame.state, &self.tables);
    }

    #[inline(always)]
    fn tell_end(
        &mut self,
        frame: &mut Frame<O::State>,
        exit: Exit,
        children: u64,
        delays: Option<&CallDelays>,
        values: &Values,
    ) {
        let (ended, before) = (self.current.ended, frame.ended_before);
        let own = self.tick.wrapping_sub(frame.start).wrapping_sub(ended.own.wrapping_sub(before.own));
        frame.call_own += own;
        self.current.ended =
            Ended { own: ended.own.wrapping_add(own), pieces: ended.pieces + 1, children: before.children + 1 };
        let stated_own = frame.stated_own.filter(|_| exit != Exit::Continued);
        let folded = stated_own.map(|stated| frame.call_own.saturating_sub(stated));
        let piece = Piece {
            lane: self.lane,
            phase: frame.site.phase as usize,
            cell: frame.site.cell as usize,
            caller: self.current.frames.last().map(|caller| caller.site.phase as usize),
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
            values,
        };
        self.observer.leave(&piece, &mut frame.state, &self.tables);
    }

    #[inline(always)]
    fn push(&mut self, mut frame: Frame<O::State>, is_resumed: bool, values: &Values) {
        self.tell_start(&mut frame, is_resumed, values);
        self.open[frame.site.cell as usize] += 1;
        self.current.ended.children = 0;
        self.current.frames.push(frame);
    }

    #[inline(always)]
    fn pop(&mut self, exit: Exit, values: &Values) {
        let Some(mut frame) = self.current.frames.pop() else { return };
        self.open[frame.site.cell as usize] -= 1;
        let delays = (self.current.delays.depth() > self.current.frames.len()).then(|| self.current.delays.pop());
        self.tell_end(&mut frame, exit, self.current.ended.children, delays.as_ref(), values);
        if exit == Exit::Continued {
            self.current.suspended.push_back(frame);
        }
    }

    /// With the values that have come for it.
    #[inline(never)]
    fn pop_slowly(&mut self, exit: Exit) {
        let values = mem::take(&mut self.values);
        self.pop(exit, &values);
        self.values = values;
    }

    /// Resumes the suspended call that has this place, or else the outermost.
    fn resume(&mut self, place: Option<usize>) {
        let suspended = &mut self.current.suspended;
        if let Some(frame) = place.and_then(|place| suspended.remove(place)).or_else(|| suspended.pop_back()) {
            self.push(Frame { start: self.tick, ended_before: self.current.ended, ..frame }, true, &[]);
        }
    }

    /// Whether the next record can need no more than a push or a pop. Those inline, with most observers.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        !self.is_annotated && self.current.suspended.is_empty()
    }

    #[inline(always)]
    fn plain_site(&self, id: u32) -> Option<Site> {
        self.known_site(id).filter(|_| self.current.frames.len() < MAX_DEPTH)
    }

    /// A call with none inside it needs no stack.
    #[inline(always)]
    fn take_leaf(&mut self, site: Site, end: u64) {
        let mut frame = self.new_frame(site);
        self.tell_start(&mut frame, false, &[]);
        self.advance(end);
        self.tell_end(&mut frame, Exit::Stopped, 0, None, &[]);
    }

    #[inline(always)]
    fn try_leave(&mut self, id: u32) -> bool {
        let is_innermost = self.current.frames.last().is_some_and(|top| top.site.id == id || id == 0);
        if is_innermost {
            self.pop(Exit::Stopped, &[]);
        }
        is_innermost
    }

    #[inline(always)]
    fn try_take(&mut self, token: &Token) -> bool {
        self.advance(token.tick);
        if token.what == What::Leave {
            return self.try_leave(token.number);
        }
        match (token.what, self.plain_site(token.number)) {
            (What::Leaf, Some(site)) => self.take_leaf(site, token.end()),
            (What::Enter, Some(site)) => self.push(self.new_frame(site), false, &[]),
            _ => return false,
        }
        true
    }

    /// Takes the rest of a side file's words.
    pub fn take_words(&mut self, reader: &mut Reader<'_>) -> io::Result<()> {
        self.time(reader.tick);
        self.lane(reader.lane);
        loop {
            if self.is_plain() {
                *reader = self.take_usual_words(*reader);
            }
            let Some(record) = reader.next() else { return Ok(()) };
            self.advance(reader.tick);
            match record {
                Record::Enter(id) => self.enter(id)?,
                Record::Leave(id) => self.leave(id)?,
                Record::Move => self.lane(reader.lane),
                Record::Value(key, datum) => self.value(key, datum.map_text(Name::new)),
                Record::Sample(counter, value) => self.sample(counter, value.to_bits()),
                Record::NoOp => self.no_op(),
                Record::Comment(comment) => self.comment(comment),
            }
        }
    }

    /// Takes words for as long as that is quick, and returns the rest.
    #[inline(never)]
    fn take_usual_words<'w>(&mut self, mut words: Reader<'w>) -> Reader<'w> {
        loop {
            if let Some((id, mut after)) = words.after_enter() {
                let Some(site) = self.plain_site(id) else { return words };
                self.advance(after.tick);
                match after.after_leave() {
                    Some((left, after_both)) if left == id => {
                        self.take_leaf(site, after_both.tick);
                        after = after_both;
                    }
                    _ => self.push(self.new_frame(site), false, &[]),
                }
                words = after;
            } else {
                let Some((id, after)) = words.after_leave() else { return words };
                self.advance(after.tick);
                if !self.try_leave(id) {
                    return words;
                }
                words = after;
            }
        }
    }

    /// Other writers let calls cross.
    fn leave_across(&mut self, crossed: usize) -> io::Result<()> {
        if crossed > MAX_CROSSED {
            return Err(invalid(format!("a call in it ends with more than {MAX_CROSSED} calls still open inside")));
        }
        let values = mem::take(&mut self.values);
        (0..crossed).for_each(|_| self.pop_slowly(Exit::Continued));
        self.values = values;
        self.pop_slowly(Exit::Stopped);
        self.values.clear();
        (0..crossed).for_each(|_| self.resume(None));
        Ok(())
    }

    fn take_comment(&mut self, comment: Comment) {
        self.observer.comment(self.lane, self.tick, comment, &self.tables);
        match comment {
            Comment::Usage(usage) => self.load.usage = self.load.usage.max(Some(usage)),
            Comment::Delay(delay) => {
                let from = self.tick.saturating_sub(delay.span);
                let delays = within(delay, from..self.tick, &self.stretch);
                self.load.scattered = self.load.scattered.saturating_add(delays.scattered);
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

    /// Ends the open calls, at `end` if that is after the stream's last time. `has_waits` if its thread's waits were noted
    /// up to that last time.
    pub fn finish(&mut self, end: u64, has_waits: bool) {
        self.end_record();
        let unwatched = Delay::whole(Cause::Unknown, end.saturating_sub(self.tick));
        self.tick = self.tick.max(end);
        for lane in 0..self.lanes.len() {
            self.turn_to(lane);
            if unwatched.span > 0 && !self.current.frames.is_empty() && has_waits {
                self.take_comment(Comment::Delay(unwatched));
            }
            (0..self.current.frames.len()).for_each(|_| self.pop_slowly(Exit::Abandoned));
            // The stream has left these already, and ends before entering them again.
            while !self.current.suspended.is_empty() {
                self.resume(None);
                self.pop_slowly(Exit::Unfinished);
            }
        }
    }
}

impl<O: Observer<Numbering>> Walker<Numbering, O> {
    /// The lane, the phase and the start of each open call, outermost first on each lane.
    pub fn open_calls(&self) -> Vec<(u32, u32, u64)> {
        let mut calls = Vec::new();
        for (index, lane) in self.lanes().enumerate().filter(|(_, lane)| !lane.frames.is_empty()) {
            let id = self.tables.id(Kind::Lane, index);
            calls.extend(lane.frames.iter().map(|frame| (id, frame.site.id, frame.call_start)));
        }
        calls
    }

    /// Opens a lane's calls as another walker had them, of whose sites only the phases count. It has not begun yet.
    pub(crate) fn restore(&mut self, index: usize, mut lane: Lane<O::State>) {
        for frame in lane.frames.iter_mut().chain(&mut lane.suspended) {
            let phase = frame.site.phase as usize;
            frame.site.id = self.tables.id(Kind::Phase, phase);
            frame.site.cell = self.cell(index, phase) as u32;
        }
        let (frames, ended) = (mem::take(&mut lane.frames), lane.ended);
        self.turn_to(index);
        self.lane_id = u32::MAX;
        self.current = lane;
        frames.into_iter().for_each(|frame| self.push(frame, true, &[]));
        self.current.ended = ended;
    }
}

impl<T: Indexer, O: Observer<T>> Events for Walker<T, O> {
    #[inline(never)]
    fn take_usual<'t>(&mut self, tokens: &'t [Token]) -> &'t [Token] {
        if !self.is_plain() {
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
        match (self.tables.own_key(key), datum) {
            (Some(OwnKey::Mark(mark)), Datum::Int(value)) => self.mark = Some((mark, value as u32)),
            (Some(OwnKey::OwnTime), Datum::Int(ticks)) => self.stated_own = self.stated_own.or(Some(ticks as u64)),
            (_, datum) => {
                let index = self.tables.index(Kind::Key, key);
                // Of a repeated key, libotf shows the first value.
                if self.values.len() < MAX_VALUES && self.values.iter().all(|&(earlier, _)| earlier != index) {
                    self.values.push((index, datum));
                }
            }
        }
    }

    #[inline(never)]
    fn enter(&mut self, id: u32) -> io::Result<()> {
        let (site, suspended) = (self.site(id), &self.current.suspended);
        // Calls resume from the outermost, or after a wide crossing from the second innermost.
        let mut places = [suspended.len().wrapping_sub(1), 1].into_iter();
        let place = places.find(|&place| suspended.get(place).is_some_and(|frame| frame.site.phase == site.phase));
        if place.is_some() && matches!(self.mark, Some((Mark::Continued, _))) {
            self.resume(place);
        } else if self.current.frames.len() + self.current.suspended.len() >= MAX_DEPTH {
            return Err(invalid(format!("its calls nest more than {MAX_DEPTH} deep")));
        } else {
            let values = mem::take(&mut self.values);
            self.push(Frame { stated_own: self.stated_own, ..self.new_frame(site) }, false, &values);
            self.values = values;
        }
        self.end_record();
        Ok(())
    }

    #[inline(never)]
    fn leave(&mut self, id: u32) -> io::Result<()> {
        let (lane, site) = (self.current_lane(), (id != 0).then(|| self.site(id)));
        let is_open = site.map_or(!self.current.frames.is_empty(), |site| self.open[site.cell as usize] > 0);
        if is_open {
            if let Some(top) = self.current.frames.last_mut() {
                top.stated_own = top.stated_own.or(self.stated_own);
            }
            let is_another = |frame: &&Frame<_>| site.is_some_and(|site| site.cell != frame.site.cell);
            match (self.current.frames.iter().rev().take_while(is_another).count(), self.mark) {
                (0, Some((Mark::Continued, _))) => self.pop_slowly(Exit::Continued),
                (0, Some((Mark::Unfinished, _))) => self.pop_slowly(Exit::Unfinished),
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
        let value = self.tables.sampled(counter, bits);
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
