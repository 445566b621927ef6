//! If we are killed, this kills the program with all its descendants, and removes our temporary folders.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use ppamltracer_analysis::Scratch;
use ppamltracer_core::store::random_id;

use super::helper::Helper;

/// Until its input closes, it reads the program's id, and later an empty line if that has ended. A descendant whose parent has ended is found by the
/// variable that `$mark` names. Each process is stopped before its children are listed, so that it starts no more.
const SCRIPT: &str = r#"
end() {
    kill -STOP "$1" || return
    for child in $(cat /proc/"$1"/task/*/children || pgrep -P "$1"); do end "$child"; done
    kill -KILL "$1"
}
program=
while read -r line; do program=$line; done
[ -z "$program" ] || end "$program"
for file in $(grep -l "$mark=" /proc/[0-9]*/environ); do
    file=${file#/proc/}
    end "${file%/environ}"
done
number=0
while eval "folder=\$folder_$number" && [ -n "$folder" ]; do
    rm -rf "$folder"
    number=$((number + 1))
done
"#;

pub struct Watchdog(Helper);

impl Watchdog {
    /// For a command that is about to be spawned.
    pub fn start(program: &mut Command) -> Option<Self> {
        // Each run has its own name, so that an inner run's programs have the outer one's mark too.
        let mark = format!("PPAMLTRACER_UNDER_{:016X}", random_id());
        program.env(&mark, "1");
        let prepare = |shell: &mut Command| {
            // In a group of its own, it also outlives a signal to the whole job.
            shell.process_group(0).env_clear().env("mark", &mark);
            shell.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            for (number, folder) in Scratch::all().into_iter().enumerate() {
                shell.env(format!("folder_{number}"), folder);
            }
        };
        Helper::start(SCRIPT, prepare).ok().map(Self)
    }

    pub fn pid(&self) -> u32 {
        self.0.pid()
    }

    pub fn watch(&mut self, program: &Child) {
        // If the shell is gone, there is nothing else to be done.
        let _ = writeln!(self.0.line, "{}", program.id());
    }

    /// For when the program has been waited for, so that its id may become another's.
    pub fn without_program(mut self) -> Self {
        let _ = writeln!(self.0.line);
        self
    }
}
