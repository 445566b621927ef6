//! Finds a density whose rows of data repeat, so that each could be counted once.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use ppamltracer_format::gradient::DuplicateRows;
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
pub fn in_density(statement: &Statement<'_>, source: &Source<'_>, data: &Data) -> Option<DuplicateRows> {
    let density = statement.density().filter(|density| FAMILIES.contains(&density.family))?;
    let variable = density.variable();
    let size = &source.declaration(variable).filter(|it| it.is_data)?.size;
    let index = match statement.own_loop.as_ref().map(|(head, _)| &head[..]) {
        None => None,
        Some([index, "in", "1", ":", end]) if end == size => Some(*index),
        Some(_) => return None,
    };
    let words = [density.subject, &[","], density.arguments].concat();
    let names = columns_in(&words, index, source)?;
    let columns: Vec<&Vec<Value>> = names.iter().map(|&name| data.0.get(name)?.as_array()).collect::<Option<_>>()?;
    let rows = data.0.get(variable)?.as_array()?.len();
    let row = |row: usize| columns.iter().map(|column| Some(column.get(row)?.as_f64()?.to_bits())).collect();
    let distinct: HashSet<Vec<u64>> = (0..rows).map(row).collect::<Option<_>>()?;
    Some(DuplicateRows { variable: variable.to_owned(), rows: rows as u64, distinct: distinct.len() as u64 })
}

/// The data that these words take row by row. `None` if they have anything else that may differ between rows.
fn columns_in<'a>(mut words: &[&'a str], index: Option<&str>, source: &Source<'_>) -> Option<Vec<&'a str>> {
    let mut columns = Vec::new();
    while let [word, rest @ ..] = words {
        words = rest;
        if *word == ":" {
            return None;
        }
        if !is_name(word) || FUNCTIONS.contains(word) {
            continue;
        }
        let declaration = source.declaration(word).filter(|it| it.is_data || it.is_parameter)?;
        match (declaration.kind, index, rest) {
            (Kind::Matrix | Kind::Other, ..) => return None,
            (Kind::Scalar, ..) => {}
            // What picks a parameter's element comes next, and is judged by itself.
            (_, _, ["[", ..]) if declaration.is_parameter => {}
            _ if declaration.is_parameter => return None,
            (_, Some(index), ["[", inside, "]", after @ ..]) if *inside == index => {
                columns.push(*word);
                words = after;
            }
            (_, Some(_), _) | (_, None, ["[", ..]) => return None,
            (_, None, _) => columns.push(*word),
        }
    }
    Some(columns)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn distinct(statement: &str) -> Option<u64> {
        let text = format!(
            "functions {{ real f(vector w) {{ return 1; }} }} \
             data {{ int N; int M; array[N] int y; array[N] int g; real old[N]; }} \
             parameters {{ vector[2] a; vector[N] h; real b; real w; }} model {{\n{statement} }}"
        );
        let data =
            Data(serde_json::from_str(r#"{"y": [0, 0, 1, 0], "g": [1, 1, 1, 2], "old": [1, 2, 3, 4]}"#).unwrap());
        let source = Source::parse(&text);
        Some(in_density(source.at(2)?, &source, &data)?.distinct)
    }

    #[test]
    fn rows_are_counted_only_where_nothing_else_tells_them_apart() {
        assert_eq!(distinct("y ~ bernoulli_logit(b + a[g]);"), Some(3));
        assert_eq!(distinct("for (n in 1:N) y[n] ~ bernoulli_logit(a[g[n]]);"), Some(3));
        for statement in [
            "y ~ bernoulli_logit(h);",
            "y ~ bernoulli_logit(h[1:N]);",
            "y ~ bernoulli_logit(w);",
            "y ~ bernoulli_logit(old);",
            "for (n in 1:N) y[n] ~ bernoulli_logit(h[n]);",
            "for (n in 2:N) y[n] ~ bernoulli_logit(h[n - 1]);",
            "for (n in 1:M) y[n] ~ bernoulli_logit(b);",
            "for (n in 1:N) y[n] ~ bernoulli_logit(b * n);",
        ] {
            assert_eq!(distinct(statement), None, "{statement}");
        }
    }
}
