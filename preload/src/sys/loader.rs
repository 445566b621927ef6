//! What the dynamic loader has loaded.

use std::ffi::{CStr, c_int, c_void};
use std::fs::{self, File};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{mem, slice};

use memmap2::Mmap;
use ppamltracer_core::path_of;

use super::jumps::Wrapped;

/// The program, or a shared library.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Library {
    /// As the loader was given it. The program's is empty.
    given_path: PathBuf,
    /// What has been added to the addresses in its file.
    pub bias: usize,
    pub addresses: Range<usize>,
}

impl Library {
    /// From the kernel, since the program may have changed its folder after loading it.
    pub fn path(&self) -> PathBuf {
        let (maps, start) = (fs::read("/proc/self/maps").unwrap_or_default(), format!("{:08x}-", self.addresses.start));
        let line = maps.split(|&byte| byte == b'\n').find(|line| line.starts_with(start.as_bytes()));
        let path = line.and_then(|line| line.get(line.iter().position(|&byte| byte == b'/')?..));
        path.map_or(&*self.given_path, path_of).to_owned()
    }
}

pub fn libraries() -> Vec<Library> {
    unsafe extern "C" fn add(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes a library, with its name and its headers, and `all` is the vector below.
        let (info, name, headers, all) = unsafe {
            let headers = slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (&*info, CStr::from_ptr((*info).dlpi_name).to_bytes(), headers, &mut *all.cast::<Vec<Library>>())
        };
        let (bias, segments) = (info.dlpi_addr as usize, headers.iter().filter(|it| it.p_type == libc::PT_LOAD));
        let start = segments.clone().map(|segment| segment.p_vaddr as usize).min().unwrap_or(0);
        let end = segments.map(|segment| (segment.p_vaddr + segment.p_memsz) as usize).max().unwrap_or(0);
        let addresses = bias.wrapping_add(start)..bias.wrapping_add(end);
        all.push(Library { given_path: path_of(name).to_owned(), bias, addresses });
        0
    }
    let mut all = Vec::<Library>::new();
    // SAFETY: the callback takes this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(add), (&raw mut all).cast()) };
    all
}

pub fn library_at(address: usize) -> Option<Library> {
    libraries().into_iter().find(|library| library.addresses.contains(&address))
}

pub fn map(path: &Path) -> Option<Mmap> {
    // SAFETY: the process runs this file's code, and so already relies on nobody changing it in place.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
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
