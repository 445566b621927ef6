//! The signals that would end this process.

use std::sync::Arc;
use std::{fs, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

/// Catching a signal that we were told to ignore, as by `nohup`, would un-ignore it for a program that we run.
pub fn ending() -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let ignored = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM]
        .into_iter()
        .filter(|signal| ignored.unwrap_or(0) >> (signal - 1) & 1 == 0)
        .collect()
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
