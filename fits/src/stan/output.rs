//! Translates the CSV file of a CmdStan chain into reports, while it grows.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek, SeekFrom};
use std::path::PathBuf;

use ppamltracer_core::{Error, ErrorKind, Result};
use ppamltracer_format::evidence::Element;
use ppamltracer_format::memory::{Stored, StoredKind};

use super::source::{Block, StanSource};
use crate::chain::Chain;
use crate::diagnostics::Diagnoser;
use crate::fit::{Fit, MAX_DERIVED_NUMBERS};
use crate::review::{Parameter, Review, Role};
use crate::tally::{Advance, Plan};

/// So many draws' numbers are in memory at a time.
const NUMBERS_AT_ONCE: usize = 2_000_000;
/// No type of Stan's has more columns for each unconstrained dimension. A 2 by 2 correlation matrix has this many.
const MOST_COLUMNS_A_DIMENSION: usize = 4;

/// One chain's file, as far as it has been read.
pub struct StanOutput {
    path: PathBuf,
    chain: Chain,
    read: u64,
    settings: Settings,
    /// The sampler's own columns come first, and their names end in two underscores.
    statistics: Vec<String>,
    variables: Vec<String>,
    rows: u64,
    /// What has been read and not yet reported, and the iterations that have been reported.
    pending: Advance,
    reported: u64,
    /// For each row after warm-up, where in the file its variables begin.
    draws: Vec<u64>,
    /// The ranks of the divergent ones among those.
    divergent: Vec<usize>,
    first_density: Option<f64>,
    has_moved: bool,
}

/// What the comments say.
#[derive(Default)]
struct Settings {
    warm_up: u64,
    draws: u64,
    thin: u64,
    saves_warm_up: bool,
    has_no_parameters: bool,
    max_depth: Option<f64>,
    is_metric_next: bool,
    /// How many unconstrained parameters there are.
    dimensions: Option<usize>,
    warm_up_seconds: Option<f64>,
    sampling_seconds: Option<f64>,
}

impl Settings {
    fn take(&mut self, comment: &str) {
        if std::mem::replace(&mut self.is_metric_next, comment.ends_with("inverse mass matrix:")) {
            self.dimensions = Some(comment.split(',').count());
        }
        match Vec::from_iter(comment.split_whitespace().take(5))[..] {
            ["num_warmup", "=", count, ..] => self.warm_up = count.parse().unwrap_or(0),
            ["num_samples", "=", count, ..] => self.draws = count.parse().unwrap_or(0),
            ["thin", "=", count, ..] => self.thin = count.parse().unwrap_or(1),
            ["save_warmup", "=", flag, ..] => self.saves_warm_up = matches!(flag, "1" | "true"),
            ["algorithm", "=", "fixed_param", ..] => self.has_no_parameters = true,
            ["max_depth", "=", depth, ..] => self.max_depth = depth.parse().ok(),
            [.., seconds, "seconds", "(Warm-up)"] => self.warm_up_seconds = seconds.parse().ok(),
            [seconds, "seconds", "(Sampling)"] => self.sampling_seconds = seconds.parse().ok(),
            _ => {}
        }
    }

    /// The sampler for a model without parameters ignores the setting.
    fn warm_up(&self) -> u64 {
        if self.has_no_parameters { 0 } else { self.warm_up }
    }

    /// Which iteration a row is of, counting from 1.
    fn iteration_of(&self, row: u64) -> u64 {
        let thin = self.thin.max(1);
        let warm_up_rows = if self.saves_warm_up { self.warm_up().div_ceil(thin) } else { 0 };
        if row < warm_up_rows { row * thin + 1 } else { self.warm_up() + (row - warm_up_rows) * thin + 1 }
    }
}

impl StanOutput {
    /// The file need not exist yet.
    pub fn new(path: PathBuf, chain: Chain) -> Self {
        Self {
            path,
            chain,
            read: 0,
            settings: Settings::default(),
            statistics: Vec::new(),
            variables: Vec::new(),
            rows: 0,
            pending: Advance::default(),
            reported: 0,
            draws: Vec::new(),
            divergent: Vec::new(),
            first_density: None,
            has_moved: false,
        }
    }

