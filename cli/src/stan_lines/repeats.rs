//! Finds a density whose rows of data repeat, so that each could be counted once.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use ppamltracer_format::gradient::Repeats;
use serde_json::{Map, Value};

use super::statement::{Kind, Source, Statement, is_name};
use super::vectorise::{FAMILIES, FUNCTIONS};

/// A larger file is not worth its parsing.
const MAX_LEN: u64 = 50_000_000;

/// A model's data, if they are JSON.
#[derive(Default)]
pub struct Data(Map<String, Value>);

impl Data {
    pub fn read(file: &Path) -> Self {
        let is_small = fs::metadata(file).is_ok_and(|metadata| metadata.len() <= MAX_LEN);
        let bytes = is_small.then(|| fs::read(file).ok()).flatten();
        bytes.and_then(|bytes| serde_json::from_slice(&bytes).ok()).map(Self).unwrap_or_default()
    }
}

/// Only for a statement in which a row's density depends on nothing but that row's data and the parameters.
pub fn in_density(statement: &Statement<'_>, source: &Source<'_>, data: &Data) -> Option<Repeats> {
    let density = statement.density().filter(|density| FAMILIES.contains(&density.family))?;
    let index = statement.own_loop.as_ref().and_then(|(head, _)| head.first().copied());
    let words = [density.subject, &[","], density.arguments, &[";"]].concat();
    let mut columns = Vec::new();
    for (at, &word) in words.iter().enumerate().filter(|(_, word)| is_name(word) && !FUNCTIONS.contains(word)) {
        let is_own_row = |at: usize| words[at + 1] != "[" || (Some(words[at + 2]) == index && words[at + 3] == "]");
        if Some(word) == index && words[at.saturating_sub(1)] == "[" {
            continue;
        }
        let declaration = source.declaration(word)?;
        match declaration.kind {
            Kind::Scalar if declaration.is_data || declaration.is_parameter => {}
            Kind::Other | Kind::Scalar => return None,
            _ if declaration.is_data && is_own_row(at) => columns.push(data.0.get(word)?.as_array()?),
            _ if declaration.is_parameter && !is_own_row(at) && !words[at..].contains(&":") => {}
            _ => return None,
        }
    }
    let rows = data.0.get(density.variable())?.as_array()?.len();
    let row = |row: usize| columns.iter().map(|column| Some(column.get(row)?.as_f64()?.to_bits())).collect();
    let distinct: HashSet<Vec<u64>> = (0..rows).map(row).collect::<Option<_>>()?;
    let (rows, distinct) = (rows as u64, distinct.len() as u64);
    Some(Repeats { variable: density.variable().to_owned(), rows, distinct })
}
