//! Empties a buffer: its words become text in the events file, or under a budget that is used up, figures.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use ppamltracer_engine::OpenCallFinder;
use ppamltracer_engine::UnendedCall;
use ppamltracer_format::encode;
use ppamltracer_format::words::{self, OPENING_LEN, Reader};

use super::budget::StreamBudget;
use super::buffer::{Buffer, DRAIN_LEN};
use crate::base::{Error, ErrorKind, FileError, FileResult, OnFile, Result};
use crate::files::io::{check_signature, existing, write_at};
use crate::sys::{HeldFile, SyscallGuard};

/// So much text is written at a time, so that it stays in the processor's cache. Any one record fits.
const TEXT_LEN: usize = 96 << 10;

/// Why a buffer is drained.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// It is full, and can wait if its side file has more room.
    Full,
    Flush,
    Close,
}

pub struct EventsFile {
    pub path: PathBuf,
    /// Its first lines, which tell it from a later file at the same path.
    pub signature: Vec<u8>,
    /// Without this, it is opened for each drain.
    pub kept_open: Option<HeldFile>,
}

impl EventsFile {
    fn with<T>(&mut self, action: &'static str, act: impl FnOnce(&File) -> io::Result<T>) -> FileResult<T> {
        self.kept_open.take_if(|file| !file.is_ours());
        match &self.kept_open {
            Some(file) => act(file),
            None => HeldFile::open(&existing(), &self.path)
                .and_then(|file| check_signature(&file, &self.signature).and_then(|()| act(&file))),
        }
        .on(action, &self.path)
    }

    /// Makes `text` its end, from `offset`. Returns its length.
    fn end_with(&mut self, offset: u64, text: &[u8]) -> FileResult<u64> {
        self.with("write", |file| {
            let len = write_at(file, offset, text).map(|()| offset + text.len() as u64)?;
            // A process that took us for dead may have written an ending of its own.
            if file.metadata()?.len() > len { file.set_len(len).map(|()| len) } else { Ok(len) }
        })
    }
}

/// After a failure, each of its methods but `finish` can be tried again.
pub struct Drain {
    file: EventsFile,
    file_len: u64,
    /// Its memory serves each drain in turn. It is reserved at the start, since a failed allocation would end the host.
    text: Vec<u8>,
    budget: Option<Box<StreamBudget>>,
    /// The events file as far as the last repair has read it.
    repaired: Option<Box<OpenCallFinder>>,
}

impl Drain {
    pub fn new(file: EventsFile, budget: Option<StreamBudget>) -> Self {
        let file_len = file.signature.len() as u64;
        Self { file, file_len, text: Vec::with_capacity(TEXT_LEN), budget: budget.map(Box::new), repaired: None }
    }

    pub fn file_len(&self) -> u64 {
        self.file_len
    }

    pub fn keeps_file_open(&self) -> bool {
        self.file.kept_open.is_some()
    }

    pub fn unsaved_events(&self) -> u64 {
        self.budget.as_ref().map_or(0, |budget| budget.unsaved_events())
    }

    /// For a buffer that is full.
    pub fn make_room(&mut self, buffer: &mut Buffer) -> Result<()> {
        if buffer.words().len() < DRAIN_LEN && buffer.extend() {
            return Ok(());
        }
        let _syscalls = SyscallGuard::enter();
        if self.lacks_memory() {
            return if buffer.extend() { Ok(()) } else { Err(Error::OUT_OF_MEMORY) };
        }
        self.drain(buffer, Occasion::Full).map_err(|error| error.during(ErrorKind::Record))?;
        // Words that are folded stay in the side file until that is full, since saving the figures takes long.
        if let Some(budget) = self.budget.as_mut().filter(|budget| budget.is_folding())
            && !buffer.extend()
        {
            budget.save_and_start_again(buffer);
        }
        Ok(())
    }

    /// Figures grow, and a failed allocation would end the host, so a drain under a budget asks first.
    fn lacks_memory(&mut self) -> bool {
        self.budget.as_mut().is_some_and(|budget| !budget.has_memory())
    }

    /// Leaves the files as whole as they can be while the stream runs.
    pub fn flush(&mut self, buffer: &mut Buffer) -> FileResult<()> {
        let _syscalls = SyscallGuard::enter();
        self.drain_now(buffer, Occasion::Flush)?;
        self.budget.as_mut().map_or(Ok(()), |budget| budget.save_if_behind(buffer))
    }

