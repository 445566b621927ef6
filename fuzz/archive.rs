//! Reads any bytes as the files of an OTF2 archive.

#![no_main]

use std::{fs, io};

use libfuzzer_sys::fuzz_target;
use ppamltracer_analysis::{Detail, Format, Overview, Selection, Summary, Trace, export, merge};

/// A tilde parts them in the input.
const FILES: [&str; 5] = ["t.otf2", "t.def", "t/0.evt", "t/0.def", "t/1.evt"];

fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let [choice, from, input @ ..] = input else { return };
    fs::create_dir(folder.path().join("t")).unwrap();
    for (name, bytes) in FILES.iter().zip(input.splitn(FILES.len(), |&byte| byte == b'~')) {
        fs::write(folder.path().join(name), bytes).unwrap();
    }
    let (anchor, copy) = (folder.path().join(FILES[0]), folder.path().join("copy.otf2"));
    let Ok(mut trace) = Trace::open(&anchor) else { return };
    let mut part = Selection::default();
    part.from_ns = (choice & 4 != 0).then(|| 1000 * u64::from(*from));
    let _ = trace.narrow(part);
    let mut detail = Detail::default();
    (detail.tree, detail.lanes) = (true, true);
    let Ok(summary) = Summary::of(&trace, &detail) else { return };
    match choice & 3 {
        0 if export(&trace, Format::Otf2, &mut io::sink(), &copy).is_ok() => {
            let again = Summary::of(&Trace::open(&copy).unwrap(), &detail).unwrap();
            assert_eq!(again.calls(), summary.calls());
        }
        1 => drop(serde_json::to_string(&Overview::of(&trace, &summary, 8).unwrap())),
        2 => drop(merge(&[anchor], &folder.path().join("merged"))),
        _ => drop(export(&trace, Format::Perfetto, &mut io::sink(), &copy)),
    }
});
