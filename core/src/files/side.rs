//! A side file, as its writer maps it and as a reader copies it.

use std::fs::File;
use std::io;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_format::loss::{Loss, LossCauses};
use ppamltracer_format::side::{
    BASE_AT, CAUSES_SHIFT, CURRENT_AT, Content, END_AT, HEADER_LEN, LOG_AT, LOG_LEN_AT, LOST_AT, MAX_DATA_LEN,
};

use super::io::{existing, remove};
use super::{handover, recognise};
use crate::base::{FileResult, OnFile};
use crate::sys::{self, Access, Mapping};

/// The writer's view.
#[derive(Debug)]
pub struct Side {
    mapping: Mapping,
    /// The file could not be mapped, so this is ordinary memory.
    pub volatile: bool,
}

impl Side {
    pub fn create(
        path: &Path,
        access: Access,
        content: Content,
        trace_id: u64,
        base: u64,
        capacity: usize,
    ) -> FileResult<Self> {
        let len = HEADER_LEN + capacity;
        let side = match Mapping::of_file(&recognise::create(path, access, b"")?, len) {
            Ok(mapping) => Self { mapping, volatile: false },
            Err(_) => {
                remove(path)?;
                Self { mapping: Mapping::anonymous(len).on("map", path)?, volatile: true }
            }
        };
        Ok(side.with_header(&content.header(trace_id, base)))
    }

    /// One for words that belongs to no trace.
    pub fn in_memory(capacity: usize) -> io::Result<Self> {
        let side = Self { mapping: Mapping::anonymous(HEADER_LEN + capacity)?, volatile: true };
        Ok(side.with_header(&Content::Words.header(0, 0)))
    }

    fn with_header(self, header: &[u8]) -> Self {
        // SAFETY: a header is shorter than the mapping, which nothing else uses yet.
        unsafe { self.mapping.start().as_ptr().copy_from_nonoverlapping(header.as_ptr(), header.len()) };
        self
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offsets are aligned and inside the header, which is only accessed atomically.
        unsafe { self.mapping.start().add(offset).cast().as_ref() }
    }

    /// The start of `capacity` bytes that are valid for as long as `self`.
    pub fn data(&self) -> NonNull<u8> {
        // SAFETY: the mapping is longer than its header.
        unsafe { self.mapping.start().add(HEADER_LEN) }
    }

    /// Makes the data up to `end` visible. It takes the address from [`Side::data`], which the
    /// hot path already holds.
    ///
    /// # Safety
    /// `data` must come from a `Side` that is still alive.
    #[inline(always)]
    pub unsafe fn publish(data: NonNull<u8>, end: u64) {
        // SAFETY: as in `word`, since `data` lies `HEADER_LEN` into a live mapping.
        let word: &AtomicU64 = unsafe { data.sub(HEADER_LEN - END_AT).cast().as_ref() };
        handover::publish(word, end);
    }

    pub fn end(&self) -> u64 {
        u64::from_le(self.word(END_AT).load(Ordering::Relaxed))
    }

    /// Whether its trace has been replaced.
    ///
    /// # Safety
    /// As for [`Side::publish`].
    #[inline(always)]
    pub unsafe fn is_superseded_at(data: NonNull<u8>) -> bool {
        // SAFETY: as in `publish`.
        let word: &AtomicU64 = unsafe { data.sub(HEADER_LEN - CURRENT_AT).cast().as_ref() };
        word.load(Ordering::Relaxed) == 0
    }

    #[inline]
    pub fn is_superseded(&self) -> bool {
        self.word(CURRENT_AT).load(Ordering::Relaxed) == 0
    }

    /// Stops the live writer of a side file on this host, at its next event.
    pub fn supersede(path: &Path) {
        let _ = existing().open(path).and_then(|file| sys::write_all_at(&file, &[0; 8], CURRENT_AT as u64));
    }

    /// Says that other files now hold everything before `base`.
    pub fn rebase(&self, base: u64) {
        handover::rebase(self.word(BASE_AT), base);
    }

    pub fn count_lost(&self, loss: Loss) {
        let add = |lost| Some(u64::from_le(lost).saturating_add(loss.events).to_le());
        let _ = self.word(LOST_AT).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
        // The word of a trace that has been replaced must stay zero.
        let causes = (u64::from(loss.causes.0) << CAUSES_SHIFT).to_le();
        let add = |word| (word != 0).then_some(word | causes);
        let _ = self.word(CURRENT_AT).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }

    pub fn lost(&self) -> Loss {
        let read = |offset| u64::from_le(self.word(offset).load(Ordering::Relaxed));
        loss_in(read(LOST_AT), read(CURRENT_AT))
    }
}

fn loss_in(lost_word: u64, current_word: u64) -> Loss {
    Loss { events: lost_word, causes: LossCauses((current_word >> CAUSES_SHIFT) as u32) }
}

/// A reader's copy.
#[derive(Debug)]
pub struct SideCopy {
    pub content: Content,
    pub base: u64,
    pub data: Vec<u8>,
    /// Only format 2 has one.
    pub log: Vec<u8>,
    pub lost: Loss,
}

impl SideCopy {
    /// Copies a side file without disturbing a live writer. `None` if it is missing or damaged.
    pub fn read(path: &Path, trace_id: u64) -> FileResult<Option<Self>> {
        match File::open(path).and_then(|file| Self::read_file(&file, trace_id)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => Ok(None),
            result => result.on("read", path),
        }
    }

    fn read_file(file: &File, trace_id: u64) -> io::Result<Option<Self>> {
        let mut found = [0; BASE_AT];
        sys::read_exact_at(file, &mut found, 0)?;
        let Some(content) = Content::of_header(&found, trace_id) else { return Ok(None) };
        let saved = handover::read(file)?;
        let lost = loss_in(read_word(file, LOST_AT)?, read_word(file, CURRENT_AT)?);
        let mut log = vec![0; read_word(file, LOG_LEN_AT)?.min(MAX_DATA_LEN) as usize];
        std::sync::atomic::fence(Ordering::Acquire);
        sys::read_exact_at(file, &mut log, (HEADER_LEN + LOG_AT) as u64)?;
        Ok(saved.map(|(base, data)| Self { content, base, data, log, lost }))
    }
}

fn read_word(file: &File, offset: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    sys::read_exact_at(file, &mut bytes, offset as u64).map(|()| u64::from_le_bytes(bytes))
}

impl handover::RawSideFile for File {
    type Error = io::Error;

    fn base(&self) -> io::Result<u64> {
        read_word(self, BASE_AT)
    }

    fn end(&self) -> io::Result<u64> {
        read_word(self, END_AT)
    }

    fn data(&self, len: u64) -> io::Result<Option<Vec<u8>>> {
        if len > MAX_DATA_LEN.min(self.metadata()?.len().saturating_sub(HEADER_LEN as u64)) {
            return Ok(None);
        }
        let mut data = vec![0; len as usize];
        sys::read_exact_at(self, &mut data, HEADER_LEN as u64).map(|()| Some(data))
    }
}
