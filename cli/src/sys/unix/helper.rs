//! A shell that runs a script of ours beside the program.
//!
//! It is a shell, and our name is not in its command line, so that `pkill ppamltracer` does not reach it.

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, Stdio};

/// It is killed when this is dropped. If we are killed instead, its input closes.
pub struct Helper {
    process: Child,
    /// Its input and its output.
    pub line: UnixStream,
}

impl Helper {
    pub fn start(script: &str, prepare: impl FnOnce(&mut Command)) -> io::Result<Self> {
        let (line, theirs) = UnixStream::pair()?;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).stdin(OwnedFd::from(theirs.try_clone()?)).stdout(OwnedFd::from(theirs));
        prepare(command.stderr(Stdio::null()));
        Ok(Self { process: command.spawn()?, line })
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        // If it was killed, the supervisor has waited for it, and its id may be another's.
        if matches!(self.process.try_wait(), Ok(None)) {
            let _ = self.process.kill().and_then(|()| self.process.wait());
        }
    }
}
