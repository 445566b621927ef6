//! The files in which the programs of `run --auto` leave their results. Each appears whole, or not at all.
//!
//! A `.json` file is a [`Message`] from `python/ppamltracer/_auto/session.py`. A `.remark` file is the text of a warning. A
//! `.program` file is a link to a program that has run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::OnFile;
use ppamltracer_format::finding::{Finding, Place};
use serde::Deserialize;

use super::diagnostics::{Diagnoser, Diagnostics};
use super::untraceable;
use crate::error::{Error, Result};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Message {
    Fit(Fit),
    Totals(Vec<Total>),
    Model { name: String, gradient_ns: u64, call_ns: u64, terms: Vec<Term> },
}

#[derive(Deserialize)]
struct Total {
    name: String,
    lane: String,
    calls: u64,
    ns: u64,
    place: Place,
}

#[derive(Deserialize)]
struct Term {
    name: String,
    gradient_ns: u64,
    place: Place,
}

/// One run of a sampler. Its times are summed over its chains.
#[derive(Deserialize)]
pub struct Fit {
    /// On the monotonic clock.
    pub end_ns: u64,
    pub seconds: f64,
    pub gradients: Option<u64>,
    /// The part of the time that `gradients` covers.
    pub gradient_seconds: f64,
    pub divergences: Option<u64>,
    /// It was more than a warm-up.
    pub has_sampled: bool,
    draws: Option<Draws>,
}

/// Doubles, in a block for each variable. A block is laid out by chain, then draw, then element.
#[derive(Deserialize)]
struct Draws {
    file: PathBuf,
    chains: usize,
    draws: usize,
    elements: Vec<usize>,
}

#[derive(Default)]
pub struct Results {
    /// In the order of their ends.
    pub fits: Vec<Fit>,
    pub findings: Vec<Finding>,
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).on("read", folder)?.filter_map(|entry| Some(entry.ok()?.path()));
    let mut files = Vec::from_iter(entries.filter(|file| file.extension().is_some_and(|it| it == extension)));
    files.sort();
    Ok(files)
}

/// The warnings about the programs that have used this folder, each once.
pub fn remarks_in(folder: &Path) -> Result<BTreeSet<String>> {
    let mut remarks = BTreeSet::new();
    for file in files_in(folder, "remark")? {
        remarks.insert(String::from_utf8_lossy(&fs::read(&file).on("read", &file)?).into_owned());
    }
    remarks.extend(files_in(folder, "program")?.iter().filter_map(|link| untraceable::remark_on(link)));
    Ok(remarks)
}

impl Results {
    pub fn read(folder: &Path) -> Result<Self> {
        let findings = remarks_in(folder)?.into_iter().map(Finding::Remark).collect();
        let mut results = Self { fits: Vec::new(), findings };
        for file in files_in(folder, "json")? {
            let text = fs::read(&file).on("read", &file)?;
            results.take(serde_json::from_slice(&text).map_err(|error| Error::about(&file, error))?);
        }
        results.fits.sort_by_key(|fit| fit.end_ns);
        Ok(results)
    }

    fn take(&mut self, message: Message) {
        match message {
            Message::Fit(fit) => self.fits.push(fit),
            Message::Totals(totals) => {
                self.findings.extend(totals.into_iter().map(|Total { name, lane, calls, ns, place }| Finding::Total {
                    name,
                    lane,
                    calls,
                    ns,
                    place,
                }))
            }
            Message::Model { name, gradient_ns, call_ns, terms } => {
                self.findings.push(Finding::Model { name, gradient_ns, call_ns });
                let finding = |Term { name, gradient_ns, place }| Finding::Term { name, gradient_ns, place };
                self.findings.extend(terms.into_iter().map(finding));
            }
        }
    }
}

impl Fit {
    pub fn has_draws(&self) -> bool {
        self.draws.is_some()
    }

    /// The worst over its parameters, if it has any that vary.
    pub fn diagnose(&self) -> Result<Option<Diagnostics>> {
        let Some(Draws { file, chains, draws, elements }) = &self.draws else { return Ok(None) };
        let bytes = fs::read(file).on("read", file)?;
        let (mut numbers, rows) = (bytes.as_chunks::<8>().0, chains.saturating_mul(*draws));
        if elements.iter().fold(0, |sum: usize, &more| sum.saturating_add(more)).checked_mul(rows)
            != Some(numbers.len())
        {
            return Err(Error::about(file, "it does not hold the draws that were announced"));
        }
        let Some(diagnoser) = (!numbers.is_empty()).then(|| Diagnoser::new(*chains, *draws)).flatten() else {
            return Ok(None);
        };
        let columns = elements.iter().flat_map(|&elements| {
            let block;
            (block, numbers) = numbers.split_at(rows * elements);
            (0..elements)
                .map(move |at| Vec::from_iter(block[at..].iter().step_by(elements).map(|it| f64::from_ne_bytes(*it))))
        });
        Ok(columns.filter_map(|column| diagnoser.diagnose(&column)).reduce(Diagnostics::worst))
    }
}
