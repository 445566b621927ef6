//! `ppamltracer host`: the command's side of `--auto`, for the R package's `auto({ … })`.

use std::collections::BTreeMap;
use std::path::{self, Path};
use std::{fs, io};

use ppamltracer_analysis as analysis;
use ppamltracer_core::store::new_run_id;
use ppamltracer_core::{Options, variable};

use crate::arguments::More;
use crate::auto::Auto;
use crate::error::Result;
use crate::run::claim_base;
use crate::sys::signals;

/// Writes the variables that the block's environment needs to a file, as JSON, and records until it is told to stop.
pub fn host(base: &Path, variables_file: &Path, more: Option<More>) -> Result<()> {
    let (claim, _) = claim_base(base, false)?;
    let (base, run_id) = (path::absolute(claim.base())?, new_run_id());
    let mut auto = Auto::new(more, None)?;
    auto.follow(Options::new().base(&base).run_id(&run_id), false);
    let mut variables =
        BTreeMap::from_iter(auto.variables().iter().map(|(name, value)| (*name, value.to_string_lossy())));
    variables.extend([(variable::BASE, base.to_string_lossy()), (variable::RUN_ID, run_id.as_str().into())]);
    let draft = variables_file.with_extension("part");
    fs::write(&draft, serde_json::to_string(&variables)?)?;
    fs::rename(draft, variables_file)?;
    // Ctrl-C is meant for the block, whose figures so far are still wanted.
    signals::deferring(|_| io::stdin().read_line(&mut String::new()))?;
    auto.stop_following();
    auto.measure_stan_models(|| false)?;
    if analysis::has_run(&base, &run_id) {
        auto.add_results(&base)?;
    }
    Ok(())
}
