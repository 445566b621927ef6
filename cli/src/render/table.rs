//! The one model of a table, for terminals, pages and Markdown. In a terminal, its first column gives way to fit.

use std::collections::HashMap;
use std::fmt::Write;
use std::io::{self, IsTerminal};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::Value;
use unicode_width::UnicodeWidthStr;

use crate::format::{WIDTH, shorten, wrapped};
use crate::sys::terminal::{self, Output};

const GAP: usize = 2;
const BAR_CELLS: usize = 12;
/// The percentage, a space and the bar.
const SHARE_WIDTH: usize = 6 + 1 + BAR_CELLS;
const MIN_NAME_WIDTH: usize = 12;
const WIDEST_NAME_COLUMN: usize = 60;

pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
const BAR: Style = AnsiColor::Cyan.on_default();

/// How much of a long table is shown.
#[derive(Clone, Copy)]
pub struct Layout {
    width: usize,
    /// A name that does not fit moves the rest of its row.
    has_whole_names: bool,
    pub max_rows: usize,
    /// Nobody has asked for a number of rows, so what follows an answer may be cut to one screen.
    pub is_brief: bool,
}

impl Layout {
    pub const PAGE: Self = Self { width: WIDTH, has_whole_names: false, max_rows: usize::MAX, is_brief: true };

    /// For a screen that has room for so many columns and rows.
    pub fn within(width: usize, max_rows: usize) -> Self {
        Self { width, max_rows, ..Self::PAGE }
    }

    /// `top` is as for `--top`.
    pub fn of_file(top: Option<usize>) -> Self {
        let max_rows = top.filter(|&top| top > 0).unwrap_or(usize::MAX);
        Self { has_whole_names: true, max_rows, is_brief: top.is_none(), ..Self::PAGE }
    }

    /// With at most so many rows.
    pub fn with_rows(self, most: usize) -> Self {
        Self { max_rows: self.max_rows.min(most), ..self }
    }

    pub fn of_standard_output(top: Option<usize>) -> Self {
        const ROWS_ON_A_TERMINAL: usize = 30;
        if !io::stdout().is_terminal() {
            return Self::of_file(top);
        }
        let width = terminal::size_of(Output::Standard).map_or(WIDTH, |size| size.columns.max(WIDTH));
        Self {
            width,
            has_whole_names: false,
            is_brief: top.is_none(),
            ..Self::of_file(top.or(Some(ROWS_ON_A_TERMINAL)))
        }
    }

    /// As [`section`].
    pub fn section(self, headings: &[impl AsRef<str>], rows: &[Row], out: &mut String) {
        write_section(self, "share", headings, rows, out);
    }
}

/// Running text, faint and within the width.
pub fn paragraph(text: &str) -> String {
    format!("{FAINT}{}{FAINT:#}\n", wrapped(text, 0))
}

/// The line for what a table leaves out, with the option that would show it.
pub fn left_out(what: &str, hint: &str) -> String {
    format!("{FAINT}and {what}; {hint}{FAINT:#}\n")
}

/// A fraction of the whole. The bar is solid for `own`, and light for the rest of `total`.
#[derive(Clone, Copy)]
pub struct Share {
    total: f64,
    own: f64,
}

impl Share {
    pub fn new(total: u64, own: u64, whole: u64) -> Self {
        Self::of_fractions(total as f64 / whole.max(1) as f64, own as f64 / whole.max(1) as f64)
    }

    pub fn of_fractions(total: f64, own: f64) -> Self {
        Self { total: total.min(1.0), own: own.min(total).min(1.0) }
    }

    fn render(self) -> String {
        let cells = |fraction: f64| (fraction * BAR_CELLS as f64).round() as usize;
        let bar = "█".repeat(cells(self.own)) + &"░".repeat(cells(self.total) - cells(self.own));
        let percent = format!("{:5.1}%", 100.0 * self.total);
        if bar.is_empty() { percent } else { format!("{percent} {BAR}{bar}{BAR:#}") }
    }
}

