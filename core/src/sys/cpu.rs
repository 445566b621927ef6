//! The few instructions that the hot path needs, each with a portable fallback.

/// The processor's cycle counter. It means nothing unless the kernel trusts it.
#[inline(always)]
pub fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has RDTSC, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };

    #[cfg(target_arch = "aarch64")]
    // SAFETY: the virtual counter is readable from user space, and reading it touches no memory.
    return unsafe {
        let count;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags));
        count
    };

    #[allow(unreachable_code)]
    super::system::monotonic_ns()
}

/// Not zero, and different in all live threads.
#[inline(always)]
pub fn thread_id() -> usize {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    // SAFETY: the ABI keeps the thread pointer at this address.
    return unsafe {
        let pointer;
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(readonly, nostack, preserves_flags));
        pointer
    };

    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    // SAFETY: the thread pointer is readable from user space, and reading it touches no memory.
    return unsafe {
        let pointer;
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags));
        pointer
    };

    #[allow(unreachable_code)]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::pthread_self() as usize
    }
}

/// Not zero, and lower in deeper calls.
#[inline(always)]
pub fn stack_pointer() -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: reading a register touches no memory.
    return unsafe {
        let pointer;
        std::arch::asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        pointer
    };

    #[cfg(target_arch = "aarch64")]
    // SAFETY: reading a register touches no memory.
    return unsafe {
        let pointer;
        std::arch::asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        pointer
    };

    #[allow(unreachable_code)]
    std::ptr::from_mut(std::hint::black_box(&mut 0u8)).addr()
}
