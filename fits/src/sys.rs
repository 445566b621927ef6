//! What Linux says of a process's threads. Other systems have no such files, and say nothing.

use std::fs;

/// The id of each thread, and the time for which it has run or has waited for a core.
pub fn runnable_ns(pid: u32) -> Vec<(u32, u64)> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let read = |thread: fs::DirEntry| {
        let text = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        let times = text.split(' ').take(2).map(|ns| ns.parse::<u64>().ok());
        Some((thread.file_name().to_str()?.parse().ok()?, times.sum::<Option<u64>>()?))
    };
    threads.filter_map(read).collect()
}
