//! An OTF comment of ours: `DCMT"ppamltracer KIND field=value …"`, with decimal numbers and percent-encoded text.

use std::fmt::{Display, Write};
use std::str::FromStr;

const PREFIX: &str = "ppamltracer ";

/// One note.
#[derive(Clone, Debug)]
pub struct Note(String);

impl Note {
    /// A note with no fields yet.
    pub fn new(kind: &str) -> Self {
        Self(kind.to_owned())
    }

    /// The note in an OTF comment, if it is one.
    pub fn parse(comment: &[u8]) -> Option<Self> {
        Some(Self(str::from_utf8(comment).ok()?.strip_prefix(PREFIX)?.to_owned()))
    }

    /// Adds a field that needs no encoding.
    pub fn number(mut self, field: &str, value: impl Display) -> Self {
        let _ = write!(self.0, " {field}={value}");
        self
    }

    /// Adds a field of any bytes.
    pub fn text(self, field: &str, value: impl AsRef<[u8]>) -> Self {
        let mut note = self.number(field, "");
        for &byte in value.as_ref() {
            if byte.is_ascii_graphic() && !matches!(byte, b'"' | b'%') {
                note.0.push(byte.into());
            } else {
                let _ = write!(note.0, "%{byte:02x}");
            }
        }
        note
    }

    pub fn optional(self, field: &str, value: Option<impl AsRef<[u8]>>) -> Self {
        match value {
            Some(value) => self.text(field, value),
            None => self,
        }
    }

    pub(crate) fn optional_number(self, field: &str, value: Option<impl Display>) -> Self {
        match value {
            Some(value) => self.number(field, value),
            None => self,
        }
    }

    pub fn flag(self, field: &str, set: bool) -> Self {
        if set { self.number(field, 1) } else { self }
    }

    /// Appends the note as a line of a definitions file.
    pub fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(format!("DCMT\"{self}\"\n").as_bytes());
    }

    /// The note's first word.
    pub fn kind(&self) -> &str {
        self.0.split(' ').next().unwrap_or_default()
    }

    fn raw(&self, field: &str) -> Option<&str> {
        self.0.split(' ').find_map(|pair| pair.strip_prefix(field)?.strip_prefix('='))
    }

    pub fn has(&self, field: &str) -> bool {
        self.raw(field).is_some()
    }

    /// A field as a number.
    pub fn get<T: FromStr>(&self, field: &str) -> Option<T> {
        self.raw(field)?.parse().ok()
    }

    /// A field as bytes.
    pub fn bytes(&self, field: &str) -> Option<Vec<u8>> {
        let mut parts = self.raw(field)?.as_bytes().split(|&byte| byte == b'%');
        let mut bytes = parts.next()?.to_vec();
        for part in parts {
            let (digits, plain) = part.split_at_checked(2)?;
            bytes.push(u8::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?);
            bytes.extend_from_slice(plain);
        }
        Some(bytes)
    }

    /// A field as text.
    pub fn string(&self, field: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&self.bytes(field)?).into_owned())
    }
}

impl Display for Note {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{PREFIX}{}", self.0)
    }
}
