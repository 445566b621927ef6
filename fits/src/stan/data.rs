//! The columns of a model's data, from Stan's JSON.

use std::fs;
use std::path::Path;

use serde_json::Value;

/// A larger file is not worth its parsing.
const MAX_LEN: u64 = 10_000_000;
const ROWS: usize = 1000;
const LEAST_ROWS: usize = 5;
/// A wider matrix is no table of predictors.
const MAX_COLUMNS: usize = 50;
const MAX_PREDICTORS: usize = 200;

/// Evenly spaced rows of each vector, and of each column of each matrix. Any other file has none.
pub fn predictors(file: &Path) -> Vec<(String, Vec<f64>)> {
    let is_small = fs::metadata(file).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_LEN);
    let json = is_small.then(|| fs::read(file).ok()).flatten().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    let Some(Value::Object(variables)) = json else { return Vec::new() };
    let mut predictors = Vec::new();
    for (name, value) in &variables {
        let Some(rows) = value.as_array().filter(|rows| rows.len() >= LEAST_ROWS) else { continue };
        let rows = || rows.iter().step_by(rows.len().div_ceil(ROWS));
        predictors.extend(rows().map(Value::as_f64).collect::<Option<_>>().map(|values| (name.clone(), values)));
        let width = rows().next().and_then(Value::as_array).map(Vec::len).filter(|&width| width <= MAX_COLUMNS);
        for column in 0..width.unwrap_or(0) {
            let values = rows().map(|row| row[column].as_f64()).collect::<Option<_>>();
            predictors.extend(values.map(|values| (format!("{name}[, {}]", column + 1), values)));
        }
    }
    predictors.truncate(MAX_PREDICTORS);
    predictors
}
