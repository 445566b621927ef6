//! Wrapping `setjmp` and `longjmp`. They must find the stack as their caller left it, so the wrappers are in assembly.

use std::arch::asm;
use std::ffi::c_char;
use std::sync::atomic::{AtomicUsize, Ordering};

/// A function of the C library that one of ours hides.
pub struct Wrapped {
    /// With a NUL after it.
    name: &'static str,
    address: AtomicUsize,
}

impl Wrapped {
    pub const fn new(name: &'static str) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    pub fn address(&self) -> usize {
        if self.address.load(Ordering::Relaxed) == 0 {
            // SAFETY: the name ends in a NUL.
            let address = unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr().cast::<c_char>()) };
            self.address.store(address as usize, Ordering::Relaxed);
        }
        self.address.load(Ordering::Relaxed)
    }
}

/// Calls `$before` with the first argument, and jumps to the address that it gives, with both arguments as they were.
#[cfg(target_arch = "x86_64")]
macro_rules! trampoline {
    ($before:path) => {
        std::arch::naked_asm!(
            "push rdi", "push rsi", "push rax", "call {}", "pop rsi", "pop rsi", "pop rdi", "jmp rax",
            sym $before
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! trampoline {
    ($before:path) => {
        std::arch::naked_asm!(
            "stp x0, x1, [sp, #-32]!", "str x30, [sp, #16]", "bl {}", "mov x16, x0",
            "ldr x30, [sp, #16]", "ldp x0, x1, [sp], #32", "br x16",
            sym $before
        )
    };
}

/// Defines each function as `$observer`, which gets the jump buffer's address, and then the C library's.
macro_rules! wrap_jumps {
    ($observer:path => $($name:ident)*) => {$(
        const _: () = {
            static REAL: $crate::sys::jumps::Wrapped = $crate::sys::jumps::Wrapped::new(concat!(stringify!($name), "\0"));

            extern "C" fn before(buffer: usize) -> usize {
                $observer(buffer);
                REAL.address()
            }

            // A signal handler may jump, and must not call the loader.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static AT_LOAD: extern "C" fn() = {
                extern "C" fn look_up() {
                    REAL.address();
                }
                look_up
            };

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                $crate::sys::jumps::trampoline!(before)
            }
        };
    )*};
}

pub(crate) use {trampoline, wrap_jumps};

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: it only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}
