//! Source files with figures in their margin.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ppamltracer_analysis::Name;
use ppamltracer_analysis::source::{Finder, Match, Source};
use unicode_width::UnicodeWidthStr;

use super::sheet::{Block, Sheet, SourceRow};
use crate::arguments::SourceView;
use crate::format::{harmless, name};

const TAB_WIDTH: usize = 4;

/// What is shown at one line.
#[derive(Default)]
pub struct Mark {
    pub cells: Vec<String>,
    pub heat: f64,
    /// It is shown even where the file is not shown whole.
    pub is_hot: bool,
    /// Figures and a remark, each on a row of its own.
    pub above: Vec<(Vec<String>, String)>,
    pub below: Vec<(Vec<String>, String)>,
}

/// The figures of a profile or a trace.
pub trait Margin {
    /// "profile" or "trace".
    const ORIGIN: &str;
    /// What a file may have none of.
    const FIGURES: &str;
    /// How many are shown, of those that can be found.
    const MAX_HOT_FILES: usize = usize::MAX;

    fn headings(&self) -> Vec<String>;
    /// By line, for a file that was recorded under these paths.
    fn marks(&self, paths: &[&Name]) -> BTreeMap<u32, Mark>;
}

pub struct Sources<'a> {
    /// Each is shown whole. With none, the hottest files are shown in part.
    pub named: &'a [PathBuf],
    pub finder: Finder,
    /// The lines around each hot one. By default, 3, or all in a named file.
    pub context: Option<u32>,
    /// When the figures were recorded.
    pub recorded: Option<SystemTime>,
    /// The text of the sources that are in no file.
    pub kept: HashMap<Name, &'a str>,
}

impl<'a> Sources<'a> {
    /// Relative paths are also sought in `folders`.
    pub fn new(
        view: &SourceView,
        named: &'a [PathBuf],
        folders: impl Iterator<Item = &'a Path>,
        recorded: Option<SystemTime>,
    ) -> Self {
        let mut folders = Vec::from_iter(folders.map(Path::to_owned));
        folders.dedup();
        Self {
            named,
            finder: Finder { remaps: view.map.clone(), folders },
            context: view.context,
            recorded,
            kept: HashMap::new(),
        }
    }

    /// `recorded` has all paths, and starts with the `hot` ones.
    pub fn add_to<M: Margin>(&self, sheet: &mut Sheet, margin: &M, recorded: &[&Name], hot: usize) {
        const DEFAULT_CONTEXT: u32 = 3;
        for source in self.named {
            match self.finder.identify(source, self.named, recorded) {
                _ if !source.is_file() => self.add(sheet, margin, source, &[], None),
                Match::Paths(paths) if paths.is_empty() => {
                    sheet.warnings.push(format!("{} has no {} in this {}", source.display(), M::FIGURES, M::ORIGIN));
                }
                Match::Paths(paths) => self.add(sheet, margin, source, &paths, self.context),
                Match::Ambiguous(paths) => sheet.warnings.push(format!(
                    "{} is not surely the {}'s {}; give that file, or say where it is now with --map OLD=NEW",
                    source.display(),
                    M::ORIGIN,
                    listed(&paths, " or "),
                )),
            }
        }
        let (mut found, mut missing) = (Vec::<(PathBuf, Vec<&Name>)>::new(), Vec::new());
        let is_same = |a: &Path, b: &Path| a.canonicalize().ok() == b.canonicalize().ok();
        for &path in recorded[..hot].iter().filter(|_| self.named.is_empty()) {
            if let Some(text) = self.kept.get(path) {
                self.list(sheet, margin, path.as_path(), Source::of_text(text), &[path], self.context);
                continue;
            }
            match self.finder.find(path) {
                Some(file) if found.iter().any(|(other, _)| is_same(other, &file)) => {}
                Some(file) => found.extend(match self.finder.identify(&file, &[], recorded) {
                    Match::Paths(paths) => Some((file, paths)),
                    Match::Ambiguous(_) => None,
                }),
                None => missing.push(path),
            }
        }
        for (file, paths) in found.into_iter().take(M::MAX_HOT_FILES) {
            self.add(sheet, margin, &file, &paths, Some(self.context.unwrap_or(DEFAULT_CONTEXT)));
        }
        if !missing.is_empty() {
            sheet.say(format!(
                "No source was found for {}. --map OLD=NEW says where a folder is now.",
                listed(&missing, ", ")
            ));
        }
    }

