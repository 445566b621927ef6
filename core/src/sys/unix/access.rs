//! Who may read a file.

use std::fs::{File, OpenOptions, Permissions};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, fchown};
use std::path::Path;

const OWNERS_OWN: u32 = 0o600;
const GROUPS_OWN: u32 = 0o070;

/// The mode and the group of an existing file, for the files that replace or join it. By default, those of any new file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Access(Option<Granted>);

#[derive(Clone, Copy, Debug)]
struct Granted {
    mode: u32,
    group: u32,
}

impl Access {
    /// The default if there is no such file.
    pub fn of(path: &Path) -> Self {
        Self(path.metadata().ok().map(|file| Granted { mode: file.mode() & 0o777 | OWNERS_OWN, group: file.gid() }))
    }

    /// What both allow, where both are of a file.
    pub fn and(self, other: Self) -> Self {
        match (self.0, other.0) {
            (Some(ours), Some(theirs)) => Self(Some(Granted { mode: ours.mode & theirs.mode, ..ours })),
            (ours, theirs) => Self(ours.or(theirs)),
        }
    }

    /// Keeps others out of a file that these options create, until [`Access::grant`].
    pub fn withhold(self, options: &mut OpenOptions) -> &mut OpenOptions {
        if self.0.is_some() { options.mode(OWNERS_OWN) } else { options }
    }

    /// Some filesystems have neither modes nor groups, so a failure is ignored.
    pub fn grant(self, file: &File) {
        if let Some(Granted { mode, group }) = self.0 {
            // What the old file's group was allowed must not go to another group.
            let has_group = fchown(file, None, Some(group)).is_ok();
            let _ = file.set_permissions(Permissions::from_mode(if has_group { mode } else { mode & !GROUPS_OWN }));
        }
    }
}
