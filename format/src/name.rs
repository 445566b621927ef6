//! Text from a trace, which may be any bytes.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// The name of a phase, lane, key or counter. It displays as it is, but for `\xNN` in place of
/// bytes that are not UTF-8.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Name {
    /// A name of these bytes.
    pub fn new(bytes: impl AsRef<[u8]>) -> Self {
        Self(bytes.as_ref().into())
    }

    /// The bytes as the program gave them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The name of a file, as a path.
    pub fn as_path(&self) -> &Path {
        crate::sys::path_of(&self.0)
    }

    /// The name in quotes, shortened for use in a sentence.
    pub fn quoted(&self) -> String {
        const LONGEST: usize = 40;
        let text = self.to_string();
        match text.char_indices().nth(LONGEST) {
            Some((end, _)) => format!("\"{}…\"", &text[..end]),
            None => format!("\"{text}\""),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for chunk in self.0.utf8_chunks() {
            f.write_str(chunk.valid())?;
            chunk.invalid().iter().try_for_each(|byte| write!(f, "\\x{byte:02x}"))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_string().fmt(f)
    }
}

#[cfg(feature = "serde")]
impl serde::Serialize for Name {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
