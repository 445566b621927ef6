//! Diagnoses the draws in the files of a fit's chains, some columns at a time.

use ppamltracer_core::Result;

use super::file::StanFile;
use super::model::{StanModel, variable_of};
use crate::diagnostics::Diagnoser;
use crate::fit::{Fit, MAX_DERIVED_NUMBERS};
use crate::review::{Parameter, Review, Role};

/// So many draws' numbers are in memory at a time.
const NUMBERS_AT_ONCE: usize = 4_000_000;
/// No type of Stan's has more columns for each unconstrained dimension. A 2 by 2 correlation matrix has this many.
const MOST_COLUMNS_A_DIMENSION: usize = 4;

/// All files have the same columns. The fit `is_stuck` if its density never changes.
pub fn diagnose(files: &mut [&mut StanFile], model: &StanModel, is_stuck: bool, fit: &Fit) -> Result<()> {
    let stride = files.iter().map(|file| file.stride).max().unwrap_or(1);
    let rows_of =
        |file: &&mut StanFile| Vec::from_iter(file.kept_rows.iter().copied().step_by((stride / file.stride) as usize));
    let mut cursors = Vec::from_iter(files.iter().map(rows_of));
    let draws = cursors.iter().map(Vec::len).min().unwrap_or(0);
    cursors.iter_mut().for_each(|rows| rows.truncate(draws));
    let Some(mut diagnoser) = Diagnoser::new(files.len(), draws) else { return Ok(()) };

    // The parameters come first. Without the source, nothing says where they end, but none has fewer columns than dimensions.
    let (all, rows, dimensions) = (files[0].variables.clone(), draws * files.len(), files[0].settings.dimensions);
    let declared = model.parameter_columns(&all);
    let surely_free = declared.or(dimensions).unwrap_or(0);
    let maybe_free = declared.or(dimensions.map(|it| it * MOST_COLUMNS_A_DIMENSION)).unwrap_or(usize::MAX);
    let names = &all[..all.len().min(maybe_free.max(MAX_DERIVED_NUMBERS / rows))];

    let mut places = places_of(names).into_iter().enumerate();
    for group in names.chunks((NUMBERS_AT_ONCE / rows).max(1)) {
        let mut columns = vec![Vec::new(); group.len()];
        columns.iter_mut().for_each(|column| column.reserve_exact(rows));
        for (file, cursors) in files.iter_mut().zip(&mut cursors) {
            file.read_columns(cursors, &mut columns)?;
        }
        for ((name, draws), (column, (rank, len))) in group.iter().zip(&columns).zip(&mut places) {
            // All parameters move together, so a constant column is stuck only if the density is constant too.
            let has_moved = draws.iter().any(|&draw| draw != draws[0]);
            let is_free = if is_stuck { column == 0 } else { has_moved && column < surely_free };
            let role = if is_free { Role::Free } else { Role::Derived };
            let parameter =
                Parameter { element: model.element(name, len), shape: &[len], rank, role, chains: files.len(), draws };
            Review::take(&fit.review, &mut diagnoser, parameter)?;
        }
    }
    Ok(())
}

/// For each column, its rank in its variable, and how many columns that has.
fn places_of(columns: &[String]) -> Vec<(usize, usize)> {
    let variables = columns.chunk_by(|a, b| variable_of(a) == variable_of(b));
    variables.flat_map(|variable| (0..variable.len()).map(|rank| (rank, variable.len()))).collect()
}
