//! Who may read a file. Here a new file takes that from its folder.

use std::fs::{File, OpenOptions};
use std::path::Path;

/// It stands for nothing here.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access(());

#[allow(missing_docs)]
impl Access {
    pub fn of(_: &Path) -> Self {
        Self(())
    }

    pub fn and(self, _: Self) -> Self {
        self
    }

    pub fn withhold(self, options: &mut OpenOptions) -> &mut OpenOptions {
        options
    }

    pub fn grant(self, _: &File) {}
}
