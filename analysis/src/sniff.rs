//! Names the kind of a file that was given by mistake.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use infer::MatcherType;
use ppamltracer_format::recognise::without_byte_order_mark;

/// Text for the end of a sentence, such as " (it is a .png file)". Empty for an unknown kind.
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

/// Text is told first, since some signatures of binary files are only two letters, such as `BM` and `MZ`.
fn kind_of(start: &[u8]) -> Option<String> {
    let is_text = !start.contains(&0) && str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none());
    if is_text {
        return Some(kind_of_text(start).to_owned());
    }
    if Encoding::for_bom(start).is_some_and(|(encoding, _)| encoding != UTF_8) {
        return Some("UTF-16 text; convert it to UTF-8".to_owned());
    }
    let Some(kind) = infer::get(start) else { return (!start.contains(&0)).then(|| kind_of_text(start).to_owned()) };
    Some(match (kind.matcher_type(), kind.extension()) {
        (MatcherType::App, _) => "a program".to_owned(),
        (MatcherType::Font, "otf") => "an OpenType font".to_owned(),
        (_, ending @ ("gz" | "zip" | "tar" | "bz2" | "xz" | "zst" | "7z")) => {
            format!("a .{ending} archive, to be unpacked first")
        }
        (_, ending) => format!("a .{ending} file"),
    })
}

fn kind_of_text(start: &[u8]) -> &'static str {
    if start.is_empty() {
        "empty"
    } else if has_events(start) {
        "a Cachegrind or Callgrind profile, for `ppamltracer cache`"
    } else if memchr::memmem::find(start, b"\"traceEvents\"").is_some() {
        "a Chrome trace"
    } else {
        "some other text"
    }
}
