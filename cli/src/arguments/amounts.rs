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
    let time = match amount(text) {
        Some(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        None => humantime::parse_duration(text).ok(),
    };
    time.and_then(|time| time.as_nanos().try_into().ok()).ok_or("give a time such as 1.5s, in ns, us, ms, s, min or h")
}

pub fn interval(text: &str) -> Result<Duration, &'static str> {
    Some(Duration::from_nanos(nanoseconds(text)?)).filter(|time| time.as_millis() >= 10).ok_or("give at least 10ms")
}
