//! Reads a file chunk by chunk. Each stands alone, so a garbled one costs only its own later records.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use ppamltracer_core::store::OnFile;
use ppamltracer_format::otf2::chunk::{self, END_OF_CHUNK, END_OF_FILE};
use ppamltracer_format::otf2::wire::Input;

use crate::error::Result;
use crate::progress::Progress;

/// How a chunk's records ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    Chunk,
    File,
    /// At a record that makes no sense, or is not all there.
    Broken,
    /// At the end of the file, but not all before it made sense.
    DamagedFile,
    /// The reader has what it needs.
    Enough,
}

/// Passes each chunk's records and its count of events to `take`. Returns what is wrong with the file, in words.
pub fn read_chunks(
    path: &Path,
    size: usize,
    progress: &Progress,
    mut take: impl FnMut(Input<'_>, u64) -> Result<End>,
) -> Result<Option<String>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            return Ok(Some(format!("{} is missing", path.display())));
        }
        file => progress.count(file.on("read", path)?),
    };
    let (mut bytes, mut first_garbled) = (Vec::new(), None);
    for offset in (0u64..).step_by(size) {
        bytes.clear();
        file.by_ref().take(size as u64).read_to_end(&mut bytes).on("read", path)?;
        let end = chunk::open(&bytes).map_or(Ok(End::Broken), |(records, events)| take(records, events))?;
        let is_last = bytes.len() < size || matches!(end, End::File | End::DamagedFile | End::Enough);
        let has_more = || file.read(&mut [0]).is_ok_and(|count| count > 0);
        let is_garbled = match end {
            End::Broken => !is_last || bytes.ends_with(&[END_OF_FILE, 1]),
            End::Chunk => is_last && bytes.ends_with(&[END_OF_FILE, 1]),
            End::File => (bytes.len() == size).then(has_more) == Some(true),
            End::DamagedFile => true,
            End::Enough => false,
        };
        first_garbled = first_garbled.or(is_garbled.then_some(offset));
        if is_last {
            let garbled = first_garbled
                .map(|offset| format!("{} is garbled, first in the chunk at byte {offset}", path.display()));
            return Ok(garbled.or_else(|| {
                matches!(end, End::Chunk | End::Broken).then(|| format!("{} is cut short", path.display()))
            }));
        }
    }
    Ok(None)
}

/// The same for a file of definitions, whose records all have a length. `take` gives `None` for one that makes no sense.
pub fn read_definitions(
    path: &Path,
    size: usize,
    mut take: impl FnMut(u8, Input<'_>) -> Option<()>,
) -> Result<Option<String>> {
    read_chunks(path, size, &Progress::default(), |mut input, _| {
        let mut is_sound = true;
        Ok(loop {
            match input.u8() {
                Some(END_OF_CHUNK) => break if is_sound && is_padding(input) { End::Chunk } else { End::Broken },
                Some(END_OF_FILE) => {
                    break if is_sound && input.bytes.len() <= 1 { End::File } else { End::DamagedFile };
                }
                kind => match kind.zip(input.payload()) {
                    Some((kind, payload)) => is_sound &= take(kind, payload).is_some(),
                    None => break End::Broken,
                },
            }
        })
    })
}

fn is_padding(rest: Input<'_>) -> bool {
    rest.bytes.iter().all(|&byte| byte == 0)
}
