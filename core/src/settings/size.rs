//! Sizes as people type them.

use std::str::FromStr;

use crate::base::{Error, ErrorKind, Result};

/// A number of bytes, read from text such as `100MB`, `1.5 GiB` or `20m`. Only units with an `i` are powers of 1,024.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl Size {
    /// For bindings, which take a budget as text.
    #[doc(hidden)]
    pub fn bytes_in(text: Option<impl AsRef<str>>) -> Result<Option<u64>> {
        text.map(|text| text.as_ref().parse().map(|Self(bytes)| bytes)).transpose()
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let number = lower.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
        let unit = &lower[number.len()..];
        let unit = ["bytes", "byte", "b"].into_iter().find_map(|ending| unit.strip_suffix(ending)).unwrap_or(unit);
        let (prefix, base) =
            unit.strip_suffix('i').filter(|it| !it.is_empty()).map_or((unit, 1000.0), |it| (it, 1024.0));
        let power = ["", "k", "m", "g", "t"].into_iter().position(|known| known == prefix);
        let bytes =
            number.trim_end().parse::<f64>().ok().zip(power).map(|(it, power)| it * f64::powi(base, power as i32));
        bytes.filter(|bytes| (1.0..1e19).contains(bytes)).map(|bytes| Self(bytes.round() as u64)).ok_or_else(|| {
            Error::new(ErrorKind::Argument, format!("{text:?} is not a size such as 100MB, 1.5 GiB or 20m"))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_decimal_unless_they_have_an_i() {
        let sizes = [("100MB", 100_000_000), (" 1.5\u{a0}GiB\r\n", 3 << 29), ("20m", 20_000_000), ("64Ki", 65_536)];
        for (text, bytes) in sizes.into_iter().chain([("4096", 4096), ("1e6 bytes", 1_000_000), (".5kb", 500)]) {
            assert_eq!(text.parse::<Size>().unwrap(), Size(bytes), "{text}");
        }
        for text in ["", "MB", "0", "-1G", "1,5 GB", "1,000kB", "10 Mbit", "5i", "inf", "nan", "1e30", "50%"] {
            assert!(text.parse::<Size>().is_err(), "{text}");
        }
    }
}
