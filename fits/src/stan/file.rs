//! One chain's CSV file, as far as it has been written.
//!
//! It is read twice: line by line for the sampler's statistics, and at the fit's end some columns at a time.

use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use ppamltracer_core::{Error, ErrorKind, Result};
use ppamltracer_format::recognise::without_byte_order_mark;

use super::settings::Settings;
use crate::epoch::epoch_ns;

/// A line this long has millions of columns.
const MAX_LINE_LEN: u64 = 64_000_000;
/// A longer chain is thinned for the diagnostics, as they would do anyway.
const MAX_KEPT_ROWS: usize = 1 << 19;
/// So much of a file's start shows whether it is still the same.
const HEAD_LEN: u64 = 4096;
/// The sampler's columns that a row's statistics come from.
const STATISTICS: [&str; 6] = ["lp__", "n_leapfrog__", "divergent__", "treedepth__", "stepsize__", "energy__"];

/// In that order.
pub(super) type Statistics = [Option<f64>; STATISTICS.len()];

/// When a file was last written, in nanoseconds since 1970.
pub fn modified_ns(metadata: &Metadata) -> u64 {
    metadata.modified().map_or(0, epoch_ns)
}

/// It stays open, so its draws can still be read after its owner has removed it.
pub struct StanFile {
    path: PathBuf,
    reader: BufReader<File>,
    head: Vec<u8>,
    /// The bytes and the lines that have been read.
    len: u64,
    lines: u64,
    line: Vec<u8>,
    pub(super) settings: Settings,
    /// The sampler's own columns come first, and their names end in two underscores.
    statistics: Vec<String>,
    pub(super) variables: Vec<String>,
    rows: u64,
    /// For every `stride`th row after warm-up, where in the file its variables begin.
    pub(super) kept_rows: Vec<u64>,
    pub(super) stride: u64,
}

