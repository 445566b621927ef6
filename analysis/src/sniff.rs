//! Names the kind of a file that was given by mistake.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use infer::MatcherType;
use ppamltracer_format::recognise::without_byte_order_mark;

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

/// It may be one whose comments have been removed, which its reader then says.
pub fn is_stan_csv(path: &Path) -> bool {
    start_of(path).is_some_and(|start| {
        let text = without_byte_order_mark(&start).trim_ascii_start();
        let is_commented = text.starts_with(b"#") && memchr::memmem::find(text, b"stan_version_major").is_some();
        is_commented || text.strip_prefix(b"\"").unwrap_or(text).starts_with(b"lp__")
    })
}

pub fn has_events_line(path: &Path) -> bool {
    start_of(path).is_some_and(|start| has_events(&start))
}

fn has_events(start: &[u8]) -> bool {
    start.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"events:"))
}

fn kind_of(start: &[u8]) -> Option<String> {
    let has = |text: &str| memchr::memmem::find(start, text.as_bytes()).is_some();
    Some(match infer::get(start).map(|kind| (kind.matcher_type(), kind.extension())) {
        Some((MatcherType::App, _)) => "a program".to_owned(),
        Some((MatcherType::Font, "otf")) => "an OpenType font".to_owned(),
        Some((_, ending @ ("gz" | "zip" | "tar" | "bz2" | "xz" | "zst" | "7z"))) => {
            format!("a .{ending} archive, to be unpacked first")
        }
        Some((_, ending)) => format!("a .{ending} file"),
        None if start.is_empty() => "empty".to_owned(),
        None if has_events(start) => "a Cachegrind or Callgrind profile, for `ppamltracer cache`".to_owned(),
        None if has("\"traceEvents\"") => "a Chrome trace".to_owned(),
        None if Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8) => {
            "UTF-16 text; convert it to UTF-8".to_owned()
        }
        None if start.contains(&0) => return None,
        None => "some other text".to_owned(),
    })
}
