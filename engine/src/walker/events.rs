//! How a walker takes the records of OTF text and of OTF2.

use std::{io, mem};

use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::Comment;
use ppamltracer_format::encode::MarkerKey;
use ppamltracer_format::lexer::{Lexeme, LexemeKind};

use super::{Frame, MAX_DEPTH, Walker, invalid};
use crate::numbering::{BuiltInKey, Indexer};
use crate::observer::{Exit, Observer};
use crate::records::Events;

/// More values than this on one record are ignored.
const MAX_VALUES: usize = 1024;

impl<T: Indexer, O: Observer<T>> Walker<T, O> {
    #[inline(always)]
    fn try_take(&mut self, lexeme: &Lexeme) -> bool {
        self.advance(lexeme.tick);
        if lexeme.kind == LexemeKind::Leave {
            return self.try_leave(lexeme.number);
        }
        match (lexeme.kind, self.plain_site(lexeme.number)) {
            (LexemeKind::Leaf, Some(site)) => self.take_leaf(site, lexeme.end()),
            (LexemeKind::Enter, Some(site)) => self.push(self.new_frame(site), false, &[]),
            _ => return false,
        }
        true
    }
}

impl<T: Indexer, O: Observer<T>> Events for Walker<T, O> {
    #[inline(never)]
    fn take_usual<'t>(&mut self, lexemes: &'t [Lexeme]) -> &'t [Lexeme] {
        if !self.is_plain() {
            return lexemes;
        }
        let mut rest = lexemes;
        while let [lexeme, after @ ..] = rest
            && self.try_take(lexeme)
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
            (Some(BuiltInKey::Mark(mark)), Datum::Int(value)) => self.mark = Some((mark, value as u32)),
            (Some(BuiltInKey::OwnTime), Datum::Int(ticks)) => self.stated_own = self.stated_own.or(Some(ticks as u64)),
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
        self.place_rise();
        let (site, suspended) = (self.site(id), &self.current.suspended);
        // Calls resume from the outermost, or after a wide crossing from the second innermost.
        let mut places = [suspended.len().wrapping_sub(1), 1].into_iter();
        let place = places.find(|&place| suspended.get(place).is_some_and(|frame| frame.site.phase == site.phase));
        if place.is_some() && matches!(self.mark, Some((MarkerKey::Continued, _))) {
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
        self.place_rise();
        let (lane, site) = (self.current_lane(), (id != 0).then(|| self.site(id)));
        let is_open = site.map_or(!self.current.frames.is_empty(), |site| self.open[site.cell as usize] > 0);
        if is_open {
            if let Some(top) = self.current.frames.last_mut() {
                top.stated_own = top.stated_own.or(self.stated_own);
            }
            let is_another = |frame: &&Frame<_>| site.is_some_and(|site| site.cell != frame.site.cell);
            match (self.current.frames.iter().rev().take_while(is_another).count(), self.mark) {
                (0, Some((MarkerKey::Continued, _))) => self.pop_slowly(Exit::Continued),
                (0, Some((MarkerKey::Unfinished, _))) => self.pop_slowly(Exit::Unfinished),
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
        if let Some((MarkerKey::Unmatched, id)) = self.mark {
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