    /// Reports what is new in the file. Stan's console has said that `iterations` are done, which the file does not show in
    /// a warm-up that is not saved.
    pub fn catch_up(&mut self, iterations: u64) -> Result<()> {
        let mut file = match File::open(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            file => BufReader::new(file.map_err(|error| self.failed(error))?),
        };
        file.seek(SeekFrom::Start(self.read)).map_err(|error| self.failed(error))?;
        let mut line = String::new();
        while file.read_line(&mut line).map_err(|error| self.failed(error))? > 0 && line.ends_with('\n') {
            self.take_line(line.trim_end())?;
            self.read += line.len() as u64;
            line.clear();
        }
        if !self.settings.saves_warm_up {
            self.skip_to(iterations.min(self.settings.warm_up()));
        }
        let Some((warm_up, sampling)) = self.stage_seconds() else { return self.report() };
        self.skip_to(self.settings.warm_up() + self.settings.draws);
        self.report()?;
        self.chain.set_times((warm_up * 1e9) as u64, (sampling * 1e9) as u64, self.settings.saves_warm_up)
    }

    /// Stan's own times for warm-up and for sampling, once the chain has ended.
    pub fn stage_seconds(&self) -> Option<(f64, f64)> {
        self.settings.warm_up_seconds.zip(self.settings.sampling_seconds)
    }

    /// The iterations of warm-up and of sampling that the file announces.
    pub fn planned_iterations(&self) -> (u64, u64) {
        (self.settings.warm_up(), self.settings.draws)
    }

    /// What the draws of so many chains like this one take as doubles. It is empty until the file has its header.
    pub fn stored(&self, source: &StanSource, chains: u64) -> Vec<Stored> {
        let thin = self.settings.thin.max(1);
        let warm_up_rows = if self.settings.saves_warm_up { self.settings.warm_up().div_ceil(thin) } else { 0 };
        let mut stored = Vec::new();
        for columns in self.variables.chunk_by(|a, b| variable_of(a) == variable_of(b)) {
            let name = variable_of(&columns[0]);
            let kind = match source.block_of(name) {
                Some(Block::GeneratedQuantities) if name.starts_with("log_lik") => StoredKind::LogLikelihood,
                Some(Block::GeneratedQuantities | Block::TransformedParameters) => StoredKind::Deterministic,
                Some(Block::Parameters) | None => StoredKind::Parameter,
            };
            for (kind, rows) in [(kind, self.settings.draws.div_ceil(thin)), (StoredKind::WarmUp, warm_up_rows)] {
                let bytes = (8 * columns.len() as u64).saturating_mul(rows).saturating_mul(chains);
                stored.extend((rows > 0).then(|| Stored {
                    name: name.to_owned(),
                    kind,
                    bytes,
                    place: source.place_of(name),
                }));
            }
        }
        stored
    }

    fn failed(&self, cause: impl std::fmt::Display) -> Error {
        Error::new(ErrorKind::Argument, format!("cannot read {}: {cause}", self.path.display()))
    }

    fn take_line(&mut self, line: &str) -> Result<()> {
        if let Some(comment) = line.strip_prefix('#') {
            self.settings.take(comment);
        } else if self.statistics.is_empty() {
            (self.statistics, self.variables) = line.split(',').map(str::to_owned).partition(|it| it.ends_with("__"));
            self.chain.plan(Plan { warm_up: self.settings.warm_up(), draws: Some(self.settings.draws) })?;
        } else if !line.is_empty() {
            self.take_row(line)?;
        }
        Ok(())
    }

    fn take_row(&mut self, line: &str) -> Result<()> {
        let cells = Vec::from_iter(line.split(',').take(self.statistics.len()));
        let [density, gradients, divergent, depth, step_size, energy] =
            ["lp__", "n_leapfrog__", "divergent__", "treedepth__", "stepsize__", "energy__"]
                .map(|name| cells.get(self.statistics.iter().position(|it| it == name)?)?.parse::<f64>().ok());
        let (iteration, warm_up) = (self.settings.iteration_of(self.rows), self.settings.warm_up());
        self.rows += 1;
        if iteration == warm_up + 1 {
            self.skip_to(warm_up);
            self.report()?;
        }
        self.pending.iterations = iteration.saturating_sub(self.reported);
        self.pending.step_size = step_size;
        if iteration > warm_up {
            self.divergent.extend((divergent > Some(0.0)).then_some(self.draws.len()));
            self.draws.push(self.read + cells.iter().map(|cell| cell.len() as u64 + 1).sum::<u64>());
            self.first_density = self.first_density.or(density);
            self.has_moved |= density != self.first_density;
        }
        // Thinning drops the counts with the draws.
        if self.settings.thin > 1 {
            return Ok(());
        }
        let add = |sum: &mut Option<u64>, more: Option<f64>| *sum = more.map(|more| sum.unwrap_or(0) + more as u64);
        add(&mut self.pending.gradients, gradients);
        add(&mut self.pending.divergences, divergent);
        let is_cut_off = depth.zip(self.settings.max_depth).map(|(depth, most)| f64::from(depth >= most));
        add(&mut self.pending.max_depth_draws, is_cut_off);
        self.chain.add_energies(energy.filter(|_| iteration > warm_up).as_slice())
    }

