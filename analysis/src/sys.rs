//! What depends on the operating system.

use std::fs::Permissions;

/// Those of a folder that only its owner can open.
#[cfg(unix)]
pub fn private_permissions() -> Option<Permissions> {
    Some(std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

/// A new folder takes those of its parent, and each user has a temporary folder of their own.
#[cfg(windows)]
pub fn private_permissions() -> Option<Permissions> {
    None
}
