//! The limit on names.

use ppamltracer_format::definitions::{Kind, MAX_NAME_LEN};

use crate::base::{Error, ErrorKind, Result};
use crate::sys;

#[inline(always)]
pub fn check_name(kind: Kind, name: &[u8]) -> Result<()> {
    if name.len() <= MAX_NAME_LEN {
        return Ok(());
    }
    let message = move || format!("a {}'s name has at most {MAX_NAME_LEN} bytes, not {}", kind.noun(), name.len());
    Err(sys::uninterrupted(move || Error::new(ErrorKind::Argument, message())))
}
