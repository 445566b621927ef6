//! How a walker takes a side file's words.

use std::io;

use ppamltracer_format::name::Name;
use ppamltracer_format::words::{Reader, Record};

use super::Walker;
use crate::numbering::Indexer;
use crate::observer::Observer;
use crate::records::Events;

impl<T: Indexer, O: Observer<T>> Walker<T, O> {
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
}
