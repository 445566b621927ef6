//! Waiting for a file to appear in a folder, and reading about other processes.

use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

/// Where the system cannot ring, the folder is looked at this often.
const POLL: Duration = Duration::from_millis(20);

pub struct Doorbell(Option<OwnedFd>);

impl Doorbell {
    #[cfg(target_os = "linux")]
    pub fn new(folder: &Path) -> Self {
        use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
        let bell = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok();
        Self(bell.filter(|bell| inotify::add_watch(bell, folder, WatchFlags::MOVED_TO).is_ok()))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn new(_: &Path) -> Self {
        Self(None)
    }

    /// Returns once a file may have been moved into the folder, or after `longest`.
    pub fn wait(&self, longest: Duration) {
        let Some(bell) = &self.0 else { return std::thread::sleep(POLL) };
        let _ = poll(&mut [PollFd::new(bell, PollFlags::IN)], longest.try_into().ok().as_ref());
        while rustix::io::read(bell, &mut [0; 4096]).is_ok_and(|len| len > 0) {}
    }
}

/// Such as its `cmdline`. It is empty where the system does not say.
pub fn process_file(pid: u32, name: &str) -> Vec<u8> {
    fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default()
}

/// Such as its `cwd`.
pub fn process_link(pid: u32, name: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/{name}")).ok()
}