    /// A drain that is not for a full buffer. If it cannot be done now, that is an error.
    fn drain_now(&mut self, buffer: &mut Buffer, occasion: Occasion) -> FileResult<()> {
        // A stream that has all its events at the close needs no figures, and so no memory.
        if (occasion != Occasion::Close || self.is_folding()) && self.lacks_memory() {
            return Err(FileError::refused("write", &self.file.path, "memory has run out"));
        }
        self.drain(buffer, occasion)
    }

    fn drain(&mut self, buffer: &mut Buffer, occasion: Occasion) -> FileResult<()> {
        buffer.publish();
        if self.is_folding() {
            return self.add_to_figures(buffer);
        }
        if buffer.words().len() <= OPENING_LEN {
            return Ok(());
        }
        let (mut words, _) = Reader::open(buffer.words()).ok_or_else(|| self.overwritten())?;
        let written = self.write_text(&mut words, occasion);
        let (tick, lane) = (words.tick, words.lane);
        if let Ok(Some(new_len)) = written {
            if occasion != Occasion::Close {
                self.add_to_figures(buffer)?;
            }
            self.file_len = new_len;
            buffer.start_again(tick, lane, new_len);
            return Ok(());
        }
        let Some(budget) = &mut self.budget else { return written.map(drop) };
        // A descriptor may be free again before the side file is full.
        if written.is_err() && occasion == Occasion::Full && buffer.extend() {
            return Ok(());
        }
        // Text that cannot be written is folded like text that has no room.
        budget.start_folding(self.file_len);
        self.text = Vec::new();
        self.drain_now(buffer, occasion)
    }

    fn is_folding(&self) -> bool {
        self.budget.as_ref().is_some_and(|budget| budget.is_folding())
    }

    /// Appends the words' text to the events file, and returns its new length. `None` if the budget has no room for all.
    fn write_text(&mut self, words: &mut Reader<'_>, occasion: Occasion) -> FileResult<Option<u64>> {
        self.text.resize(self.text.len().max(words::most_text_len(words.rest.len())).min(TEXT_LEN), 0);
        let (text, budget, mut len) = (&mut self.text, &mut self.budget, self.file_len);
        while let more @ 1.. = words.write_text(text) {
            if let Some(budget) = budget
                && !budget.admits(len, len + more as u64, occasion == Occasion::Close)?
            {
                return Ok(None);
            }
            self.file.with("write", |file| write_at(file, len, &text[..more]))?;
            len += more as u64;
        }
        if words.rest.is_empty() { Ok(Some(len)) } else { Err(self.overwritten()) }
    }

    fn overwritten(&self) -> FileError {
        FileError::refused("write", &self.file.path, "its side file has been overwritten")
    }

    fn add_to_figures(&mut self, buffer: &Buffer) -> FileResult<()> {
        if self.budget.as_mut().is_none_or(|budget| budget.read(buffer)) { Ok(()) } else { Err(self.overwritten()) }
    }

    /// The last drain. It ends the `open` calls at `tick`, and returns the file's length.
    pub fn finish(
        &mut self,
        buffer: &mut Buffer,
        tick: u64,
        first_lane: u32,
        open: impl Iterator<Item = (u32, u32)>,
    ) -> FileResult<u64> {
        let _syscalls = SyscallGuard::enter();
        if self.budget.is_some() {
            // The journal and the figures need a descriptor too, and the program may have left none.
            self.file.kept_open = None;
        }
        self.drain_now(buffer, Occasion::Close)?;
        if let Some(budget) = &mut self.budget {
            budget.save_if_behind(buffer)?;
        }
        match self.budget.take_if(|budget| budget.is_folding()) {
            Some(budget) => budget.finish(tick, first_lane, |text| self.file.end_with(self.file_len, text)),
            None => self.file.end_with(self.file_len, &encode::ending(tick, first_lane, open, true)),
        }
    }

    /// The calls that the stream leaves open, outermost first on each lane.
    pub fn open_calls(&mut self, buffer: &mut Buffer) -> FileResult<Vec<UnendedCall>> {
        let _syscalls = SyscallGuard::enter();
        self.drain_now(buffer, Occasion::Flush)?;
        if let Some(budget) = &self.budget {
            return Ok(budget.open_calls());
        }
        let (repaired, file_len) = (self.repaired.get_or_insert_default(), self.file_len);
        self.file.with("read", |mut file| {
            file.seek(SeekFrom::Start(repaired.parser.len))?;
            repaired.read(file.take(file_len - repaired.parser.len))
        })?;
        Ok(repaired.walker.open_calls())
    }
}
