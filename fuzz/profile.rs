//! Reads any bytes as one or two cache profiles, which a tilde parts.

#![no_main]

use std::fs;

use libfuzzer_sys::fuzz_target;
use ppamltracer_analysis::cache::{Profile, Reader};

fn read(text: &[u8]) -> Option<Profile> {
    let (file, mut reader) = (tempfile::NamedTempFile::new().unwrap(), Reader::default());
    fs::write(&file, text).unwrap();
    reader.add(file.path()).ok()?;
    let profile = reader.finish().ok()?;
    let [mut of_functions, mut of_lines] = [profile.totals.zero(), profile.totals.zero()];
    profile.functions.iter().for_each(|function| of_functions.add(&function.costs));
    profile.lines.iter().for_each(|line| of_lines.add(&line.costs));
    assert!(of_functions == profile.totals && of_lines == profile.totals);
    serde_json::to_string(&profile).unwrap();
    Some(profile)
}

fuzz_target!(|input: &[u8]| {
    if let [Some(before), Some(after)] = &Vec::from_iter(input.splitn(2, |&byte| byte == b'~').map(read))[..] {
        after.minus(before);
        assert!(after.minus(after).unwrap().functions.is_empty());
    }
});