    fn add<M: Margin>(&self, sheet: &mut Sheet, margin: &M, file: &Path, paths: &[&Name], context: Option<u32>) {
        sheet.sources.push(file.to_owned());
        match Source::read(file) {
            Ok(source) => self.list(sheet, margin, file, source, paths, context),
            Err(error) => sheet.warnings.push(error.to_string()),
        }
    }

    fn list<M: Margin>(
        &self,
        sheet: &mut Sheet,
        margin: &M,
        file: &Path,
        source: Source,
        paths: &[&Name],
        context: Option<u32>,
    ) {
        let (marks, origin, path) = (margin.marks(paths), M::ORIGIN, file.display());
        if source.modified.zip(self.recorded).is_some_and(|(modified, recorded)| modified > recorded) {
            sheet
                .warnings
                .push(format!("{path} is newer than the {origin}, so the figures may be beside the wrong lines"));
        }
        let len = source.lines.len() as u32;
        let mut beyond = marks.range(len + 1..).map(|(&line, _)| line);
        if let Some(first) = beyond.next() {
            let lines = beyond.next_back().map_or(format!("line {first}"), |last| format!("lines {first} to {last}"));
            sheet.warnings.push(format!("{path} ends at line {len}, but the {origin} has {} for {lines}", M::FIGURES));
        }
        let rows = rows(&source.lines, &marks, context);
        if !rows.is_empty() {
            sheet.blocks.push(Block::Listing { title: name(&path), headings: margin.headings(), rows });
        }
    }
}

fn listed(paths: &[&Name], separator: &str) -> String {
    const SHOWN: usize = 5;
    let more = paths.len().checked_sub(SHOWN + 1).map(|more| format!("{} more", more + 1));
    Vec::from_iter(paths.iter().take(SHOWN).map(ToString::to_string).chain(more)).join(separator)
}

fn rows(lines: &[String], marks: &BTreeMap<u32, Mark>, context: Option<u32>) -> Vec<SourceRow> {
    let hot = Vec::from_iter(marks.iter().filter(|(line, mark)| mark.is_hot && **line > 0).map(|(&line, _)| line));
    let is_shown = |number: u32| {
        context.is_none_or(|context| {
            let next = hot.get(hot.partition_point(|line| line.saturating_add(context) < number));
            next.is_some_and(|line| line.abs_diff(number) <= context)
        })
    };
    let note = |(cells, text): &(Vec<String>, String)| SourceRow {
        cells: cells.clone(),
        text: text.clone(),
        is_note: true,
        ..SourceRow::default()
    };
    let (mut rows, mut last_shown, plain) = (Vec::new(), None, Mark::default());
    for (number, text) in (1..).zip(lines) {
        let mark = marks.get(&number).unwrap_or(&plain);
        if !is_shown(number) {
            continue;
        }
        if last_shown.replace(number).is_some_and(|last| last + 1 < number) {
            rows.push(note(&(Vec::new(), "⋮".to_owned())));
        }
        rows.extend(mark.above.iter().map(note));
        rows.push(SourceRow {
            number: Some(number),
            cells: mark.cells.clone(),
            text: untabbed(text),
            heat: mark.heat,
            is_note: false,
        });
        rows.extend(mark.below.iter().map(note));
    }
    let is_outside =
        |(line, mark): &(&u32, &Mark)| !(1..=lines.len() as u32).contains(line) && (mark.is_hot || context.is_none());
    for (&line, mark) in marks.iter().filter(is_outside) {
        let place = if line == 0 { "(no line)".to_owned() } else { format!("(line {line}, past the end)") };
        rows.push(note(&(mark.cells.clone(), place)));
    }
    rows
}

pub(super) fn untabbed(line: &str) -> String {
    let (mut text, mut column) = (String::new(), 0);
    for (index, part) in line.split('\t').map(harmless).enumerate() {
        let spaces = if index == 0 { 0 } else { TAB_WIDTH - column % TAB_WIDTH };
        text += &(" ".repeat(spaces) + &part);
        column += spaces + part.width();
    }
    text
}
