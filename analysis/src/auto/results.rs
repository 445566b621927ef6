//! The files in which the programs of `run --auto` leave their results. Each appears whole, or not at all.
//!
//! A `.json` file is a [`Measurement`] of a model, which is made after the tracer has closed.
//! A `.remark` file is the text of a warning. A `.program` file is a link to a program that has run.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::OnFile;
use ppamltracer_format::fact::Fact;

use super::measurement::Measurement;
use super::untraceable;
use crate::error::{Error, Result};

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

/// All that the programs have left in this folder.
pub fn facts_in(folder: &Path) -> Result<Vec<Fact>> {
    let mut facts = Vec::from_iter(remarks_in(folder)?.into_iter().map(Fact::Remark));
    for file in files_in(folder, "json")? {
        let text = fs::read(&file).on("read", &file)?;
        let measurement: Measurement = serde_json::from_slice(&text).map_err(|error| Error::about(&file, error))?;
        facts.extend(measurement.into_facts());
    }
    Ok(facts)
}
