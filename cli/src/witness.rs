//! Tells a signal that was sent to us alone from one that our program has had too.
//!
//! A terminal, `timeout` or a scheduler signals a whole process group or job, and nothing in a signal says so. An idle
//! process beside the program then dies of it.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use rustix::process::{self, Pid, WaitStatus};

/// How long a sender that goes from process to process gets to reach the witness.
const GRACE: Duration = Duration::from_millis(20);

pub struct Witness {
    process: Option<Child>,
    /// What it died of, if someone else has waited for it.
    signal: Option<i32>,
}

impl Witness {
    pub fn new() -> Self {
        let process =
            Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok();
        #[cfg(target_os = "linux")]
        if let Some(process) = &process {
            let no_core = process::Rlimit { current: Some(0), maximum: Some(0) };
            let _ = process::prlimit(Some(Pid::from_child(process)), process::Resource::Core, no_core);
        }
        Self { process, signal: None }
    }

    /// For each child of ours that has been waited for.
    pub fn hear_of(&mut self, pid: Pid, status: WaitStatus) {
        if self.process.take_if(|process| Pid::from_child(process) == pid).is_some() {
            self.signal = status.terminating_signal();
        }
    }

    /// The signal that has gone to the whole group since the last time, if any.
    pub fn testify(&mut self) -> Option<i32> {
        let mut old = std::mem::replace(self, Self::new());
        thread::sleep(GRACE);
        old.dismiss()
    }

    /// Waiting closes its input, at which it ends by itself.
    fn dismiss(&mut self) -> Option<i32> {
        self.process.take().and_then(|mut process| process.wait().ok()?.signal()).or(self.signal)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill().and_then(|()| process.wait());
        }
    }
}
