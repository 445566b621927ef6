//! Tells a signal that was sent to us alone from one that our program has had too.
//!
//! A terminal, `timeout` or a scheduler signals a whole process group or job, and nothing in a signal says so. But it
//! then stays pending in an idle process beside the program, which blocks them all.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use super::signals::{self, Set};

/// How long a sender that goes from process to process gets to reach the witness.
const GRACE: Duration = Duration::from_millis(20);
/// A signal that has not reached us this long after the witness was not meant for the group.
const MEMORY: Duration = Duration::from_millis(200);

pub struct Witness {
    process: Idle,
    /// What earlier processes had, and we have not had yet.
    unmatched: Set,
    since: Instant,
}

impl Witness {
    pub fn new() -> Self {
        Self { process: Idle::start(), unmatched: Set::default(), since: Instant::now() }
    }

    /// Those of the signals that we have received which the witness has not. To be called regularly, even with none.
    pub fn only_ours(&mut self, mut received: Vec<i32>) -> Vec<i32> {
        if self.since.elapsed() > MEMORY {
            self.unmatched = Set::default();
        }
        if !received.is_empty() || self.process.pending() != Set::default() {
            let old = std::mem::replace(&mut self.process, Idle::start());
            thread::sleep(GRACE);
            (self.unmatched, self.since) = (self.unmatched.with(old.pending()), Instant::now());
        }
        received.retain(|&signal| !self.unmatched.take(signal));
        received
    }
}

/// It ends by itself if we are killed, since its input then closes.
struct Idle(Option<Child>);

impl Idle {
    #[allow(unsafe_code)]
    fn start() -> Self {
        let mut command = Command::new("cat");
        // SAFETY: the closure calls only async-signal-safe functions, on a set of its own.
        unsafe {
            command.pre_exec(|| {
                let mut all = std::mem::zeroed();
                libc::sigfillset(&mut all);
                libc::sigprocmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
                Ok(())
            })
        };
        Self(command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok())
    }

    fn pending(&self) -> Set {
        self.0.as_ref().map_or(Set::default(), |process| signals::in_status(process.id(), "ShdPnd:"))
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        // If it was killed, the supervisor has waited for it, and its id may be another's.
        if let Some(process) = &mut self.0
            && matches!(process.try_wait(), Ok(None))
        {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
