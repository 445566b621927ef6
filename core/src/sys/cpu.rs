//! The few instructions that the hot path needs.

#[inline(always)]
pub fn cycles() -> Option<u64> {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has RDTSC, and it touches no memory.
    return Some(unsafe { std::arch::x86_64::_rdtsc() });

    #[cfg(target_arch = "aarch64")]
    // SAFETY: the virtual counter is readable from user space, and reading it touches no memory.
    return unsafe {
        let count;
        std::arch::asm!("mrs {}, cntvct_el0", out(reg) count, options(nomem, nostack, preserves_flags));
        Some(count)
    };

    #[allow(unreachable_code)]
    None
}

#[inline(always)]
pub fn thread_pointer() -> Option<usize> {
    #[cfg(all(target_os = "linux", target_arch = "x86_64"))]
    // SAFETY: the ABI keeps the thread pointer at this address.
    return unsafe {
        let pointer;
        std::arch::asm!("mov {}, fs:0", out(reg) pointer, options(readonly, nostack, preserves_flags));
        Some(pointer)
    };

    #[cfg(all(windows, target_arch = "x86_64"))]
    // SAFETY: the thread's environment block has its own address there.
    return unsafe {
        let pointer;
        std::arch::asm!("mov {}, gs:0x30", out(reg) pointer, options(readonly, nostack, preserves_flags));
        Some(pointer)
    };

    #[cfg(all(target_os = "linux", target_arch = "aarch64"))]
    // SAFETY: the thread pointer is readable from user space, and reading it touches no memory.
    return unsafe {
        let pointer;
        std::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nomem, nostack, preserves_flags));
        Some(pointer)
    };

    #[allow(unreachable_code)]
    None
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
