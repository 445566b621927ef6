//! Instrumented programs that our library cannot be loaded into.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;

use object::{Object, ObjectSection, ReadCache};

const HOOK: &[u8] = b"__cyg_profile_func_enter";

/// The warning for the program that this link leads to, if it needs one.
pub fn remark_on(link: &Path) -> Option<String> {
    let program = fs::canonicalize(link).ok().filter(|program| program.is_file())?;
    let obstacle = obstacle_in(&program)?;
    let mut names = BufReader::new(File::open(&program).ok()?).split(0).map_while(Result::ok);
    let is_instrumented = names.any(|name| name == HOOK);
    is_instrumented.then(|| format!("{} is not traced, since it is {obstacle}", program.display()))
}

fn obstacle_in(program: &Path) -> Option<&'static str> {
    let cache = ReadCache::new(File::open(program).ok()?);
    let file = object::File::parse(&cache).ok()?;
    let loader = file.section_by_name(".interp").and_then(|section| section.data().ok());
    match loader.map(String::from_utf8_lossy) {
        None => Some("linked statically; link it dynamically"),
        Some(loader) if loader.contains("musl") => Some("linked with musl; link it with glibc"),
        Some(_) if !file.is_64() => Some("a 32-bit program; build it for 64 bits"),
        Some(_) => None,
    }
}