/// Its texts are harmless. The first heading is that of the names.
#[derive(Default, Serialize)]
pub struct Table {
    pub title: String,
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Default, Serialize)]
pub struct Row {
    /// Indentation or tree lines, before the name.
    pub lead: String,
    pub name: String,
    /// The name is not the user's text, so Markdown need not quote it.
    #[serde(skip)]
    pub is_name_ours: bool,
    pub cells: Vec<String>,
    /// What a page sorts the cells by. Those beyond the last key are text.
    pub keys: Vec<Option<f64>>,
    #[serde(skip)]
    pub share: Option<Share>,
    pub tone: Tone,
    /// It sums up other rows, so sorting leaves it at the end.
    pub stays_last: bool,
    /// For a page's plots.
    pub data: Value,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    #[default]
    Plain,
    Strong,
    Faster,
    Slower,
}

impl Tone {
    fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Strong => STRONG,
            Self::Faster => AnsiColor::Green.on_default(),
            Self::Slower => AnsiColor::Red.on_default(),
        }
    }
}

/// A blank line and a table, if there are rows. `headings` starts with that of the names. The share,
/// if rows have one, comes last.
pub fn section(headings: &[impl AsRef<str>], rows: &[Row], out: &mut String) {
    Layout::PAGE.section(headings, rows, out);
}

/// The same in so many columns, with this heading for the share.
pub fn section_within(width: usize, share: &str, headings: &[impl AsRef<str>], rows: &[Row], out: &mut String) {
    write_section(Layout { width, ..Layout::PAGE }, share, headings, rows, out);
}

fn write_section(layout: Layout, share: &str, headings: &[impl AsRef<str>], rows: &[Row], out: &mut String) {
    if rows.is_empty() {
        return;
    }
    out.push('\n');
    let headings = Vec::from_iter(headings.iter().map(AsRef::as_ref));
    let column_width = |column: usize| {
        let cells = rows.iter().filter_map(|row| row.cells.get(column)).map(|cell| cell.width());
        cells.chain([headings[column + 1].width()]).max().unwrap_or(0)
    };
    let widths: Vec<usize> = (0..headings.len() - 1).map(column_width).collect();
    let has_share = rows.iter().any(|row| row.share.is_some());
    let taken = widths.iter().map(|width| width + GAP).sum::<usize>() + usize::from(has_share) * (GAP + SHARE_WIDTH);
    let wanted = rows.iter().map(|row| row.lead.width() + row.name.width()).chain([headings[0].width()]).max();
    let room = if layout.has_whole_names { WIDEST_NAME_COLUMN } else { layout.width.saturating_sub(taken) };
    let name_width = wanted.unwrap_or(0).min(room.max(MIN_NAME_WIDTH));

    let line = |first: &str, cells: &mut dyn Iterator<Item = &str>| {
        let mut line = first.to_owned() + &" ".repeat(name_width.saturating_sub(first.width()));
        for (cell, width) in cells.zip(&widths) {
            line += &(" ".repeat(GAP + width - cell.width()) + cell);
        }
        line
    };
    let heading = line(&shorten(headings[0], name_width), &mut headings[1..].iter().copied());
    let share = if has_share { format!("  {share:>6}") } else { String::new() };
    let _ = writeln!(out, "{FAINT}{heading}{share}{FAINT:#}");
    let mut shortened = Shortened::default();
    for row in rows {
        let lead = shorten(&row.lead, name_width / 2);
        let name =
            if layout.has_whole_names { row.name.clone() } else { shortened.fit(&row.name, name_width - lead.width()) };
        let first = lead + &name;
        let (text, style) = (line(&first, &mut row.cells.iter().map(String::as_str)), row.tone.style());
        let _ = match row.share {
            Some(share) => writeln!(out, "{style}{text}{style:#}  {}", share.render()),
            None => writeln!(out, "{style}{}{style:#}", text.trim_end()),
        };
    }
}

/// Numbers the names that shortening would make look alike.
#[derive(Default)]
struct Shortened<'a>(HashMap<String, Vec<&'a str>>);

impl<'a> Shortened<'a> {
    fn fit(&mut self, name: &'a str, width: usize) -> String {
        let short = shorten(name, width);
        let alike = self.0.entry(short.clone()).or_default();
        let rank = alike.iter().position(|&other| other == name).unwrap_or_else(|| {
            alike.push(name);
            alike.len() - 1
        });
        let suffix = format!(" #{}", rank + 1);
        if rank == 0 { short } else { shorten(name, width.saturating_sub(suffix.len())) + &suffix }
    }
}
