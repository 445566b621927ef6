//! What is known of a Stan model besides its draws: its source, its data, and what a front end calls its coefficients.

use std::path::{Path, PathBuf};

use ppamltracer_format::evidence::Element;
use ppamltracer_format::memory::{StoredKind, StoredVariable};

use super::data;
use super::file::StanFile;
use super::source::{Block, StanSource};
use crate::model::Model;

/// All of it is optional, and only makes the findings more exact.
#[derive(Default)]
pub struct StanModel {
    /// The folder in which the sampler ran. Its files' relative paths start there.
    pub folder: PathBuf,
    /// Where the source may be. Its model's name gives further guesses.
    pub source_files: Vec<PathBuf>,
    /// The source is generated, so its lines would mean nothing to the user.
    pub is_generated: bool,
    /// Columns of the data. Without any, they come from the data's file.
    pub predictors: Vec<(String, Vec<f64>)>,
    /// The variable that holds a formula's coefficients.
    pub slopes: String,
    /// The labels of its elements.
    pub coefficients: Vec<String>,
    source: StanSource,
    /// Where that was found.
    pub(super) source_file: Option<PathBuf>,
}

pub(super) fn variable_of(column: &str) -> &str {
    column.split(['.', ':']).next().unwrap_or(column)
}

impl StanModel {
    /// For a sampler that ran in this folder.
    pub fn in_folder(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), ..Self::default() }
    }

    /// Reads the source and the data of this chain's model, where they can be found.
    pub(super) fn complete(&mut self, file: &StanFile) {
        let common = &file.settings.common;
        let named = format!("{}.stan", common.model.strip_suffix("_model").unwrap_or(&common.model));
        let guesses = [self.folder.join(&named), file.path().with_file_name(&named)];
        // A source that has changed since, or is another model's, would give wrong lines.
        let fits = |source: &StanSource| file.variables.iter().all(|it| source.block_of(variable_of(it)).is_some());
        let mut sources = self.source_files.iter().chain(&guesses).map(|path| (path, StanSource::read(path)));
        if let Some((path, source)) = sources.find(|(_, source)| fits(source)) {
            (self.source_file, self.source) = (Some(path.clone()), source);
        }
        if self.is_generated {
            self.source.forget_lines();
        }
        if let Some(name) = common.data_file.as_ref().filter(|_| self.predictors.is_empty()) {
            let found =
                [self.folder.join(name), file.path().with_file_name("").join(name)].into_iter().find(|it| it.is_file());
            self.predictors = found.map(|path| data::predictors(&path)).unwrap_or_default();
        }
    }

    pub(super) fn source(&self) -> &StanSource {
        &self.source
    }

    /// How many of these columns are parameters, if the source is known.
    pub(super) fn parameter_columns(&self, columns: &[String]) -> Option<usize> {
        self.source.block_of(variable_of(columns.first()?))?;
        Some(columns.iter().take_while(|it| self.source.block_of(variable_of(it)) == Some(Block::Parameters)).count())
    }

    /// A column `b.1.2` is labelled as Stan's users write it: `b[1,2]`. Its variable has `len` columns.
    pub(super) fn element(&self, column: &str, len: usize) -> Element {
        // brms keeps the intercept apart, unless the formula says otherwise.
        let coefficient = |index: &str| {
            let skipped = self.coefficients.len().checked_sub(len).filter(|&skipped| skipped <= 1)?;
            self.coefficients.get((skipped + index.parse::<usize>().ok()?).checked_sub(1)?).cloned()
        };
        let label = match column.split_once('.') {
            Some((name, index)) => coefficient(index)
                .filter(|_| name == self.slopes)
                .unwrap_or_else(|| format!("{name}[{}]", index.replace('.', ","))),
            None => column.to_owned(),
        };
        Element { variable: variable_of(column).to_owned(), label }
    }

    pub(super) fn description(&self) -> Model {
        let mut model = Model::written_in("stan");
        self.source.parameters().for_each(|variable| model.add_variable(variable));
        for (name, values) in &self.predictors {
            model.add_predictor(Some(name.clone()), values.clone());
        }
        model
    }

    /// What the draws of so many chains like this one take as doubles.
    pub(super) fn stored(&self, file: &StanFile, chains: u64) -> Vec<StoredVariable> {
        let mut stored = Vec::new();
        for columns in file.variables.chunk_by(|a, b| variable_of(a) == variable_of(b)) {
            let name = variable_of(&columns[0]);
            let kind = match self.source.block_of(name) {
                Some(Block::GeneratedQuantities) if name.starts_with("log_lik") => StoredKind::LogLikelihood,
                Some(Block::GeneratedQuantities | Block::TransformedParameters) => StoredKind::Deterministic,
                _ => StoredKind::Parameter,
            };
            for (kind, rows) in [(kind, file.settings.draw_rows()), (StoredKind::WarmUp, file.settings.warm_up_rows())]
            {
                let (bytes, place) = (
                    (8 * columns.len() as u64).saturating_mul(rows).saturating_mul(chains),
                    self.source.place_of(name),
                );
                stored.extend((rows > 0).then(|| StoredVariable { name: name.to_owned(), kind, bytes, place }));
            }
        }
        stored
    }
}
