//! Valgrind's client requests: instructions that do nothing on a real processor.

use std::ffi::CStr;

const RUNNING_ON_VALGRIND: usize = 0x1001;
const TOGGLE_COLLECT: usize = 0x4354_0002;
const DUMP_STATS_AT: usize = 0x4354_0003;

pub fn is_running() -> bool {
    request(RUNNING_ON_VALGRIND, 0) != 0
}

/// Turns Callgrind's counting on or off for this thread. Its simulated caches go on either way.
#[inline(always)]
pub fn toggle_collection() {
    request(TOGGLE_COLLECT, 0);
}

/// Has Callgrind write this thread's costs since its last dump.
pub fn dump(label: &CStr) {
    request(DUMP_STATS_AT, label.as_ptr() as usize);
}

/// Gives 0 outside Valgrind.
#[inline(always)]
fn request(code: usize, argument: usize) -> usize {
    let words = [code, argument, 0, 0, 0, 0];
    #[allow(unused_mut)]
    let mut answer = 0;

    #[cfg(target_arch = "x86_64")]
    // SAFETY: the rotations add up to two whole turns. Valgrind only reads `words`, and a live string in it.
    unsafe {
        std::arch::asm!(
            "rol rdi, 3", "rol rdi, 13", "rol rdi, 61", "rol rdi, 51", "xchg rbx, rbx",
            in("rax") words.as_ptr(), inout("rdx") answer, options(nostack),
        );
    }

    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!(
            "ror x12, x12, #3", "ror x12, x12, #13", "ror x12, x12, #51", "ror x12, x12, #61", "orr x10, x10, x10",
            in("x4") words.as_ptr(), inout("x3") answer, options(nostack),
        );
    }

    let _ = words;
    answer
}
