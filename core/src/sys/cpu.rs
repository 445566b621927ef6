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
    super::monotonic_ns()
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

/// Sixteen lower-case hex digits.
#[inline(always)]
pub fn hex16(number: u64) -> [u8; 16] {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE2, and any 16 bytes are a valid array.
    return unsafe {
        use std::arch::x86_64::*;
        let bytes = _mm_cvtsi64_si128(number.swap_bytes() as i64);
        let nibbles = _mm_and_si128(_mm_unpacklo_epi8(_mm_srli_epi16(bytes, 4), bytes), _mm_set1_epi8(0xf));
        let letters = _mm_and_si128(_mm_cmpgt_epi8(nibbles, _mm_set1_epi8(9)), _mm_set1_epi8(LETTER_GAP as i8));
        std::mem::transmute::<__m128i, [u8; 16]>(_mm_add_epi8(
            _mm_add_epi8(nibbles, _mm_set1_epi8(b'0' as i8)),
            letters,
        ))
    };

    #[allow(unreachable_code)]
    portable_hex16(number)
}

const LETTER_GAP: u8 = b'a' - b'9' - 1;

/// Spreads the nibbles over bytes, then adds each one's offset.
#[inline(always)]
fn portable_hex16(number: u64) -> [u8; 16] {
    let digits = |mut nibbles: u64| {
        nibbles = (nibbles | nibbles << 16) & 0x0000_ffff_0000_ffff;
        nibbles = (nibbles | nibbles << 8) & 0x00ff_00ff_00ff_00ff;
        nibbles = (nibbles | nibbles << 4) & 0x0f0f_0f0f_0f0f_0f0f;
        let letters = (nibbles + 0x0606_0606_0606_0606) >> 4 & 0x0101_0101_0101_0101;
        u128::from(nibbles + 0x3030_3030_3030_3030 + letters * u64::from(LETTER_GAP))
    };
    (digits(number >> 32) << 64 | digits(number & 0xffff_ffff)).to_be_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_hex_encoders_match_the_standard_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for number in std::iter::repeat_with(|| random.u64(..)).take(10_000) {
            assert_eq!(hex16(number), format!("{number:016x}").as_bytes());
            assert_eq!(portable_hex16(number), hex16(number));
        }
    }
}
