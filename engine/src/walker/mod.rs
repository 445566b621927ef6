//! Pairs enters with leaves, and joins the pieces of crossed calls.

mod events;
mod words;

use std::collections::VecDeque;
use std::ops::Range;
use std::{io, mem};

use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{Cause, Comment, Delay, PeakRise};
use ppamltracer_format::encode::MarkerKey;

use crate::delays::{CallDelays, OpenDelays, StreamLoad, within};
use crate::memory::{PlacedRise, StreamMemory};
use crate::numbering::{Indexer, Map, Numbering, slot};
use crate::observer::{Entry, Exit, Observer, Piece, Values};
use crate::records::Events;

/// The most calls that may be open on one lane.
pub const MAX_DEPTH: usize = 1 << 20;
/// A leave may skip this many open calls. Each is split in two, so the work is their product.
const MAX_CROSSED: usize = 1000;
/// A stream's first few lanes find phases in a vector up to the first of these ids, and its other lanes up to the second.
const DENSE_IDS: [u32; 2] = [1 << 17, 256];
const FEW_LANES: usize = 4;

/// A phase on a lane, by its id in the file and by its indexes.
#[derive(Clone, Copy)]
pub(crate) struct PhaseOnLane {
    pub id: u32,
    pub phase: u32,
    pub cell: u32,
}

impl Default for PhaseOnLane {
    fn default() -> Self {
        Self { id: u32::MAX, phase: 0, cell: 0 }
    }
}

/// What a lane's ended pieces add up to. The growth during a piece is what was nested in it.
#[derive(Clone, Copy, Default)]
pub(crate) struct EndedTotals {
    pub own: u64,
    pub pieces: u64,
    /// Those that were directly within the innermost open call.
    pub children: u64,
}

/// An open call.
pub(crate) struct Frame<S> {
    pub site: PhaseOnLane,
    /// When its current piece started, and when its first did.
    pub start: u64,
    pub call_start: u64,
    /// The self time of its earlier pieces.
    pub call_own: u64,
    pub stated_own: Option<u64>,
    pub ended_before: EndedTotals,
    pub state: S,
}

#[derive(Default)]
pub(crate) struct Lane<S> {
    pub frames: Vec<Frame<S>>,
    /// Calls between two pieces, the innermost first.
    pub suspended: VecDeque<Frame<S>>,
    pub ended: EndedTotals,
    pub delays: OpenDelays,
    /// By id. A gap holds the default, whose id is no index here.
    pub sites: Vec<PhaseOnLane>,
}

/// An open call, by the ids in its file.
#[derive(Clone, Copy, Debug)]
pub struct UnendedCall {
    pub lane: u32,
    pub phase: u32,
    pub start: u64,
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
    mark: Option<(MarkerKey, u32)>,
    /// In a folded stream, a kept call says what its self time was.
    stated_own: Option<u64>,
    pub backward_times: u64,
    /// Records of kinds that say nothing about time spent.
    pub skipped: u64,
    /// Delays count only within this.
    pub stretch: Range<u64>,
    pub load: StreamLoad,
    pub memory: StreamMemory,
    /// It waits for the next record, whose lane is the one that has just been at work.
    unplaced_rise: Option<PeakRise>,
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
            memory: StreamMemory::default(),
            unplaced_rise: None,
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
    fn known_site(&self, id: u32) -> Option<PhaseOnLane> {
        self.current.sites.get(id as usize).copied().filter(|site| site.id == id)
    }

    fn site(&mut self, id: u32) -> PhaseOnLane {
        if let Some(site) = self.known_site(id) {
            return site;
        }
        let (lane, phase) = (self.current_lane(), self.tables.index(Kind::Phase, id));
        let site = PhaseOnLane { id, phase: phase as u32, cell: self.cell(lane, phase) as u32 };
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
    fn new_frame(&self, site: PhaseOnLane) -> Frame<O::State> {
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
            EndedTotals { own: ended.own.wrapping_add(own), pieces: ended.pieces + 1, children: before.children + 1 };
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
        if let Some(frame) = self.current.frames.last().filter(|_| exit.is_unfinished()) {
            self.memory.note_unfinished(frame.call_start, frame.site.phase as usize);
        }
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
    fn plain_site(&self, id: u32) -> Option<PhaseOnLane> {
        self.known_site(id).filter(|_| self.current.frames.len() < MAX_DEPTH)
    }

    /// A call with none inside it needs no stack.
    #[inline(always)]
    fn take_leaf(&mut self, site: PhaseOnLane, end: u64) {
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
            Comment::Rise(rise) => {
                self.place_rise();
                self.unplaced_rise = Some(rise);
                self.is_annotated = true;
            }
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

    /// Gives a waiting rise to this lane's innermost call, or else to the latest that is open on any other.
    pub(crate) fn place_rise(&mut self) {
        let Some(rise) = self.unplaced_rise.take() else { return };
        let latest = || self.lanes().filter_map(|lane| lane.frames.last()).max_by_key(|frame| frame.start);
        let phase = self.current.frames.last().or_else(latest).map(|frame| frame.site.phase as usize);
        self.memory.add(PlacedRise { tick: self.tick, phase, rise });
    }

    fn end_record(&mut self) {
        self.place_rise();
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
    /// The open calls, outermost first on each lane.
    pub fn open_calls(&self) -> Vec<UnendedCall> {
        let mut calls = Vec::new();
        for (index, lane) in self.lanes().enumerate().filter(|(_, lane)| !lane.frames.is_empty()) {
            let id = self.tables.id(Kind::Lane, index);
            calls.extend(lane.frames.iter().map(|it| UnendedCall {
                lane: id,
                phase: it.site.id,
                start: it.call_start,
            }));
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
