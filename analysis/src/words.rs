//! Numbers, names and lists as sentences have them.

use crate::name::Name;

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

/// Such as `35.2 MB`.
pub fn size(bytes: u64) -> String {
    let units = [("kB", 1e3, 999_950), ("MB", 1e6, 999_950_000), ("GB", 1e9, 999_950_000_000)];
    let (unit, size, _) = units.into_iter().find(|&(.., limit)| bytes < limit).unwrap_or(("TB", 1e12, 0));
    match bytes {
        0 => "0".to_owned(),
        1..1000 => format!("{bytes} B"),
        _ => format!("{:.1} {unit}", bytes as f64 / size),
    }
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

/// Two significant digits, or all those of a whole number below a billion.
pub fn rough(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if !(1e-6..1e9).contains(&size) => format!("{value:.1e}"),
        size @ 9.95.. => format!("{}{}", if value < 0.0 { "-" } else { "" }, count(size.round() as u64)),
        size => format!("{value:.*}", (1 - size.log10().floor() as i32) as usize),
    }
}

/// With the digits that matter near 1. Beyond 100, it only says that chains do not move.
pub fn r_hat(value: f64) -> String {
    match value {
        ..1.0995 => format!("{value:.3}"),
        ..100.0 => format!("{value:.2}"),
        _ => "over 100".to_owned(),
    }
}

/// Such as `model.py:12`.
pub fn place(file: &Name, line: u32) -> String {
    format!("{}:{line}", harmless(&file.as_path().file_name().unwrap_or_default().to_string_lossy()))
}

/// "a, b, c, d and 3 more". `None` for nothing.
pub fn list(items: impl IntoIterator<Item = String>) -> Option<String> {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().collect();
    let last = match items.len() {
        len if len > SHOWN + 1 => format!("{} more", items.drain(SHOWN..).len()),
        _ => items.pop()?,
    };
    Some(if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) })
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
}
