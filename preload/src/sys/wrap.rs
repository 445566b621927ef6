//! Wrapping functions of the C library, such as `setjmp` and `dlopen`, that must find the stack and the return address as
//! their caller left them. So the wrappers are in assembly, and can only act before the call.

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

/// Calls `$before` with the same arguments, and jumps to the address that it gives, with all arguments as they were.
/// None of the functions takes a floating-point one.
#[cfg(target_arch = "x86_64")]
macro_rules! trampoline {
    ($before:path) => {
        std::arch::naked_asm!(
            "push rdi", "push rsi", "push rdx", "push rcx", "push r8", "push r9", "push rax",
            "call {}", "mov r11, rax",
            "pop rax", "pop r9", "pop r8", "pop rcx", "pop rdx", "pop rsi", "pop rdi",
            "jmp r11",
            sym $before
        )
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! trampoline {
    ($before:path) => {
        std::arch::naked_asm!(
            "stp x0, x1, [sp, #-80]!", "stp x2, x3, [sp, #16]", "stp x4, x5, [sp, #32]", "stp x6, x7, [sp, #48]",
            "str x30, [sp, #64]", "bl {}", "mov x16, x0", "ldr x30, [sp, #64]",
            "ldp x6, x7, [sp, #48]", "ldp x4, x5, [sp, #32]", "ldp x2, x3, [sp, #16]", "ldp x0, x1, [sp], #80",
            "br x16",
            sym $before
        )
    };
}

/// Defines each function as `$observer`, a closure that gets the first two arguments, and then the C library's.
macro_rules! wrap {
    ($observer:expr => $($name:ident)*) => {$(
        const _: () = {
            static REAL: $crate::sys::wrap::Wrapped = $crate::sys::wrap::Wrapped::new(concat!(stringify!($name), "\0"));

            extern "C" fn before(first: usize, second: usize) -> usize {
                let observe: fn([usize; 2]) = $observer;
                observe([first, second]);
                REAL.address()
            }

            // A signal handler may call it, and must not call the loader.
            $crate::sys::process::at_load!(|| _ = REAL.address());

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                $crate::sys::wrap::trampoline!(before)
            }
        };
    )*};
}

pub(crate) use {trampoline, wrap};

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
