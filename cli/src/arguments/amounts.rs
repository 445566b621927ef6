//! Numbers as people type them.

use std::time::Duration;

fn amount(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    amount(text.strip_suffix('%').unwrap_or(text)).ok_or("give a percentage, such as 5 or 2.5")
}

/// A number alone is seconds.
pub fn nanoseconds(text: &str) -> Result<u64, &'static str> {
    let units =
        [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9), ("min", 6e10), ("h", 3.6e12), ("", 1e9)];
    let ns = units.into_iter().find_map(|(unit, size)| Some(amount(text.strip_suffix(unit)?)? * size));
    ns.map(|ns| ns.round() as u64).ok_or("give a time such as 1.5s, in ns, us, ms, s, min or h")
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    Some(Duration::from_nanos(nanoseconds(text)?)).filter(|time| time.as_millis() >= 10).ok_or("give at least 10ms")
}
