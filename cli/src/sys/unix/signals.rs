//! The signals that would end this process, and those that are meant for a program that it runs.

use std::sync::Arc;
use std::thread;

use signal_hook::consts::*;
use signal_hook::iterator::Signals;

pub use crate::sys::shared::{Exit, Interrupted};

impl Exit {
    pub fn take(self) -> u8 {
        match self {
            Self::Code(code) => code,
            Self::Interrupt => {
                let _ = signal_hook::low_level::emulate_default_handler(SIGINT);
                128 + SIGINT as u8
            }
        }
    }
}

pub const ENDING: [i32; 4] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM];

/// What has ended a program.
pub fn name(signal: i32) -> String {
    format!("signal {signal}")
}

/// Catching a signal that we were told to ignore, as by `nohup`, would un-ignore it for a program that we run.
fn unless_ignored(signals: impl IntoIterator<Item = i32>) -> Vec<i32> {
    signals.into_iter().filter(|&signal| !is_ignored(signal)).collect()
}

#[allow(unsafe_code)]
fn is_ignored(signal: i32) -> bool {
    // SAFETY: zeros are a valid action, which is valid for the write, and without a new one nothing is changed.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

fn ending() -> Vec<i32> {
    unless_ignored(ENDING)
}

/// All that can be caught, but for faults of our own and those that stop a job, which go to the whole group.
pub fn for_the_program() -> Vec<i32> {
    let others = [SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF, SIGXCPU, SIGABRT, SIGIO, SIGURG, SIGWINCH, SIGCONT];
    #[cfg(target_os = "linux")]
    let others = others.into_iter().chain([libc::SIGPWR]).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
    unless_ignored(ENDING.into_iter().chain(others))
}

/// Once caught, they would otherwise do nothing.
pub fn restore() {
    for signal in ending() {
        let _ = signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()));
    }
}

/// Does `work`. If one of them comes meanwhile, it first waits for `clean_up`.
pub fn cleaning_up<T>(clean_up: impl FnOnce() + Send, work: impl FnOnce() -> T) -> T {
    let Ok(mut signals) = Signals::new(ending()) else { return work() };
    let handle = signals.handle();
    let watch = move || {
        if let Some(signal) = signals.forever().next() {
            clean_up();
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    };
    thread::scope(|scope| {
        let _ = thread::Builder::new().spawn_scoped(scope, watch);
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        handle.close();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Does `work`, which is to ask now and then whether one of them has come. This process then ends by that signal.
pub fn deferring<T>(work: impl FnOnce(&mut dyn FnMut() -> bool) -> T) -> T {
    let (mut signals, mut received) = (Signals::new(ending()).ok(), None);
    let result = work(&mut || {
        received = received.or_else(|| signals.as_mut()?.pending().next());
        received.is_some()
    });
    received.map(signal_hook::low_level::emulate_default_handler);
    restore();
    result
}
