//! The memory that a process has, and its children.

use std::fs;

/// The first word after `key`, on the line that starts with that.
pub(super) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()
}

pub(super) fn kilobytes_as_bytes(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.parse::<u64>().ok()?.checked_mul(1024)
}

/// A process's memory at one moment, in bytes.
#[derive(Clone, Debug, Default)]
pub struct ProcessMemory {
    /// What its program is called.
    pub name: String,
    /// What is in memory now.
    pub resident: u64,
    /// The part of that which is in no file.
    pub anonymous: u64,
    /// The most that was resident since its last `exec`.
    pub peak: u64,
    pub(super) address_space: u64,
    pub(super) data: u64,
}

impl ProcessMemory {
    /// `None` once it has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let bytes = fs::read(format!("/proc/{pid}/status")).ok()?;
        let status = String::from_utf8_lossy(&bytes);
        Some(Self {
            name: field(&status, "Name:").unwrap_or_default().to_owned(),
            resident: kilobytes_as_bytes(&status, "VmRSS:")?,
            anonymous: kilobytes_as_bytes(&status, "RssAnon:").unwrap_or(0),
            peak: kilobytes_as_bytes(&status, "VmHWM:")?,
            address_space: kilobytes_as_bytes(&status, "VmSize:")?,
            data: kilobytes_as_bytes(&status, "VmData:")?,
        })
    }
}

/// A process's resident memory, with each page divided among the processes that share it. The kernel walks all its pages for this.
#[derive(Clone, Copy, Default)]
pub struct Share {
    /// That, in bytes.
    pub proportional: u64,
    /// Its anonymous memory at the same moment.
    pub anonymous: u64,
}

impl Share {
    /// `None` once it has ended.
    pub fn of(pid: u32) -> Option<Self> {
        let text = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).ok()?;
        Some(Self {
            proportional: kilobytes_as_bytes(&text, "Pss:")?,
            anonymous: kilobytes_as_bytes(&text, "Anonymous:")?,
        })
    }
}

/// The page faults of a process, and of the descendants that it has waited for.
pub fn page_faults(pid: u32) -> Option<u64> {
    let bytes = fs::read(format!("/proc/{pid}/stat")).ok()?;
    // Its name stands in brackets, and may have anything in it.
    let fields = str::from_utf8(bytes.rsplit(|&byte| byte == b')').next()?).ok()?.split_whitespace();
    fields.skip(7).take(2).map(|count| count.parse::<u64>().ok()).sum()
}

/// The ids of its children, where the system lists them.
pub fn children_of(pid: u32) -> Option<Vec<u32>> {
    let mut children = None;
    for thread in fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten() {
        // A thread may have ended meanwhile.
        if let Ok(listed) = fs::read_to_string(thread.path().join("children")) {
            let ids = listed.split_whitespace().filter_map(|pid| pid.parse::<u32>().ok());
            children.get_or_insert_with(Vec::new).extend(ids);
        }
    }
    children
}

/// The id of the process or the thread that was created last.
pub fn latest_pid() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().next_back()?.parse().ok()
}
