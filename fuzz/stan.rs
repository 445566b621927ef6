//! Reads any bytes as two chains of a Stan fit, with the model's source and its data.

#![no_main]

use std::fs;

use libfuzzer_sys::fuzz_target;
use ppamltracer_analysis::{Detail, Summary, Trace};

/// A NUL parts them in the input, since Stan's source has tildes.
const FILES: [&str; 4] = ["one.csv", "two.csv", "m.stan", "d.json"];

fuzz_target!(|input: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    let files = FILES.map(|name| folder.path().join(name));
    for (file, text) in files.iter().zip(input.splitn(FILES.len(), |&byte| byte == 0)) {
        fs::write(file, text).unwrap();
    }
    let Ok(trace) = Trace::open_all(&files[..2]) else { return };
    if let Ok(summary) = Summary::of(&trace, &Detail::default()) {
        serde_json::to_string(&summary).unwrap();
    }
});
