//! Reads any bytes as the files of a trace, with everything that reads traces.

#![no_main]

use std::{fs, io};

use libfuzzer_sys::fuzz_target;
use ppamltracer_analysis::{Detail, Format, Name, Overview, Selection, Summary, Trace, export, merge, recover};

/// A tilde parts them in the input.
const FILES: [&str; 8] =
    ["t.otf", "t.0.def", "t.1.events", "t.2.events", "t.1.def", "t.3.events.z", "t.1.side", "t.2.figures"];

fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let [choice, from, to, input @ ..] = input else { return };
    for (name, text) in FILES.iter().zip(input.splitn(FILES.len(), |&byte| byte == b'~')) {
        fs::write(folder.path().join(name), text).unwrap();
    }
    let base = folder.path().join("t");
    let Ok(mut trace) = Trace::open(&base) else { return };
    if choice & 0x80 != 0 {
        let mut part = Selection::default();
        [part.from_ns, part.to_ns] = [from, to].map(|&us| Some(1000 * u64::from(us)));
        part.phases.extend((choice & 0x40 != 0).then(|| Name::new("a")));
        let _ = trace.narrow(part);
    }
    let mut detail = Detail::default();
    (detail.tree, detail.lanes, detail.key) = (true, true, (choice & 0x20 != 0).then(|| Name::new("n")));
    let Ok(summary) = Summary::of(&trace, &detail) else { return };
    assert!(summary.phases.iter().all(|phase| phase.self_ns <= phase.total_ns));
    let formats = [Format::Chrome, Format::Speedscope, Format::Folded, Format::Csv, Format::Parquet];
    match usize::from(choice & 7) {
        index @ 0..2 => {
            let mut json = Vec::new();
            export(&trace, formats[index], &mut json, &base).unwrap();
            serde_json::from_slice::<serde_json::Value>(&json).unwrap();
        }
        index @ 2..5 => drop(export(&trace, formats[index], &mut io::sink(), &base)),
        5 => drop(serde_json::to_string(&Overview::of(&trace, &summary, 8).unwrap())),
        6 => drop(merge(&[base], &folder.path().join("merged"))),
        _ => drop(recover(&base, true)),
    }
});
