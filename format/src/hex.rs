//! Numbers as OTF spells them: in lower-case hex.

/// A digit's value, or 0xff.
pub const HEX: [u8; 256] = {
    let mut table = [0xff; 256];
    let mut value = 0;
    while value < 16 {
        table[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

pub fn value_of(digits: &[u8]) -> u64 {
    digits.iter().fold(0, |value, &digit| value << 4 | u64::from(HEX[usize::from(digit)]))
}

#[inline]
pub fn is_digit(byte: u8) -> bool {
    HEX[usize::from(byte)] < 16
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
