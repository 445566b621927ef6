//! Numbers and names as people read them.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Output fits this many columns.
pub const WIDTH: usize = 100;

/// Three significant digits and a unit, such as `12.3 ms`.
pub fn duration(ns: u64) -> String {
    const UNITS: [(&str, f64, f64); 5] =
        [("µs", 1e3, 999.5), ("ms", 1e6, 999.5), ("s", 1e9, 599.5), ("min", 6e10, 119.5), ("h", 3.6e12, f64::MAX)];
    match ns {
        0 => return "0".to_owned(),
        1..1000 => return format!("{ns} ns"),
        _ => {}
    }
    let (unit, size, _) = UNITS.into_iter().find(|(_, size, limit)| ns as f64 / size < *limit).unwrap_or(UNITS[4]);
    let value = ns as f64 / size;
    let decimals = usize::from(value < 9.995) + usize::from(value < 99.95);
    format!("{value:.decimals$} {unit}")
}

/// The same for a time that may be under a nanosecond.
pub fn fine_duration(ns: f64) -> String {
    match ns {
        0.0 | 99.95.. => duration(ns.round() as u64),
        0.001.. => format!("{ns:.*} ns", (2 - ns.log10().floor() as i32) as usize),
        _ => format!("{ns:.2e} ns"),
    }
}

/// About four significant digits.
pub fn ratio(value: f64) -> String {
    match value {
        0.1..10.0 => format!("{value:.3}"),
        0.001..0.1 => format!("{value:.4}"),
        10.0..10_000.0 => format!("{value:.1}"),
        _ => format!("{value:.0e}"),
    }
}

/// Such as `35.2 MB`.
pub fn size(bytes: u64) -> String {
    let (unit, name) = if bytes < 999_950_000 { (1e6, "MB") } else { (1e9, "GB") };
    format!("{:.1} {name}", bytes as f64 / unit)
}

/// With commas between thousands.
pub fn count(number: impl Into<u128>) -> String {
    let number = number.into();
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

/// "1 call", "2 calls".
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(number), if number == 1 { "" } else { "s" })
}

/// About five significant digits.
pub fn number(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !size.is_finite() || (value.fract() == 0.0 && size < 1e10) => value.to_string(),
        size if !(1e-3..1e10).contains(&size) => format!("{value:.3e}"),
        size => format!("{value:.*}", (4 - size.log10().floor() as i32).max(0) as usize),
    }
}

/// With escapes in place of characters that would move the cursor, reorder the line or not show.
pub fn harmless(text: &str) -> String {
    let is_unruly = |c: char| {
        c.is_control()
            || matches!(c, '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' | '\u{feff}')
    };
    let mut shown = String::with_capacity(text.len());
    text.chars().for_each(|c| if is_unruly(c) { shown.extend(c.escape_default()) } else { shown.push(c) });
    shown
}

/// A name for a table: harmless, and in quotes where its edges would not show.
pub fn name(name: &impl ToString) -> String {
    let shown = harmless(&name.to_string());
    if shown.is_empty() || shown.trim() != shown { format!("\"{shown}\"") } else { shown }
}

/// At most `width` columns. The middle goes, since long names tend to differ at their ends.
pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width && text.len() <= 8 * width {
        return text.to_owned();
    }
    fn fitting(chars: impl Iterator<Item = char>, room: usize) -> Vec<char> {
        let mut used = 0;
        chars
            .take_while(|c| {
                used += c.width().unwrap_or(0).max(1);
                used <= room
            })
            .collect()
    }
    let room = width.saturating_sub(1);
    let (head, tail) = (fitting(text.chars(), room - room / 3), fitting(text.chars().rev(), room / 3));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_round_into_the_next_unit() {
        let cases = [(999, "999 ns"), (9_996, "10.0 µs"), (999_600, "1.00 ms"), (90_000_000_000, "90.0 s")];
        for (ns, text) in cases.into_iter().chain([(900_000_000_000, "15.0 min"), (u64::MAX, "5124096 h")]) {
            assert_eq!(duration(ns), text);
        }
    }

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(shorten("提案分布からの標本", 10), "提案分…本");
    }
}
