//! Code that is not the program's own: the tracer's, and the dynamic loader's.

use crate::name::Name;

fn file_name(path: &Name) -> &[u8] {
    path.as_path().file_name().unwrap_or_default().as_encoded_bytes()
}

/// Whether a function is on the way into or out of a start or a stop, or in one of our libraries.
pub fn is_tracer(function: &Name, object: &Name) -> bool {
    const ENTRIES: [&str; 6] = ["phase_start", "phase_stop", "task_start", "task_stop", "span_begin", "span_end"];
    const CRATES: [&str; 4] = ["ppamltracer_core::", "<ppamltracer_core::", "ppamltracer_format::", "ppamltracer::"];
    let name = function.as_bytes();
    let entry = name.strip_prefix(b"ppaml_").map(|name| name.strip_suffix(b"_with").unwrap_or(name));
    let is_python_module = object.as_path().parent().is_some_and(|folder| folder.ends_with("ppamltracer"))
        && file_name(object).starts_with(b"_native.");
    CRATES.iter().any(|path| name.starts_with(path.as_bytes()))
        || ENTRIES.iter().any(|known| entry == Some(known.as_bytes()))
        || file_name(object).starts_with(b"libppamltracer")
        || is_python_module
}

/// Cachegrind names no objects, so there it goes by glibc's names for its functions and files.
pub fn is_loader(function: &Name, file: &Name, object: Option<&Name>) -> bool {
    let starts = |name: &[u8], starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
    match object {
        Some(object) => starts(file_name(object), &["ld-linux", "ld-musl", "ld-2.", "ld.so", "ld64.so"]),
        None => {
            starts(function.as_bytes(), &["_dl_", "do_lookup_x", "__GI___tunables_init"])
                || (starts(file_name(file), &["dl-", "rtld.c", "do-rel.h"]) && file.to_string().contains("elf/"))
        }
    }
}
