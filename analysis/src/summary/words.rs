//! Numbers and lists in warnings.

pub fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
