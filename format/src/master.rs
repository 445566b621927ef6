//! The master file: a line `STREAM:LANE,LANE` for each stream, or one for each lane.

use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;

/// The lanes of each stream, and whether every line could be read.
pub fn parse(text: &[u8]) -> (BTreeMap<u32, Vec<u32>>, bool) {
    let text = String::from_utf8_lossy(text);
    let hex = |digits: &str| u32::from_str_radix(digits.trim(), 16).ok();
    let mut streams = BTreeMap::<u32, Vec<u32>>::new();
    let mut readable = true;
    for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let parsed = line.split_once(':').and_then(|(stream, lanes)| {
            let lanes = lanes.split(',').filter(|lane| !lane.trim().is_empty()).map(hex);
            Some((hex(stream).filter(|&stream| stream != 0)?, lanes.collect::<Option<Vec<_>>>()?))
        });
        match parsed {
            Some((stream, lanes)) => streams.entry(stream).or_default().extend(lanes),
            None => readable = false,
        }
    }
    (streams, readable)
}

/// A master file with one line for each stream.
pub fn text<'a>(streams: impl IntoIterator<Item = (u32, &'a [u32])>) -> String {
    let mut text = String::new();
    for (stream, lanes) in streams {
        let lanes: Vec<String> = lanes.iter().map(|lane| format!("{lane:x}")).collect();
        let _ = writeln!(text, "{stream:x}:{}", lanes.join(","));
    }
    text
}

/// Adds the `wanted` lanes that are not `listed`. Returns whether there were any.
pub fn add_missing<'a>(listed: &mut BTreeMap<u32, Vec<u32>>, wanted: impl Iterator<Item = (u32, &'a [u32])>) -> bool {
    let mut has_added = false;
    for (stream, lanes) in wanted {
        let listed = listed.entry(stream).or_default();
        let known: HashSet<u32> = listed.iter().copied().collect();
        listed.extend(lanes.iter().filter(|lane| !known.contains(lane)).inspect(|_| has_added = true));
    }
    has_added
}

/// Whether the last line of `text` is one of a single lane, this one.
pub fn ends_in_lane(text: &[u8], lane: u32) -> bool {
    text.ends_with(format!(":{lane:x}\n").as_bytes())
}

/// Whether it announces libotf's layout for IOFSL.
pub fn is_iofsl(text: &[u8]) -> bool {
    text.split(|&byte| byte == b'\n').any(|line| matches!(line, [b'i', b'0'..=b'9', ..]) && line.contains(&b':'))
}
