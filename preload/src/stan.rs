//! Tells `run` of a process that may be one of CmdStan's programs, before it writes its files and before they can be removed.
//!
//! `cli/src/follow` has the messages, and makes sure of the program.

use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, process, thread};

use ppamltracer_core::{as_guest, monotonic_ns, variable};

use crate::sys;

const METHODS: [&[u8]; 6] = [b"sample", b"optimize", b"variational", b"pathfinder", b"laplace", b"generate_quantities"];
/// `run` may be diagnosing a large fit.
const PATIENCE: Duration = Duration::from_secs(60);

/// A forked child must not speak for its parent.
static ANNOUNCED: AtomicU32 = AtomicU32::new(0);

sys::at_load!(announce);

fn announce() {
    let _ = as_guest(|| {
        let is_method = |word: &[u8]| METHODS.contains(&word.strip_prefix(b"method=").unwrap_or(word));
        if sys::command_line().split(|&byte| byte == 0).skip(1).any(is_method) {
            ANNOUNCED.store(process::id(), Ordering::Relaxed);
            tell("process");
            sys::at_exit(leave);
        }
        Ok(())
    });
}

extern "C" fn leave() {
    if ANNOUNCED.load(Ordering::Relaxed) == process::id() {
        let _ = as_guest(|| {
            tell("process_end");
            Ok(())
        });
    }
}

/// Waits until `run` has acted on it, or has gone.
fn tell(kind: &str) {
    let Some(folder) = env::var_os(variable::AUTO) else { return };
    let file = Path::new(&folder).join(format!("inbox/{:020}-{}.message", monotonic_ns(), process::id()));
    let (draft, began) = (file.with_extension("part"), Instant::now());
    let _ = fs::write(&draft, format!("ppamltracer {kind} pid={} early=1", process::id()))
        .and_then(|()| fs::rename(draft, &file));
    while file.exists() && began.elapsed() < PATIENCE {
        thread::sleep(Duration::from_micros(500));
    }
}
