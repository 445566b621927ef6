//! Names the kind of a file that was given by mistake.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use infer::MatcherType;

/// Text for the end of a sentence, such as " (it is a PNG file)". Empty for an unknown kind.
pub fn aside(path: &Path) -> String {
    start_of(path).and_then(|start| kind_of(&start)).map_or(String::new(), |kind| format!(" (it is {kind})"))
}

/// `None` for anything but a plain file: opening a pipe could wait for ever.
pub fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    let is_read = path.is_file() && File::open(path).and_then(|file| file.take(8192).read_to_end(&mut start)).is_ok();
    is_read.then_some(start)
}

pub fn has_events_line(path: &Path) -> bool {
    start_of(path).is_some_and(|start| start.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"events:")))
}

fn kind_of(start: &[u8]) -> Option<String> {
    let has = |text: &str| memchr::memmem::find(start, text.as_bytes()).is_some();
    let begins = |text: &str| start.trim_ascii_start().starts_with(text.as_bytes());
    let kinds = [
        (start.is_empty(), "empty"),
        (begins("OTTO"), "an OpenType font"),
        (begins("PERFILE2"), "a recording by Linux perf"),
        (begins("FLR\0"), "a Java Flight Recorder file"),
        (begins("PAR1"), "a Parquet table"),
        (begins("lane,phase,"), "a CSV table"),
        (begins("events:") || has("\nevents:"), "a Cachegrind or Callgrind profile, for `ppamltracer cache`"),
        (begins("{") && has("\"traceEvents\""), "a Chrome trace"),
        (begins("{") || begins("["), "JSON"),
        (start.starts_with(b"\xff\xfe") || start.starts_with(b"\xfe\xff"), "UTF-16 text; convert it to UTF-8"),
    ];
    if let Some((_, kind)) = kinds.into_iter().find(|(is_it, _)| *is_it) {
        return Some(kind.to_owned());
    }
    Some(match infer::get(start) {
        Some(kind) if kind.matcher_type() == MatcherType::App => "a program".to_owned(),
        Some(kind) if ["gz", "zip", "tar", "bz2", "xz", "zst", "7z"].contains(&kind.extension()) => {
            format!("a .{} archive, to be unpacked first", kind.extension())
        }
        Some(kind) => format!("a .{} file", kind.extension()),
        None if start.contains(&0) => return None,
        None => "some other text".to_owned(),
    })
}
