//! What we tell `run` through its folder, since the program's output is the program's own.

use std::path::Path;
use std::{env, fmt, fs, process};

use ppamltracer_core::{as_guest, monotonic_ns, variable};

use crate::sys;

/// Adds a warning to the summary, in the form of `analysis/src/auto/results.rs`.
pub fn send(remark: fmt::Arguments<'_>) {
    let _ = as_guest(|| {
        let Some(folder) = env::var_os(variable::AUTO) else { return Ok(()) };
        let file = Path::new(&folder).join(format!("{}-{}.remark", monotonic_ns(), process::id()));
        // It appears whole or not at all, and there is nobody else to tell of a failure.
        let draft = file.with_extension("part");
        let _ = fs::write(&draft, remark.to_string()).and_then(|()| fs::rename(draft, file));
        Ok(())
    });
}

/// Leaves a link to a program that is about to run, so that `run` can name it if it is one that we cannot be loaded into.
pub fn note_program(path: usize) {
    let _ = as_guest(|| {
        sys::link_to_program(path, variable::AUTO);
        Ok(())
    });
}
