//! How a side file's writer and a reader in another process agree, without a lock, on which data counts.
//!
//! An event becomes visible with one store to `end`. A drain puts what the data says in another file, stores `end` to
//! `base`, and only then overwrites the data. A reader that finds `base` unchanged after its copy has a true one.
//!
//! `tests/loom` checks this file, which therefore uses nothing of the crate but `sys`.

use crate::sys::atomic::Ordering::{Acquire, Release};
use crate::sys::atomic::{AtomicU64, fence};

#[inline(always)]
pub fn publish(end_word: &AtomicU64, end: u64) {
    end_word.store(end.to_le(), Release);
}

pub fn rebase(base_word: &AtomicU64, base: u64) {
    base_word.store(base.to_le(), Release);
    // No ordering of the store itself would keep later stores behind it.
    fence(Release);
}

/// A side file, read with no ordering.
pub trait RawSideFile {
    type Error;

    fn base(&self) -> Result<u64, Self::Error>;
    fn end(&self) -> Result<u64, Self::Error>;
    /// `None` if the file cannot have that much.
    fn data(&self, len: u64) -> Result<Option<Vec<u8>>, Self::Error>;
}

/// A position up to which other files have the stream, and the data that follows it. `None` if the file is damaged.
pub fn read<S: RawSideFile>(source: &S) -> Result<Option<(u64, Vec<u8>)>, S::Error> {
    let base = source.base()?;
    fence(Acquire);
    let end = source.end()?;
    fence(Acquire);
    let data = end.checked_sub(base).map(|len| source.data(len)).transpose()?.flatten();
    fence(Acquire);
    let later = source.base()?;
    fence(Acquire);
    // If a drain has overtaken the copy, the other files have all of it and more.
    Ok(if later == base { data.map(|data| (base, data)) } else { Some((later, Vec::new())) })
}
