//! What the dynamic loader has loaded.
//!
//! It comes from the kernel. The loader's own list has a lock, which a forked child may find taken for ever.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, mem};

use ppamltracer_core::path_of;

use super::wrap::Wrapped;

pub const DEEP_BINDING: c_int = libc::RTLD_DEEPBIND;

/// One of the compiler's two hooks. It gets the function and its caller.
pub type Hook = extern "C" fn(usize, usize);

/// The code of the program, or of a shared library.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Library {
    pub path: PathBuf,
    pub addresses: Range<usize>,
    /// Where in the file those begin.
    offset: usize,
}

/// A part of a file that is loaded, with the address that the file gives it.
pub struct Segment {
    pub offsets: Range<usize>,
    pub address: usize,
}

impl Library {
    /// What has been added to the addresses in its file, which has these segments.
    pub fn bias(&self, segments: &[Segment]) -> usize {
        let offsets = self.offset..self.offset + self.addresses.len();
        let shared =
            |it: &&Segment| it.offsets.end.min(offsets.end).saturating_sub(it.offsets.start.max(offsets.start));
        // A mapping starts and ends at a page, and so may have a little of the neighbouring segments.
        let shift = segments.iter().max_by_key(shared).map_or(0, |it| it.address.wrapping_sub(it.offsets.start));
        self.addresses.start.wrapping_sub(self.offset).wrapping_sub(shift)
    }

    /// From a line of `/proc/self/maps`: the addresses, the access, the offset, the device, the inode and the path.
    fn parse(line: &[u8]) -> Option<Self> {
        let hex = |text: &str| usize::from_str_radix(text, 16).ok();
        let (numbers, path) = line.split_at(line.iter().position(|&byte| byte == b'/').unwrap_or(line.len()));
        let mut fields = str::from_utf8(numbers).ok()?.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let (is_code, offset) = (fields.next()?.contains('x'), hex(fields.next()?)?);
        is_code.then_some(Self { path: path_of(path).to_owned(), addresses: hex(start)?..hex(end)?, offset })
    }
}

/// There are none if the list cannot be read.
pub fn libraries() -> Vec<Library> {
    // The process's own list is empty once its first thread has ended.
    let maps = fs::read("/proc/thread-self/maps").unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(Library::parse).collect()
}

/// The address of some of its code.
pub fn in_the_c_library() -> usize {
    static VERSION: Wrapped = Wrapped::new("gnu_get_libc_version\0");
    VERSION.address()
}

/// Whether the program brings hooks of its own, which then come before ours.
pub fn has_other_hooks() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let library_of = |address: *const c_void| {
            // SAFETY: zeros are a valid description, and it is valid for the write.
            unsafe {
                let mut description: libc::Dl_info = mem::zeroed();
                libc::dladdr(address, &mut description);
                description.dli_fbase
            }
        };
        // SAFETY: the name is a C string.
        let first = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"__cyg_profile_func_enter".as_ptr()) };
        ANSWER.store((library_of(first) != library_of((&raw const ANSWER).cast())).into(), Relaxed);
    }
    ANSWER.load(Relaxed) != 0
}

/// # Safety
/// As for `dlclose`.
pub unsafe fn real_dlclose(library: *mut c_void) -> c_int {
    static REAL: Wrapped = Wrapped::new("dlclose\0");
    // SAFETY: that is its type, and the caller's promise is passed on.
    unsafe {
        mem::transmute::<usize, Option<unsafe extern "C" fn(*mut c_void) -> c_int>>(REAL.address())
            .map_or(-1, |real| real(library))
    }
}
