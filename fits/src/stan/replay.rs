//! What it takes to compute a fit's gradients again, apart from its run.

use std::path::PathBuf;

use ppamltracer_core::Result;

use super::file::StanFile;
use super::model::StanModel;

/// So many draws are taken, over all chains.
const DRAWS: usize = 20;

/// A fit's model, its data and some of its draws.
pub struct Replay {
    /// The model's source, if it was found.
    pub source: Option<PathBuf>,
    /// A front end has written that.
    pub is_generated: bool,
    /// What Stan's compiler was given.
    pub stanc_flags: String,
    /// The file of its data.
    pub data: Option<PathBuf>,
    /// The transformed data may depend on it.
    pub seed: u32,
    /// Each has the values of the parameters.
    pub draws: Vec<Vec<f64>>,
    /// In nanoseconds since 1970.
    pub began_ns: u64,
    /// Over all chains.
    pub saved_draws: u64,
    /// How many have loaded the data.
    pub processes: u64,
}

impl Replay {
    /// `None` if no chain has a draw.
    pub(super) fn of(files: &mut [&mut StanFile], model: &StanModel, began_ns: u64) -> Result<Option<Self>> {
        let (mut draws, chains) = (Vec::new(), files.len());
        for file in files.iter_mut() {
            let step = (file.kept_rows.len() * chains).div_ceil(DRAWS).max(1);
            let mut cursors = Vec::from_iter(file.kept_rows.iter().copied().step_by(step));
            let parameters = model.parameter_columns(&file.variables).unwrap_or(0);
            let mut columns = vec![Vec::new(); parameters];
            file.read_columns(&mut cursors, &mut columns)?;
            draws.extend((0..cursors.len()).map(|row| Vec::from_iter(columns.iter().map(|column| column[row]))));
        }
        let Some(first) = files.first().filter(|_| !draws.is_empty()) else { return Ok(None) };
        let settings = &first.settings;
        Ok(Some(Self {
            source: model.source_file.clone(),
            is_generated: model.is_generated,
            stanc_flags: settings.stanc_flags.clone(),
            data: settings.common.data_file.as_ref().map(|name| model.folder.join(name)),
            seed: settings.seed.as_ref().and_then(|seed| seed.parse().ok()).unwrap_or(0),
            draws,
            began_ns,
            saved_draws: (settings.warm_up_rows() + settings.draw_rows()).saturating_mul(chains as u64),
            processes: (chains as u64).div_ceil(settings.common.chains.max(1)),
        }))
    }
}