impl StanFile {
    /// `None` until it has its line of names.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let file = File::open(path).map_err(|error| failure(path, error))?;
        let mut this = Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(1 << 16, file),
            head: Vec::new(),
            len: 0,
            lines: 0,
            line: Vec::new(),
            settings: Settings::default(),
            statistics: Vec::new(),
            variables: Vec::new(),
            rows: 0,
            kept_rows: Vec::new(),
            stride: 1,
        };
        if !this.read_to_a_row()? {
            return Ok(None);
        }
        let names = String::from_utf8_lossy(&this.line).into_owned();
        let mut names = Vec::from_iter(names.split(',').map(|name| name.trim().trim_matches('"').to_owned()));
        this.variables = names.split_off(names.iter().take_while(|name| name.ends_with("__")).count());
        this.statistics = names;
        // Before 2.10, Stan had another name for it.
        this.statistics.iter_mut().filter(|it| *it == "n_divergent__").for_each(|it| *it = "divergent__".to_owned());
        this.head = this.read_head().map_err(|error| this.failed(error))?;
        if this.settings.other_method().is_none() {
            this.check_names()?;
        }
        Ok(Some(this))
    }

    fn check_names(&mut self) -> Result<()> {
        if self.settings.common.draws.is_none() {
            return Err(
                self.failed("it lacks Stan's comments on the iterations, so its draws cannot be told from warm-up")
            );
        }
        if !self.statistics.iter().any(|name| name == "lp__") {
            return Err(
                self.failed(format_args!("line {} should have the columns' names, with commas between", self.lines))
            );
        }
        self.settings.common.has_no_parameters |= !self.statistics.iter().any(|name| name == "stepsize__");
        Ok(())
    }

    /// Its name, as it was given.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Such as `optimize`, if it has no Markov chain.
    pub fn other_method(&self) -> Option<&str> {
        self.settings.other_method()
    }

    /// The file of its data, as its program was told.
    pub fn data_file(&self) -> Option<&str> {
        self.settings.common.data_file.as_deref()
    }

    /// Its seed, as it is written there.
    pub fn seed(&self) -> Option<&str> {
        self.settings.seed.as_deref()
    }

    /// Whether it is a `diagnostic_file`, which has each parameter's position, then its momentum, and then its gradient.
    pub fn has_momenta(&self) -> bool {
        let (positions, rest) = self.variables.split_at(self.variables.len() / 3);
        let named = |prefix| positions.iter().map(move |name| format!("{prefix}{name}"));
        !positions.is_empty() && named("p_").chain(named("g_")).eq(rest.iter().cloned())
    }

    /// What has written it.
    pub fn library(&self) -> &'static str {
        if self.settings.common.is_of_rstan { "rstan" } else { "cmdstan" }
    }

    /// When its program started, to the second, or else when its chain must have.
    pub fn began_ns(&self) -> u64 {
        self.settings.began_ns.unwrap_or_else(|| self.modified_ns())
    }

    pub(super) fn modified_ns(&self) -> u64 {
        self.reader.get_ref().metadata().map_or(0, |metadata| modified_ns(&metadata))
    }

    pub(super) fn failed(&self, cause: impl Display) -> Error {
        failure(&self.path, cause)
    }

    fn read_head(&mut self) -> io::Result<Vec<u8>> {
        let mut head = Vec::new();
        self.reader.rewind()?;
        let wanted = if self.head.is_empty() { self.len.min(HEAD_LEN) } else { self.head.len() as u64 };
        self.reader.by_ref().take(wanted).read_to_end(&mut head)?;
        self.reader.seek(SeekFrom::Start(self.len))?;
        Ok(head)
    }

    /// Fails if another run has written over it. Otherwise the next row is the first that has not been read.
    pub(super) fn check_unchanged(&mut self) -> Result<()> {
        let is_long_enough = self.reader.get_ref().metadata().is_ok_and(|metadata| metadata.len() >= self.len);
        if !is_long_enough || self.read_head().map_err(|error| self.failed(error))? != self.head {
            return Err(self.failed("another run has written over it"));
        }
        Ok(())
    }

    /// Takes in the comments up to the next whole line that is none. Returns whether there is such a line.
    fn read_to_a_row(&mut self) -> Result<bool> {
        loop {
            self.line.clear();
            let read = self.reader.by_ref().take(MAX_LINE_LEN).read_until(b'\n', &mut self.line);
            let len = read.map_err(|error| self.failed(error))? as u64;
            if len == MAX_LINE_LEN {
                return Err(self.failed(format_args!("line {} is longer than 64 MB", self.lines + 1)));
            }
            if !self.line.ends_with(b"\n") {
                return Ok(false);
            }
            self.len += len;
            self.lines += 1;
            let text = without_byte_order_mark(&self.line).trim_ascii();
            match text.strip_prefix(b"#") {
                Some(comment) => self.take_comment(String::from_utf8_lossy(comment).into_owned())?,
                None if text.is_empty() => {}
                None => return Ok(true),
            }
        }
    }

    fn take_comment(&mut self, comment: String) -> Result<()> {
        let is_in_rows = !self.statistics.is_empty() && self.settings.other_method().is_none();
        if is_in_rows && comment.contains("stan_version_major") {
            return Err(
                self.failed(format_args!("another file begins at line {}; give each chain's own file", self.lines))
            );
        }
        if is_in_rows && comment.contains("Adaptation terminated") && self.rows != self.settings.warm_up_rows() {
            let (rows, expected) = (self.rows, self.settings.warm_up_rows());
            return Err(
                self.failed(format_args!("it has {rows} rows of warm-up, and its comments announce {expected}"))
            );
        }
        self.settings.take(&comment);
        Ok(())
    }

    /// The next row's rank and statistics. `None` at the end of what has been written.
    pub(super) fn next_row(&mut self) -> Result<Option<(u64, Statistics)>> {
        let planned = self.settings.warm_up_rows() + self.settings.draw_rows();
        let row = if self.settings.binary_rows.is_some() { self.next_binary_row()? } else { self.next_text_row()? };
        let Some((statistics, variables_at)) = row else {
            if self.is_finished() && self.rows < planned {
                return Err(self.failed(format_args!("it has {} rows, and its comments announce {planned}", self.rows)));
            }
            return Ok(None);
        };
        if self.rows == planned {
            return Err(self.failed(format_args!("it has more than the {planned} rows that its comments announce")));
        }
        if let Some(draw) = self.rows.checked_sub(self.settings.warm_up_rows()) {
            if self.kept_rows.len() == MAX_KEPT_ROWS {
                self.kept_rows = self.kept_rows.iter().copied().step_by(2).collect();
                self.stride *= 2;
            }
            self.kept_rows.extend((draw % self.stride == 0).then_some(variables_at));
        }
        self.rows += 1;
        Ok(Some((self.rows - 1, statistics)))
    }

    fn statistics_among(&self, cells: &[f64]) -> Statistics {
        STATISTICS.map(|name| self.statistics.iter().position(|it| it == name).map(|column| cells[column]))
    }

    fn next_text_row(&mut self) -> Result<Option<(Statistics, u64)>> {
        if !self.read_to_a_row()? {
            return Ok(None);
        }
        let (cells, names) =
            (1 + self.line.iter().filter(|&&byte| byte == b',').count(), self.statistics.len() + self.variables.len());
        if cells != names {
            return Err(self.failed(format_args!("line {} has {cells} cells, for {names} columns", self.lines)));
        }
        let cells = Vec::from_iter(self.line.split(|&byte| byte == b',').take(self.statistics.len()));
        let numbers: Option<Vec<f64>> = cells.iter().map(|cell| number(cell)).collect();
        let numbers =
            numbers.ok_or_else(|| self.failed(format_args!("line {} has a cell that is no number", self.lines)))?;
        let skipped: u64 = cells.iter().map(|cell| cell.len() as u64 + 1).sum();
        Ok(Some((self.statistics_among(&numbers), self.len - self.line.len() as u64 + skipped)))
    }

    /// Its columns lie one after another, so a row's cells are far apart.
    fn next_binary_row(&mut self) -> Result<Option<(Statistics, u64)>> {
        let rows = self.settings.binary_rows.unwrap_or(0);
        if self.rows == rows {
            return Ok(None);
        }
        if self.rows == 0 {
            self.line.clear();
            let len = 8 * rows * self.statistics.len() as u64;
            self.reader.by_ref().take(len).read_to_end(&mut self.line).map_err(|error| failure(&self.path, error))?;
        }
        let cell = |column| {
            self.line.as_chunks().0.get((column * rows + self.rows) as usize).map(|it| f64::from_le_bytes(*it))
        };
        let cells: Option<Vec<f64>> = (0..self.statistics.len() as u64).map(cell).collect();
        let cells = cells.ok_or_else(|| self.failed("it is cut short"))?;
        Ok(Some((self.statistics_among(&cells), self.len + self.line.len() as u64 + 8 * self.rows)))
    }

    /// Whether Stan has written its times, which come last.
    pub(super) fn is_finished(&self) -> bool {
        self.settings.stage_ns().is_some()
    }

    /// Adds the next cells of each row to the columns, and moves the row's cursor past them.
    pub(super) fn read_columns(&mut self, cursors: &mut [u64], columns: &mut [Vec<f64>]) -> Result<()> {
        let read = match self.settings.binary_rows {
            Some(rows) => read_doubles(self.reader.get_mut(), rows, cursors, columns),
            None => read_text(self.reader.get_mut(), cursors, columns),
        };
        read.map_err(|error| self.failed(error))
    }
}

