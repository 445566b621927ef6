//! A report of paragraphs, tables and source, which can be shown as text or as a page.

use std::fmt::Write;
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use super::page::{asset, displayable, page};
use super::table::{FAINT, STRONG, Table, paragraph, section};
use crate::format::{WIDTH, harmless, shorten, wrapped};

/// Its texts are harmless, but for the warnings.
#[derive(Default, Serialize)]
pub struct Sheet {
    pub title: String,
    pub facts: String,
    pub warnings: Vec<String>,
    pub verdict: Option<Verdict>,
    pub blocks: Vec<Block>,
    /// The files that were read for it.
    #[serde(skip)]
    pub sources: Vec<PathBuf>,
}

/// What a gate has decided. It comes first.
#[derive(Serialize)]
pub struct Verdict {
    pub text: String,
    pub has_failed: bool,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Block {
    Paragraph {
        text: String,
    },
    /// A terminal leaves out the title, since the first heading says as much.
    Table(Table),
    Listing {
        title: String,
        headings: Vec<String>,
        rows: Vec<SourceRow>,
    },
}

#[derive(Clone, Default, Serialize)]
pub struct SourceRow {
    pub number: Option<u32>,
    pub cells: Vec<String>,
    pub text: String,
    /// Up to 1 for the dearest line. In a difference, down to -1 for a line that has become cheaper.
    pub heat: f64,
    /// It is ours, and no line of the source.
    pub is_note: bool,
}

impl Sheet {
    pub fn say(&mut self, text: impl AsRef<str>) {
        self.blocks.push(Block::Paragraph { text: harmless(text.as_ref()) });
    }

    pub fn html(&self) -> String {
        page(&[], &[asset!("source.js"), asset!("sheet.js")], &displayable(self))
    }

    pub fn text(&self) -> String {
        let title = shorten(&self.title, WIDTH.saturating_sub(self.facts.width() + 2).max(WIDTH / 5));
        let mut out = format!("{STRONG}{title}{STRONG:#}: {}\n", self.facts);
        if let Some(Verdict { text, has_failed }) = &self.verdict {
            let style = if *has_failed { AnsiColor::Red } else { AnsiColor::Green }.on_default().bold();
            let _ = writeln!(out, "{style}{}{style:#}", wrapped(text, 0));
        }
        let mut is_in_prose = true;
        for block in &self.blocks {
            match block {
                Block::Paragraph { text } => {
                    out += &(if is_in_prose { "" } else { "\n" }.to_owned() + &paragraph(text))
                }
                Block::Table(table) => section(&table.headings, &table.rows, &mut out),
                Block::Listing { title, headings, rows } => listing(title, headings, rows, &mut out),
            }
            is_in_prose = matches!(block, Block::Paragraph { .. });
        }
        out
    }
}

fn listing(title: &str, headings: &[String], rows: &[SourceRow], out: &mut String) {
    let width = |column: usize| {
        rows.iter().filter_map(|row| row.cells.get(column)).chain([&headings[column]]).map(|cell| cell.width()).max()
    };
    let widths = Vec::from_iter((0..headings.len()).filter_map(width));
    let margin = |cells: &[String]| {
        let padded = |(column, &width)| format!("{:>width$}  ", cells.get(column).map_or("", String::as_str));
        widths.iter().enumerate().map(padded).collect::<String>()
    };
    let digits = rows.iter().filter_map(|row| row.number).max().unwrap_or(0).to_string().len().max(4);
    let _ = writeln!(out, "\n{STRONG}{title}{STRONG:#}\n{FAINT}{}{:>digits$}{FAINT:#}", margin(headings), "line");
    for row in rows {
        let style = match row.heat {
            _ if row.is_note => AnsiColor::Cyan.on_default(),
            0.6.. => AnsiColor::Red.on_default().bold(),
            0.2.. => AnsiColor::Yellow.on_default(),
            ..-0.2 => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        let number = row.number.map_or(String::new(), |number| number.to_string());
        let line = format!("{}{number:>digits$}  {}", margin(&row.cells), row.text);
        let _ = writeln!(out, "{style}{}{style:#}", line.trim_end());
    }
}
