//! What the text, the Markdown and the page of a study all show.

use ppamltracer_analysis::{Measured, Metric};
use serde::Serialize;
use serde_json::Value;

use crate::format::{count, duration, fine_duration, harmless, or_dash, size};
use crate::render::table::Row;
use crate::study::Measure;

/// Its texts are harmless.
#[derive(Default, Serialize)]
pub struct Document {
    pub title: &'static str,
    /// The sentences that come first.
    pub answer: Vec<Vec<Piece>>,
    /// How many runs there were, and by which measure they are compared.
    pub facts: Vec<Piece>,
    /// What was compared, where the tables do not say.
    pub subjects: Vec<Vec<Piece>>,
    pub tables: Vec<Section>,
    pub notes: Vec<String>,
}

/// A part of a sentence.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Piece {
    Ours(String),
    /// It must not be read as markup.
    Users(String),
}

pub fn ours(text: impl Into<String>) -> Piece {
    Piece::Ours(text.into())
}

pub fn plain(pieces: &[Piece]) -> String {
    pieces.iter().map(|(Piece::Ours(text) | Piece::Users(text))| text.as_str()).collect()
}

pub fn users(text: &impl ToString) -> Piece {
    Piece::Users(crate::format::name(text))
}

/// A table with its plots and its sentences.
#[derive(Default, Serialize)]
pub struct Section {
    /// Which plots the page adds.
    pub kind: &'static str,
    /// Empty where the headings say enough.
    pub title: Vec<Piece>,
    pub headings: Vec<String>,
    pub rows: Vec<Row>,
    /// Sentences that follow it.
    pub findings: Vec<Vec<Piece>>,
    /// For the plots.
    pub data: Value,
}

/// The last of the `cells` is the verdict, which has no key.
pub fn row_of(name: Piece, cells: Vec<String>, keys: Vec<Option<f64>>) -> Row {
    Row { is_name_ours: matches!(name, Piece::Ours(_)), name: plain(&[name]), cells, keys, ..Row::default() }
}

impl Measure {
    /// Such as ", by CPU time per gradients". Nothing for wall time alone, unless `always`.
    pub(super) fn phrase(&self, always: bool) -> Vec<Piece> {
        let time = match (&self.count, self.net, self.metric) {
            (Some(events), ..) => &harmless(events),
            (.., Metric::Memory) => "peak memory",
            (_, false, Metric::Cpu) => "CPU time",
            (_, true, Metric::Cpu) => "net CPU time",
            (_, true, _) => "net time",
            _ if always || self.per.is_some() => "wall time",
            _ => return Vec::new(),
        };
        [ours(format!(", by {time}"))]
            .into_iter()
            .chain(self.per.iter().flat_map(|it| [ours(" per "), users(it)]))
            .collect()
    }

    /// Of the table of phases on the page.
    pub(super) fn heading(&self) -> String {
        let time = match (self.net, self.metric, &self.per) {
            (_, Metric::Memory, _) => "Growth of the peak memory",
            (false, Metric::Cpu, _) => "CPU time",
            (true, Metric::Cpu, _) => "Net CPU time",
            (true, ..) => "Net time",
            (false, _, Some(_)) => "Time",
            (false, _, None) => "Total time",
        };
        match (&self.count, &self.per) {
            (Some(_), _) => "Counts by phase".to_owned(),
            (_, Some(counter)) => format!("{time} per {}, by phase", harmless(counter)),
            _ => format!("{time} by phase"),
        }
    }

    pub(super) fn amount(&self, amount: f64) -> String {
        match (&self.count, &self.per) {
            (Some(_), _) => count(amount.round() as u128),
            (_, Some(_)) => fine_duration(amount),
            _ if self.is_memory() => size(amount.round() as u64),
            _ => duration(amount.round() as u64),
        }
    }

    pub(super) fn total(&self, measured: &Option<Measured>) -> String {
        or_dash(measured.as_ref().map(|it| self.amount(it.total)))
    }

    /// What a row's figure is.
    pub(super) fn definition(&self) -> &'static str {
        match (&self.count, &self.per) {
            (Some(_), _) => "count under Valgrind, without the phases nested in it, the tracer or the dynamic loader",
            (_, Some(_)) => "total time in a run over the counter's last value, without the slowest fifth of the runs",
            _ if self.is_memory() => {
                "growth of the peak memory, and of the whole job's peak, without the largest fifth of the runs"
            }
            _ => "total time in a run, without the slowest fifth of the runs",
        }
    }

    pub(super) fn confidence(&self) -> String {
        let looks = if self.looks > 1 { ", wherever the runs had stopped" } else { "" };
        format!(
            "The intervals all hold together with 95% confidence{looks} (Yuen's trimmed t on logarithms, with Bonferroni's correction)."
        )
    }
}