    /// For iterations that have no rows.
    fn skip_to(&mut self, iteration: u64) {
        self.pending.iterations = self.pending.iterations.max(iteration.saturating_sub(self.reported));
    }

    fn report(&mut self) -> Result<()> {
        let advance = std::mem::take(&mut self.pending);
        self.reported += advance.iterations;
        if advance.iterations > 0 { self.chain.advance(advance) } else { Ok(()) }
    }

    /// Diagnoses the draws in these files, which are the chains of one fit. It reads some columns at a time.
    pub fn diagnose(outputs: &[&Self], fit: &Fit) -> Result<()> {
        let Some(first) = outputs.first() else { return Ok(()) };
        let draws = outputs.iter().map(|output| output.draws.len()).min().unwrap_or(0);
        let Some(mut diagnoser) = Diagnoser::new(outputs.len(), draws) else { return Ok(()) };
        let rows = draws * outputs.len();
        // The parameters come first, but the file does not say where they end.
        let free = first.settings.dimensions.map_or(usize::MAX, |it| it * MOST_COLUMNS_A_DIMENSION);
        let names = &first.variables[..first.variables.len().min(free.max(MAX_DERIVED_NUMBERS / rows))];
        // All parameters move together, so a constant column is stuck only if the density is constant too.
        let is_stuck = !first.settings.has_no_parameters && outputs.iter().all(|output| !output.has_moved);
        let mut cursors = Vec::from_iter(outputs.iter().map(|output| output.draws[..draws].to_vec()));
        let mut places = places_of(names).into_iter().enumerate();
        for group in names.chunks((NUMBERS_AT_ONCE / rows).max(1)) {
            let mut columns = vec![Vec::with_capacity(rows); group.len()];
            for (output, cursors) in outputs.iter().zip(&mut cursors) {
                output.read_columns(cursors, &mut columns).map_err(|error| output.failed(error))?;
            }
            for ((name, draws), (column, (rank, len))) in group.iter().zip(&columns).zip(&mut places) {
                // No parameter has fewer columns than dimensions, so the first ones are surely free.
                let has_moved = draws.iter().any(|&draw| draw != draws[0]);
                let is_free =
                    if is_stuck { column == 0 } else { has_moved && Some(column) < first.settings.dimensions };
                let role = if is_free { Role::Free } else { Role::Derived };
                let parameter =
                    Parameter { element: element(name), shape: &[len], rank, role, chains: outputs.len(), draws };
                Review::take(&fit.review, &mut diagnoser, parameter)?;
            }
        }
        outputs.iter().try_for_each(|output| output.chain.mark_divergent(&output.divergent))
    }

    /// Adds the next cells of each row to the columns, and moves the row's cursor past them.
    fn read_columns(&self, cursors: &mut [u64], columns: &mut [Vec<f64>]) -> io::Result<()> {
        let (mut file, mut position, mut cell) = (BufReader::new(File::open(&self.path)?), 0, Vec::new());
        for cursor in cursors {
            file.seek_relative(*cursor as i64 - position as i64)?;
            position = *cursor;
            for column in columns.iter_mut() {
                cell.clear();
                // The last cell of a row has no comma, so this also reads a little of the next line.
                position += file.read_until(b',', &mut cell)? as u64;
                let text = cell.split(|byte| b",\r\n".contains(byte)).next().unwrap_or_default();
                let number = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
                column.push(
                    number.ok_or_else(|| io::Error::other(format!("there is no number before byte {position}")))?,
                );
            }
            *cursor = position;
        }
        Ok(())
    }
}

fn variable_of(column: &str) -> &str {
    column.split('.').next().unwrap_or(column)
}

/// For each column, its rank in its variable, and how many columns that has.
fn places_of(columns: &[String]) -> Vec<(usize, usize)> {
    let variables = columns.chunk_by(|a, b| variable_of(a) == variable_of(b));
    variables.flat_map(|variable| (0..variable.len()).map(|rank| (rank, variable.len()))).collect()
}

/// A column `b.1.2` is labelled as Stan's users write it: `b[1,2]`.
fn element(column: &str) -> Element {
    let label = match column.split_once('.') {
        Some((name, index)) => format!("{name}[{}]", index.replace('.', ",")),
        None => column.to_owned(),
    };
    Element { variable: variable_of(column).to_owned(), label }
}
