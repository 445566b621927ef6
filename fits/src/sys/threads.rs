//! The times of a process's threads.

use std::fs;

#[derive(Clone, Copy, Default)]
pub struct ThreadTimes {
    pub ran_ns: u64,
    /// The time for which it has waited for a core.
    pub queued_ns: u64,
}

/// With the id of each thread.
pub fn thread_times(pid: u32) -> Vec<(u32, ThreadTimes)> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let read = |thread: fs::DirEntry| {
        let text = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let mut numbers = text.split(' ').map_while(|number| number.parse().ok());
        let times = ThreadTimes { ran_ns: numbers.next()?, queued_ns: numbers.next()? };
        Some((thread.file_name().to_str()?.parse().ok()?, times))
    };
    threads.filter_map(read).collect()
}
