//! Tells a signal that was sent to us alone from one that our program has had too.
//!
//! A terminal, `timeout` or a scheduler signals a whole process group or job, and nothing in a signal says so. But it
//! then also reaches an idle shell beside the program, which reports each one.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::thread;
use std::time::{Duration, Instant};

use super::helper::Helper;
use super::signals;

/// How long a sender that goes from process to process gets to reach the witness.
const GRACE: Duration = Duration::from_millis(20);
/// A signal that has not reached us this long after the witness was not meant for the group.
const MEMORY: Duration = Duration::from_millis(200);
/// A shell that takes longer than this to answer has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

/// It prints the number of each signal, and answers each line with an empty one. A signal also ends a `read`.
const SCRIPT: &str = r#"
for number in $numbers; do trap "echo $number; is_signalled=1" "$number"; done
while is_signalled=; read -r line && echo || [ -n "$is_signalled" ]; do :; done
"#;

pub struct Witness {
    /// `None` if it could not be started, and then every signal counts as ours alone.
    shell: Option<(Helper, BufReader<UnixStream>)>,
    /// What the shell has had, and we have not had yet.
    unmatched: Vec<(i32, Instant)>,
}

impl Witness {
    pub fn new() -> Self {
        let numbers = Vec::from_iter(signals::for_the_program().iter().map(i32::to_string)).join(" ");
        let start = || {
            let shell = Helper::start(SCRIPT, |shell| _ = shell.env_clear().env("numbers", numbers))?;
            shell.line.set_read_timeout(Some(PATIENCE))?;
            let reports = BufReader::new(shell.line.try_clone()?);
            std::io::Result::Ok((shell, reports))
        };
        let mut witness = Self { shell: start().ok(), unmatched: Vec::new() };
        // Its traps are set once it answers.
        witness.take_reports(true);
        witness
    }

    /// Those of the signals that we have received which the witness has not. To be called regularly, even with none.
    pub fn only_ours(&mut self, mut received: Vec<i32>) -> Vec<i32> {
        self.unmatched.retain(|(_, since)| since.elapsed() < MEMORY);
        if !received.is_empty() {
            thread::sleep(GRACE);
        }
        self.take_reports(!received.is_empty());
        received.retain(|&signal| {
            let seen = self.unmatched.iter().position(|&(other, _)| other == signal);
            seen.map(|at| self.unmatched.remove(at)).is_none()
        });
        received
    }

    /// With `wants_all`, it asks and waits for the answer, which comes after the report of every earlier signal.
    fn take_reports(&mut self, wants_all: bool) {
        let Some((shell, reports)) = &mut self.shell else { return };
        if shell.line.set_nonblocking(!wants_all).is_err() || (wants_all && writeln!(shell.line).is_err()) {
            return;
        }
        let numbers = reports.lines().map_while(|line| line.ok()?.parse().ok());
        self.unmatched.extend(numbers.map(|signal| (signal, Instant::now())));
    }
}
