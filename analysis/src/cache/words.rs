//! The numbers on a profile's line.

use crate::name::Name;

/// What is wrong with a line.
pub type Fault = String;

/// For a message.
pub fn shown(text: &[u8]) -> String {
    Name::new(&text[..text.len().min(200)]).quoted()
}

/// A number, decimal or with `0x`, and what follows it.
#[inline]
pub fn number(text: &[u8]) -> Option<(u64, &[u8])> {
    let (radix, digits) = text.strip_prefix(b"0x").map_or((10, text), |digits| (16, digits));
    let (mut value, mut len) = (0u64, 0);
    while let Some(digit) = digits.get(len).and_then(|&byte| char::from(byte).to_digit(radix)) {
        value = value.checked_mul(radix.into())?.checked_add(digit.into())?;
        len += 1;
    }
    (len > 0).then(|| (value, &digits[len..]))
}

#[inline]
fn ends_word(rest: &[u8]) -> bool {
    rest.first().is_none_or(u8::is_ascii_whitespace)
}

#[inline]
pub fn position(text: &[u8], last: u64) -> Option<(u64, &[u8])> {
    let (value, rest) = match text.split_first()? {
        (b'*', rest) => (last, rest),
        (b'+', rest) => number(rest).and_then(|(step, rest)| Some((last.checked_add(step)?, rest)))?,
        (b'-', rest) => number(rest).and_then(|(step, rest)| Some((last.checked_sub(step)?, rest)))?,
        _ => number(text)?,
    };
    ends_word(rest).then_some((value, rest))
}

/// Puts each count at its column's index. Returns whether any is not zero.
#[inline]
pub fn counts(text: &[u8], columns: &[usize], out: &mut [i128]) -> Result<bool, Fault> {
    let (mut rest, mut has_any) = (text.trim_ascii_start(), false);
    for &index in columns {
        let count = match rest {
            [] => break,
            [b'.', rest @ ..] => Some((0, rest)),
            [b'-', rest @ ..] => number(rest).map(|(count, rest)| (-i128::from(count), rest)),
            _ => number(rest).map(|(count, rest)| (count.into(), rest)),
        };
        let Some((count, after)) = count.filter(|(_, after)| ends_word(after)) else {
            let word = rest.split(u8::is_ascii_whitespace).next().unwrap_or(rest);
            return Err(format!("{} is not a count of up to 64 bits", shown(word)));
        };
        (out[index], rest) = (count, after.trim_ascii_start());
        has_any |= count != 0;
    }
    if rest.is_empty() { Ok(has_any) } else { Err(format!("there are more counts than the {} events", columns.len())) }
}
