//! Numbers and names as people read them.

pub use ppamltracer_analysis::words::{count, counted, duration, fine_duration, harmless, number, r_hat, rough, size};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Output fits this many columns.
pub const WIDTH: usize = 100;

/// About four significant digits.
pub fn ratio(value: f64) -> String {
    match value {
        0.0 => "0".to_owned(),
        0.1..10.0 => format!("{value:.3}"),
        0.001..0.1 => format!("{value:.4}"),
        10.0..10_000.0 => format!("{value:.1}"),
        _ => rough(value),
    }
}

/// A name for a table: harmless, and in quotes where its edges would not show.
pub fn name(name: &impl ToString) -> String {
    let shown = harmless(&name.to_string());
    if shown.is_empty() || shown.trim() != shown { format!("\"{shown}\"") } else { shown }
}

/// The lines after the first are indented, and the first is taken to begin as far in.
pub fn wrapped(text: &str, indent: usize) -> String {
    let options =
        textwrap::Options::new(WIDTH - indent).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    // A unit must stay with its number, so a space that cannot be broken stands between them meanwhile.
    let is_unit = |word: &str| {
        ["ns", "µs", "ms", "s", "min", "h", "B", "kB", "MB", "GB", "TB"]
            .contains(&word.trim_end_matches([',', '.', ':']))
    };
    let glued =
        String::from_iter(text.split(' ').flat_map(|word| [if is_unit(word) { "\u{a0}" } else { " " }, word]).skip(1));
    textwrap::wrap(&glued, options).join(&format!("\n{:indent$}", "")).replace('\u{a0}', " ")
}

pub fn or_dash(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "-".to_owned())
}

/// At most `width` columns. The middle goes, since long names tend to differ at their ends.
pub fn shorten(text: &str, width: usize) -> String {
    if text.width() <= width && text.len() <= 8 * width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let (head, tail) = (fitting(text.chars(), room - room / 3), fitting(text.chars().rev(), room / 3));
    head.into_iter().chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// The same for a line of code, which is known by its start.
pub fn cut(text: &str, width: usize) -> String {
    if fitting(text.chars(), width).len() == text.chars().count() {
        return text.to_owned();
    }
    fitting(text.chars(), width.saturating_sub(1)).into_iter().chain(['…']).collect()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_count_twice() {
        assert_eq!(shorten("提案分布からの標本", 10), "提案分…本");
    }
}