fn failure(path: &Path, cause: impl Display) -> Error {
    Error::new(ErrorKind::Argument, format!("cannot read {}: {cause}", path.display()))
}

fn number(cell: &[u8]) -> Option<f64> {
    str::from_utf8(cell.trim_ascii()).ok()?.parse().ok()
}

fn read_text(file: &mut File, cursors: &mut [u64], columns: &mut [Vec<f64>]) -> io::Result<()> {
    file.rewind()?;
    let (mut file, mut position, mut cell) = (BufReader::new(file), 0, Vec::new());
    for cursor in cursors {
        file.seek_relative(*cursor as i64 - position as i64)?;
        position = *cursor;
        for column in columns.iter_mut() {
            cell.clear();
            // The last cell of a row has no comma, so this also reads a little of the next line.
            position += file.read_until(b',', &mut cell)? as u64;
            let text = cell.split(|byte| b",\n".contains(byte)).next().unwrap_or_default();
            let no_number = || io::Error::other(format!("the cell before byte {position} is no number"));
            column.push(number(text).ok_or_else(no_number)?);
        }
        *cursor = position;
    }
    Ok(())
}

fn read_doubles(file: &mut File, rows: u64, cursors: &mut [u64], columns: &mut [Vec<f64>]) -> io::Result<()> {
    let Some((&first, &last)) = cursors.first().zip(cursors.last()) else { return Ok(()) };
    let mut bytes = vec![0; (last - first + 8) as usize];
    for (rank, column) in (0..).zip(columns.iter_mut()) {
        file.seek(SeekFrom::Start(first + 8 * rows * rank))?;
        file.read_exact(&mut bytes)?;
        column.extend(
            cursors.iter().map(|cursor| f64::from_le_bytes(bytes.as_chunks().0[(cursor - first) as usize / 8])),
        );
    }
    cursors.iter_mut().for_each(|cursor| *cursor += 8 * rows * columns.len() as u64);
    Ok(())
}
