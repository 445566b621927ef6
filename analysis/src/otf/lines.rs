//! A file, plain or compressed, as runs of whole lines.

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};

use flate2::read::ZlibDecoder;

use ppamltracer_format::recognise::without_byte_order_mark;

use crate::progress::Progress;

/// Several times the longest line that ppamltracer or libotf writes.
const MAX_LINE_LEN: usize = 16 << 20;
/// Its lexemes then stay in a core's cache.
const CHUNK_LEN: usize = 128 << 10;
/// A compressed file may grow to this size, and beyond it by this factor. Real traces grow about 5 to 60 times.
const FREE_EXPANSION: u64 = 64 << 20;
const MAX_EXPANSION: u64 = 250;

pub fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}

pub fn compressed_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".z");
    name.into()
}

/// The size of the file that [`open`] reads.
pub fn stored_len(path: &Path) -> u64 {
    fs::metadata(path).or_else(|_| fs::metadata(compressed_path(path))).map_or(0, |file| file.len())
}

/// The file, or else its compressed form. `None` if there is neither.
pub fn open(path: &Path, progress: &Progress) -> io::Result<Option<Box<dyn Read + Send>>> {
    let open = |path: &Path| match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(|file| Some(progress.count(file))),
    };
    Ok(match open(path)? {
        Some(file) => Some(Box::new(file)),
        None => open(&compressed_path(path))?.map(|file| Box::new(Inflated(ZlibDecoder::new(file))) as _),
    })
}

/// How far this many compressed bytes may expand.
pub fn expansion_limit(stored_len: u64) -> u64 {
    FREE_EXPANSION.max(MAX_EXPANSION.saturating_mul(stored_len))
}

struct Inflated<R>(ZlibDecoder<R>);

impl<R: Read> Read for Inflated<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.total_out() > expansion_limit(self.0.total_in()) {
            return Err(invalid(format!(
                "its .z file grows past {} MiB and {MAX_EXPANSION} times its size; if you trust it, run otfdecompress on it",
                FREE_EXPANSION >> 20
            )));
        }
        match self.0.read(buffer) {
            // libotf never finishes its zlib streams.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(0),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Err(invalid(format!("its .z file is damaged near byte {}, or is not zlib data", self.0.total_in())))
            }
            result => result,
        }
    }
}

/// How a file ended.
#[derive(Debug, Default)]
pub struct End {
    /// The length up to the last newline.
    pub whole_len: u64,
    /// What follows the last newline.
    pub rest: Vec<u8>,
    /// How many NULs were left out of that.
    squeezed: u64,
}

pub struct Lines<R> {
    source: R,
    max_len: u64,
    squeezes_nuls: bool,
    /// Of what has been read so far.
    pub end: End,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R) -> Self {
        Self { source, max_len: u64::MAX, squeezes_nuls: false, end: End::default() }
    }

    pub fn at_most(self, max_len: u64) -> Self {
        Self { max_len, ..self }
    }

    /// Shortens long runs of NULs, which a crashed filesystem leaves, so that they make no line too long.
    pub fn squeezing_nuls(self) -> Self {
        Self { squeezes_nuls: true, ..self }
    }

    /// Passes the text to `take` in pieces that each end in a newline.
    pub fn for_each(mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<End> {
        let mut buffer = Vec::new();
        while let Some(lines) = self.read_into(&mut buffer)? {
            take(&buffer[lines])?;
        }
        Ok(self.end)
    }

    /// Where in `buffer` it has put the next whole lines.
    pub fn read_into(&mut self, buffer: &mut Vec<u8>) -> io::Result<Option<Range<usize>>> {
        let End { whole_len, rest, squeezed } = &mut self.end;
        let mut filled = rest.len();
        // Most files are small, so the buffer grows with what has been read.
        let wanted = filled + (*whole_len).clamp(16 << 10, CHUNK_LEN as u64) as usize;
        buffer.resize(buffer.len().max(wanted), 0);
        buffer[..filled].copy_from_slice(rest);
        let end = loop {
            if self.squeezes_nuls && *whole_len + *squeezed <= self.max_len {
                let excess = buffer[..filled].iter().rev().take_while(|&&byte| byte == 0).count().saturating_sub(1);
                (filled, *squeezed) = (filled - excess, *squeezed + excess as u64);
            }
            if filled >= MAX_LINE_LEN {
                return Err(invalid(format!("the line at byte {whole_len} is longer than {} MiB", MAX_LINE_LEN >> 20)));
            }
            if filled == buffer.len() {
                buffer.resize(2 * filled, 0);
            }
            let room = buffer.len().min(MAX_LINE_LEN);
            let count = match self.source.read(&mut buffer[filled..room]) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => result?,
            };
            filled += count;
            match memchr::memrchr(b'\n', &buffer[filled - count..filled]) {
                Some(newline) => break filled - count + newline + 1,
                None if count == 0 => break 0,
                None => {}
            }
        };
        let start = if *whole_len == 0 { check_start(&buffer[..filled], end)? } else { 0 };
        buffer[end..filled].clone_into(rest);
        *whole_len += end as u64 + if end > 0 { std::mem::take(squeezed) } else { 0 };
        if *whole_len > self.max_len {
            return Err(invalid(format!("a file of its kind has at most {} MiB", self.max_len >> 20)));
        }
        Ok((end > 0).then_some(start..end))
    }
}

/// Where the first line starts, in a text whose whole lines end at `end`.
fn check_start(text: &[u8], end: usize) -> io::Result<usize> {
    if text.starts_with(b"\xff\xfe") || text.starts_with(b"\xfe\xff") {
        return Err(invalid("it was saved as UTF-16; convert it to UTF-8"));
    }
    // It would otherwise pass for one cut line, which `recover` removes.
    if end == 0 && text.trim_ascii().contains(&b'\r') {
        return Err(invalid("its lines end in CR alone; convert them to LF"));
    }
    Ok(text.len() - without_byte_order_mark(text).len())
}
