//! From a stream's records to calls: pairs enters with leaves, and joins the pieces of crossed calls.

use std::collections::HashMap;
use std::io::{self, Read};
use std::mem;

use ppamltracer_core::MAX_DEPTH;
use ppamltracer_core::store::OnFile;
use ppamltracer_core::store::definitions::Kind;
use ppamltracer_core::store::encode::Mark;

use crate::error::Result;
use crate::name::Name;
use crate::otf::events::{Events, Parser};
use crate::otf::lines;
use crate::table::Tables;
use crate::trace::{Stream, Trace};

/// More values than this on one record are ignored.
const MAX_VALUES: usize = 1024;

/// A value on a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Datum {
    /// An integer.
    Int(i64),
    /// A float, perhaps infinite or NaN.
    Float(f64),
    /// Text.
    Text(Name),
}

/// Values by the index of their key.
pub(crate) type Values = [(usize, Datum)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Stopped,
    /// An outer call stopped first, and this one goes on in another piece.
    Continued,
    /// Its writer ended it at close, or a recovery did.
    Unfinished,
    /// The stream ends without leaving it.
    Abandoned,
}

impl Exit {
    pub fn is_unfinished(self) -> bool {
        matches!(self, Self::Unfinished | Self::Abandoned)
    }
}

/// The start of a call, or of a later piece of it. Indexes refer to the stream's [`Tables`].
pub(crate) struct Entry<'a> {
    pub lane: usize,
    pub phase: usize,
    pub tick: u64,
    pub values: &'a Values,
}

/// The end of a piece. Most calls have only one.
pub(crate) struct Piece<'a> {
    pub lane: usize,
    pub phase: usize,
    pub start: u64,
    pub end: u64,
    /// When the call's first piece started.
    pub call_start: u64,
    /// Time outside nested calls, in this piece and in the call so far.
    pub own: u64,
    pub call_own: u64,
    /// Calls within this piece, at any depth.
    pub nested: u64,
    /// No call of the same phase encloses it.
    pub is_outermost: bool,
    pub exit: Exit,
    pub values: &'a Values,
}

/// Is told of a stream's calls, well nested on each lane and in time order.
pub(crate) trait Observer {
    /// What it keeps for each open call.
    type State: Default;

