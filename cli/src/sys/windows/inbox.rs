//! Waiting for a file to appear in a folder. Windows says nothing here of other processes.

use std::path::{Path, PathBuf};
use std::time::Duration;

const POLL: Duration = Duration::from_millis(20);

pub struct Doorbell;

impl Doorbell {
    pub fn new(_: &Path) -> Self {
        Self
    }

    pub fn wait(&self, _longest: Duration) {
        std::thread::sleep(POLL);
    }
}

pub fn process_file(_: u32, _: &str) -> Vec<u8> {
    Vec::new()
}

pub fn process_link(_: u32, _: &str) -> Option<PathBuf> {
    None
}
