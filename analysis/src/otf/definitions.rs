//! Definitions files.

use std::collections::HashMap;
use std::path::Path;

use ppamltracer_core::store::definitions::{Kind, exact_name};
use ppamltracer_core::store::{Journal, Note, OnFile};

use super::lines::{self, Lines};
use super::scanner::Scanner;
use crate::error::Result;
use crate::name::Name;
use crate::progress::Progress;

/// Definitions are held in memory. This has room for millions.
const MAX_FILE_LEN: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: Name,
    /// A phase's source location, or a counter's properties.
    pub detail: u32,
}

/// What one definitions file says. Of two definitions of an id, the last holds, as in libotf's tools.
#[derive(Debug, Default)]
pub struct Definitions {
    pub ticks_per_second: Option<u64>,
    pub named: HashMap<(Kind, u32), Definition>,
    /// The file and line of each source location.
    pub locations: HashMap<u32, (u32, u32)>,
    pub journal: Journal,
    pub len: u64,
    /// It ends in the middle of a record.
    pub is_cut: bool,
    /// Its last record is whole, but libotf cannot read it.
    pub lacks_last_newline: bool,
    /// The number of the first line that makes no sense.
    pub first_bad_line: Option<u64>,
    lines: u64,
    exact_name: Option<Vec<u8>>,
}

impl Definitions {
    /// `None` if there is no such file.
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let Some(file) = lines::open(path, &Progress::default()).on("read", path)? else { return Ok(None) };
        let mut definitions = Self::default();
        let end = Lines::new(file).squeezing_nuls().at_most(MAX_FILE_LEN).for_each(|text| {
            text.split_inclusive(|&byte| byte == b'\n').for_each(|line| definitions.take_line(line));
            Ok(())
        });
        let end = end.on("read", path)?;
        // A number may have lost digits, but a closing quote shows that only the newline is missing.
        let rest = end.rest.trim_ascii();
        let has_two = matches!(Scanner::new(rest).keyword(), b"DK" | b"DEFKEYVALUE" | b"DCNT" | b"DEFCOUNTER");
        let strings = if has_two { 2 } else { 1 };
        let is_whole = rest.ends_with(b"\"") && rest.iter().filter(|&&byte| byte == b'"').count() == 2 * strings;
        definitions.lacks_last_newline = is_whole && definitions.parse(rest).is_some();
        definitions.is_cut = !rest.is_empty() && !definitions.lacks_last_newline;
        definitions.len = end.whole_len;
        Ok(Some(definitions))
    }

    /// libotf's tools let one stream use what another defines.
    pub fn fill_gaps_from(&mut self, local: &Self) {
        for (id, definition) in &local.named {
            self.named.entry(*id).or_insert_with(|| definition.clone());
        }
        for (id, location) in &local.locations {
            self.locations.entry(*id).or_insert(*location);
        }
    }

    fn take_line(&mut self, line: &[u8]) {
        self.lines += 1;
        if self.parse(line).is_none() {
            self.first_bad_line.get_or_insert(self.lines);
        }
    }

    fn parse(&mut self, line: &[u8]) -> Option<()> {
        let mut line = Scanner::new(line);
        if line.is_done() || line.skip(b'#') {
            return Some(());
        }
        let exact = self.exact_name.take();
        let kind = match line.keyword() {
            b"DF" | b"DEFFUNCTION" => Kind::Phase,
            b"DP" | b"DEFPROCESS" => Kind::Lane,
            b"DK" | b"DEFKEYVALUE" => Kind::Key,
            b"DCNT" | b"DEFCOUNTER" => Kind::Counter,
            b"DSF" | b"DEFSCLFILE" => Kind::File,
            other => return self.parse_unnamed(other, line),
        };
        let id = line.id();
        for (short, long) in [("G", "GROUP"), ("Y", "TYPE")] {
            line.field(short, long).map(Scanner::id);
        }
        let name = match line.field("NM", "NAME") {
            Some(field) => Name::new(exact_name(field.string()?, exact)),
            None if kind == Kind::Lane => Name::new(format!("process {id}")),
            None => return None,
        };
        let (short, long) = if kind == Kind::Counter { ("P", "PROPERTIES") } else { ("X", "SCL") };
        let detail = line.field(short, long).map_or(0, Scanner::id);
        self.named.insert((kind, id), Definition { name, detail });
        Some(())
    }

    fn parse_unnamed(&mut self, keyword: &[u8], mut line: Scanner<'_>) -> Option<()> {
        match keyword {
            b"" => return None,
            b"DTR" | b"DEFTIMERRESOLUTION" => self.ticks_per_second = Some(Some(line.number()).filter(|&hz| hz > 0)?),
            b"DS" | b"DEFSCL" => {
                let id = line.id();
                self.locations.insert(id, (line.field("F", "FILE")?.id(), line.field("LN", "LINE")?.id()));
            }
            b"DCMT" | b"DEFCOMMENT" => {
                if let Some(note) = Note::parse(line.string()?) {
                    self.exact_name = note.bytes("exact");
                    self.journal.apply(&note)?;
                }
            }
            _ => {}
        }
        Some(())
    }
}
