//! A file, plain or compressed, as runs of whole lines.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use flate2::read::ZlibDecoder;

/// Several times the longest line that ppamltracer or libotf writes.
pub const MAX_LINE_LEN: usize = 16 << 20;
const CHUNK_LEN: usize = 128 << 10;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

pub fn compressed_path(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".z");
    name.into()
}

/// The file, or else its compressed form. `None` if there is neither.
pub fn open(path: &Path) -> io::Result<Option<Box<dyn Read>>> {
    let open = |path: &Path| match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    };
    Ok(match open(path)? {
        Some(file) => Some(Box::new(file)),
        None => open(&compressed_path(path))?.map(|file| Box::new(ZlibDecoder::new(file)) as _),
    })
}

/// How a file ended.
#[derive(Debug, Default)]
pub struct End {
    /// The length up to the last newline.
    pub whole_len: u64,
    /// What follows the last newline.
    pub rest: Vec<u8>,
}

/// Passes the text to `take` in pieces that each end in a newline.
pub fn read(mut source: impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<End> {
    let mut buffer = vec![0; CHUNK_LEN];
    let (mut filled, mut whole_len) = (0, 0);
    loop {
        if filled == buffer.len() {
            if filled >= MAX_LINE_LEN {
                let cause = format!("the line at byte {whole_len} is longer than {} MiB", MAX_LINE_LEN >> 20);
                return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
            }
            buffer.resize(2 * filled, 0);
        }
        let count = match source.read(&mut buffer[filled..]) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            // libotf never finishes its zlib streams.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => 0,
            result => result?,
        };
        if count == 0 {
            buffer.truncate(filled);
            // It would otherwise pass for one cut line, which `recover` removes.
            if whole_len == 0 && buffer.trim_ascii().contains(&b'\r') {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "its lines end in CR alone; convert them to LF",
                ));
            }
            return Ok(End { whole_len, rest: buffer });
        }
        let newline = memchr::memrchr(b'\n', &buffer[filled..][..count]).map(|at| filled + at);
        filled += count;
        if let Some(newline) = newline {
            let lines = &buffer[..=newline];
            if whole_len == 0 && (lines.starts_with(b"\xff\xfe") || lines.starts_with(b"\xfe\xff")) {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "it was saved as UTF-16; convert it to UTF-8"));
            }
            take(lines.strip_prefix(BYTE_ORDER_MARK).filter(|_| whole_len == 0).unwrap_or(lines))?;
            buffer.copy_within(newline + 1..filled, 0);
            filled -= newline + 1;
            whole_len += newline as u64 + 1;
        }
    }
}
