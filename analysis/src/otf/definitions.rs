//! Definitions files.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use ppamltracer_core::store::{Journal, OnFile};
use ppamltracer_format::definitions::{Kind, Line, Parser, is_whole};
use ppamltracer_format::whole_lines;

use super::lines::{self, Lines};
use crate::error::Result;
use crate::name::Name;
use crate::progress::Progress;

/// Definitions are held in memory. This has room for millions.
const MAX_FILE_LEN: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: Name,
    /// A phase's source location, a counter's properties, or one of these two for a key.
    pub detail: u32,
}

/// The key's values are what a metric has grown by during a call.
pub const METRIC_TOTAL: u32 = u32::MAX;
/// The same without the calls nested in it. Its name is the metric's, and this suffix.
pub const METRIC_SELF: u32 = u32::MAX - 1;
pub const SELF_SUFFIX: &[u8] = b" (self)";

/// What one definitions file says. Of two definitions of an id, the last holds, as in libotf's tools.
#[derive(Clone, Debug, Default)]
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
    parser: Parser,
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
        let rest = end.rest.trim_ascii();
        definitions.lacks_last_newline = is_whole(rest) && definitions.parse(rest).is_some();
        definitions.is_cut = !rest.is_empty() && !definitions.lacks_last_newline;
        definitions.len = end.whole_len;
        Ok(Some(definitions))
    }

    /// Goes on with the whole lines that have been added to a file of ours.
    pub fn read_more(&mut self, path: &Path) -> Result<()> {
        let mut file = File::open(path).on("read", path)?;
        let mut text = Vec::new();
        file.seek(SeekFrom::Start(self.len))
            .and_then(|_| file.take(MAX_FILE_LEN).read_to_end(&mut text))
            .on("read", path)?;
        let lines = whole_lines(&text);
        lines.split_inclusive(|&byte| byte == b'\n').for_each(|line| self.take_line(line));
        (self.len, self.is_cut) = (self.len + lines.len() as u64, lines.len() < text.len());
        Ok(())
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

    pub fn take_line(&mut self, line: &[u8]) {
        self.lines += 1;
        if self.parse(line).is_none() {
            self.first_bad_line.get_or_insert(self.lines);
        }
    }

    fn parse(&mut self, line: &[u8]) -> Option<()> {
        match self.parser.parse(line)? {
            Line::Named { kind, id, name, detail } => {
                self.named.insert((kind, id), Definition { name: Name::new(name), detail });
            }
            Line::Location { id, file, line } => drop(self.locations.insert(id, (file, line))),
            Line::Resolution(ticks_per_second) => self.ticks_per_second = Some(ticks_per_second),
            Line::Note(note) => self.journal.apply(&note)?,
            Line::Other => {}
        }
        Some(())
    }
}