    /// The stream's first lane and time.
    fn begin(&mut self, _lane: usize, _tick: u64, _tables: &Tables<'_>) {}
    /// `is_resumed` for a later piece, whose `state` is as the last piece left it.
    fn enter(&mut self, _entry: &Entry<'_>, _is_resumed: bool, _state: &mut Self::State, _tables: &Tables<'_>) {}
    fn leave(&mut self, piece: &Piece<'_>, state: &mut Self::State, tables: &Tables<'_>);
    fn sample(&mut self, _lane: usize, _counter: usize, _tick: u64, _value: f64, _tables: &Tables<'_>) {}
    fn unmatched(&mut self, _lane: usize, _phase: Option<usize>, _tick: u64, _tables: &Tables<'_>) {}
}

struct Frame<S> {
    phase: usize,
    start: u64,
    call_start: u64,
    call_own: u64,
    in_children: u64,
    nested: u64,
    state: S,
}

#[derive(Default)]
struct Lane<S> {
    frames: Vec<Frame<S>>,
    /// Calls between two pieces, the next to resume last.
    suspended: Vec<Frame<S>>,
    /// How many calls of each phase are open.
    open: Vec<u32>,
}

/// What reading a stream found, besides its calls.
pub(crate) struct Walked<'a> {
    pub tables: Tables<'a>,
    /// Its first and last time.
    pub span: Option<(u64, u64)>,
    /// Records of kinds that say nothing about time spent.
    pub skipped: u64,
    /// The length of its whole lines.
    pub len: u64,
    /// The file is missing, or ends too soon.
    pub is_cut: bool,
    pub lacks_last_newline: bool,
    pub damage: Vec<String>,
}

struct Walker<'a, 'o, O: Observer> {
    observer: &'o mut O,
    tables: Tables<'a>,
    /// The current lane is kept out of `lanes`, which saves indexing for every event.
    current: Lane<O::State>,
    lane: Option<usize>,
    lane_id: u32,
    lanes: Vec<Lane<O::State>>,
    tick: u64,
    first_tick: Option<u64>,
    values: Vec<(usize, Datum)>,
    mark: Option<(Mark, u32)>,
    marks: HashMap<u32, Option<Mark>>,
    backward_times: u64,
    skipped: u64,
}

/// Reads one stream. Calls still open at its end are reported as unfinished.
pub(crate) fn walk<'a, O: Observer>(trace: &'a Trace, stream: &'a Stream, observer: &mut O) -> Result<Walked<'a>> {
    let path = trace.paths.events(stream.id);
    let file = lines::open(&path).on("read", &path)?;
    let is_missing = file.is_none();
    let file = file.unwrap_or_else(|| Box::new(io::empty()));
    let text = match &stream.view {
        Some(view) => file.take(view.file_len).chain(&view.tail[..]),
        None => file.take(u64::MAX).chain(&[][..]),
    };
    let (mut walker, mut parser) = (Walker::new(trace, stream, observer), Parser::default());
    let mut end = lines::read(text, |lines| parser.parse(lines, &mut walker)).on("read", &path)?;
    let len = end.whole_len + end.rest.len() as u64;
    // The recorded size shows when an editor has only dropped the last newline.
    let lacks_last_newline = stream.sealed == Some(len + 1) && !end.rest.is_empty();
    if lacks_last_newline {
        parser.parse(&mem::take(&mut end.rest), &mut walker).on("read", &path)?;
    }
    let is_short = stream.sealed.is_some_and(|sealed| len + 1 < sealed) || walker.first_tick.is_none();
    let is_cut = stream.view.is_none() && (is_short || !end.rest.trim_ascii().is_empty());

    let path = path.display();
    let mut damage = Vec::new();
    if is_cut {
        damage.push(format!("{path} is {}", if is_missing { "missing" } else { "cut short" }));
    }
    if parser.bad_lines > 0 {
        let (count, offset) = (parser.bad_lines, parser.first_bad_offset);
        damage.push(format!("{path} has lines that are not events ({count}, the first at byte {offset})"));
    }
    if walker.backward_times > 0 {
        damage.push(format!("{path} has times that run backwards ({})", walker.backward_times));
    }
    walker.finish(stream.end);
    let span = walker.first_tick.map(|first| (first, walker.tick));
    Ok(Walked {
        tables: walker.tables,
        span,
        skipped: walker.skipped,
        len: end.whole_len,
        is_cut,
        lacks_last_newline,
        damage,
    })
}

impl<'a, 'o, O: Observer> Walker<'a, 'o, O> {
    fn new(trace: &'a Trace, stream: &'a Stream, observer: &'o mut O) -> Self {
        Self {
            observer,
            tables: Tables::new(trace, stream),
            current: Lane::default(),
            lane: None,
            lane_id: stream.lanes.first().copied().unwrap_or(1),
            lanes: Vec::new(),
            tick: 0,
            first_tick: None,
            values: Vec::new(),
            mark: None,
            marks: HashMap::new(),
            backward_times: 0,
            skipped: 0,
        }
    }

    fn turn_to(&mut self, lane: usize) {
        self.lanes.resize_with(self.lanes.len().max(lane + 1), Lane::default);
        match self.lane.replace(lane) {
            Some(previous) => self.lanes[previous] = mem::take(&mut self.current),
            None => self.observer.begin(lane, self.tick, &self.tables),
        }
        self.current = mem::take(&mut self.lanes[lane]);
    }

    #[inline(always)]
    fn current_lane(&mut self) -> usize {
        self.lane.unwrap_or_else(|| {
            let lane = self.tables.index(Kind::Lane, self.lane_id);
            self.turn_to(lane);
            lane
        })
    }

    #[inline(always)]
    fn push(&mut self, lane: usize, mut frame: Frame<O::State>, is_resumed: bool) {
        let phase = frame.phase;
        if phase >= self.current.open.len() {
            self.current.open.resize(phase + 1, 0);
        }
        self.current.open[phase] += 1;
        let entry = Entry { lane, phase, tick: self.tick, values: &self.values };
        self.observer.enter(&entry, is_resumed, &mut frame.state, &self.tables);
        self.current.frames.push(frame);
    }

    #[inline(always)]
    fn pop(&mut self, lane: usize, exit: Exit) {
        let Some(mut frame) = self.current.frames.pop() else { return };
        let (phase, length) = (frame.phase, self.tick - frame.start);
        let own = length - frame.in_children;
        frame.call_own += own;
        self.current.open[phase] -= 1;
        if let Some(parent) = self.current.frames.last_mut() {
            parent.in_children += length;
            parent.nested += frame.nested + 1;
        }
        let piece = Piece {
            lane,
            phase,
            start: frame.start,
            end: self.tick,
            call_start: frame.call_start,
            own,
            call_own: frame.call_own,
            nested: frame.nested,
            is_outermost: self.current.open[phase] == 0,
            exit,
            values: &self.values,
        };
        self.observer.leave(&piece, &mut frame.state, &self.tables);
        if exit == Exit::Continued {
            self.current.suspended.push(frame);
        }
    }

    fn resume(&mut self, lane: usize) {
        if let Some(frame) = self.current.suspended.pop() {
            self.push(lane, Frame { start: self.tick, in_children: 0, nested: 0, ..frame }, true);
        }
    }

    /// Other writers let calls cross, and leave what they never entered.
    #[cold]
    fn leave_out_of_turn(&mut self, lane: usize, phase: Option<usize>) {
        let is_open = phase.is_some_and(|phase| self.current.open.get(phase).is_some_and(|&open| open > 0));
        let found =
            self.current.frames.iter().rev().take_while(|_| is_open).position(|frame| Some(frame.phase) == phase);
        let Some(above) = found else {
            return self.observer.unmatched(lane, phase, self.tick, &self.tables);
        };
        let values = mem::take(&mut self.values);
        (0..above).for_each(|_| self.pop(lane, Exit::Continued));
        self.values = values;
        self.pop(lane, Exit::Stopped);
        self.values.clear();
        (0..above).for_each(|_| self.resume(lane));
    }

    #[inline(always)]
    fn end_record(&mut self) {
        self.mark = None;
        if !self.values.is_empty() {
            self.values.clear();
        }
    }

    fn finish(&mut self, end: u64) {
        self.end_record();
        self.tick = self.tick.max(end);
        for lane in 0..self.lanes.len() {
            self.turn_to(lane);
            // The stream has left these already, and ends before entering them again.
            while !self.current.suspended.is_empty() {
                self.resume(lane);
                self.pop(lane, Exit::Unfinished);
            }
            (0..self.current.frames.len()).for_each(|_| self.pop(lane, Exit::Abandoned));
        }
    }
}

impl<O: Observer> Events for Walker<'_, '_, O> {
    #[inline(always)]
    fn time(&mut self, tick: u64) {
        // libotf ends a stream with the largest time after it has refused an event.
        if tick < self.tick || tick == u64::MAX {
            self.backward_times += 1;
        } else {
            self.tick = tick;
            self.first_tick.get_or_insert(tick);
        }
    }

    #[inline(always)]
    fn lane(&mut self, id: u32) {
        if id != self.lane_id || self.lane.is_none() {
            self.lane_id = id;
            let lane = self.tables.index(Kind::Lane, id);
            self.turn_to(lane);
        }
    }

    fn value(&mut self, key: u32, datum: Datum) {
        let index = self.tables.index(Kind::Key, key);
        let name = self.tables.name(Kind::Key, index).as_bytes();
        let mark =
            *self.marks.entry(key).or_insert_with(|| Mark::ALL.into_iter().find(|mark| mark.name().as_bytes() == name));
        match (mark, datum) {
            (Some(mark), Datum::Int(value)) => self.mark = Some((mark, value as u32)),
            (_, datum) if self.values.len() < MAX_VALUES => self.values.push((index, datum)),
            _ => {}
        }
    }

    #[inline(always)]
    fn enter(&mut self, id: u32) -> io::Result<()> {
        let (lane, phase) = (self.current_lane(), self.tables.index(Kind::Phase, id));
        if matches!(self.mark, Some((Mark::Continued, _)))
            && self.current.suspended.last().is_some_and(|frame| frame.phase == phase)
        {
            self.resume(lane);
        } else if self.current.frames.len() + self.current.suspended.len() >= MAX_DEPTH {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!("its calls nest more than {MAX_DEPTH} deep"),
            ));
        } else {
            let (start, state) = (self.tick, O::State::default());
            self.push(
                lane,
                Frame { phase, start, call_start: start, call_own: 0, in_children: 0, nested: 0, state },
                false,
            );
        }
        self.end_record();
        Ok(())
    }

    #[inline(always)]
    fn leave(&mut self, id: u32) {
        let (lane, phase) = (self.current_lane(), (id != 0).then(|| self.tables.index(Kind::Phase, id)));
        match (self.current.frames.last(), self.mark) {
            (Some(top), mark) if phase.is_none_or(|phase| phase == top.phase) => {
                let exit = match mark {
                    Some((Mark::Continued, _)) => Exit::Continued,
                    Some((Mark::Unfinished, _)) => Exit::Unfinished,
                    _ => Exit::Stopped,
                };
                self.pop(lane, exit);
            }
            _ => self.leave_out_of_turn(lane, phase),
        }
        self.end_record();
    }

    fn sample(&mut self, id: u32, bits: u64) {
        let (lane, counter) = (self.current_lane(), self.tables.index(Kind::Counter, id));
        let value = match self.tables.counter_properties(counter) & 0x1e0 {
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

    fn other(&mut self) {
        self.skipped += 1;
        self.end_record();
    }
}
