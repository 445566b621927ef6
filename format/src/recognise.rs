//! Tells the start of a trace's file from that of any other.

use crate::{hex, side, wire};

const SHORT_KEYWORDS: &str = "DV DUI DCR DCMT DTR DTRG DP DPG DF DFG DS DSF DCNT DCG DK DCO DFL DFLG DAUX MD MS";
const LONG_KEYWORD_STARTS: &str = "DEFVERSION DEFUNIQUEID DEFCREATOR DEFCO DEFTIME DEFPROCESS DEFFUNCTION DEFSCL DEFKEYVALUE DEFFILE MARKERDEF MARKERSPOT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// There is no file, or it has nothing in it but NULs.
    Blank,
    /// It may be the start of a first line, whose writer was killed.
    Stub,
    Trace,
    Other,
}

/// Editors on Windows put that at the start of a text in UTF-8.
pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// `start` is the first few lines of a file with this extension.
pub fn kind_of(extension: &[u8], start: &[u8]) -> FileKind {
    let text = without_byte_order_mark(start);
    let is_traces = match extension {
        b"z" => text.first_chunk().is_some_and(|&header| header[0] == 0x78 && u16::from_be_bytes(header) % 31 == 0),
        b"otf" => is_master(text),
        b"figures" => text.starts_with(wire::MAGIC_START),
        b"side" | b"chains" => text.starts_with(&side::MAGIC),
        _ => is_definitions(text) || is_events(text),
    };
    match text {
        [] => FileKind::Blank,
        _ if is_traces => FileKind::Trace,
        _ if is_stub(text) => FileKind::Stub,
        _ => FileKind::Other,
    }
}

fn records(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !matches!(line, [] | [b'#', ..]))
}

fn is_digit(byte: &u8) -> bool {
    hex::is_digit(*byte)
}

fn is_number(text: &[u8]) -> bool {
    text.len() <= 16 && text.iter().all(is_digit)
}

fn is_stub(text: &[u8]) -> bool {
    const DIGITS_OF_OUR_TIMES: usize = 10;
    let time = text.strip_suffix(b"\n").filter(|time| time.len() >= DIGITS_OF_OUR_TIMES);
    is_number(time.unwrap_or(text)) || b"DV".starts_with(text)
}

fn is_master(text: &[u8]) -> bool {
    let is_entry =
        |line: &[u8]| line.contains(&b':') && line.iter().all(|byte| is_digit(byte) || b":, i".contains(byte));
    records(text).next().is_some_and(is_entry)
}

fn is_definitions(text: &[u8]) -> bool {
    let line = records(text).next().unwrap_or_default();
    let (keyword, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_uppercase()).count());
    let is_known = SHORT_KEYWORDS.split(' ').any(|known| known.as_bytes() == keyword)
        || LONG_KEYWORD_STARTS.split(' ').any(|known| keyword.starts_with(known.as_bytes()));
    is_known && rest.trim_ascii().first().is_some_and(|byte| is_digit(byte) || *byte == b'"')
}

/// Events, snapshots and summaries all start with a time and a lane.
fn is_events(text: &[u8]) -> bool {
    let mut lines = records(text);
    matches!((lines.next(), lines.next()), (Some(time), Some([b'*', lane @ ..])) if is_number(time) && is_number(lane))
}
