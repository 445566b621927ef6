//! Stan's CSV files, in place of a trace. They are read into a temporary one, as `run --auto` would have recorded them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use ppamltracer_core::{Binding, Clock, Handle, Options, Resolution};
use ppamltracer_fits::{Description, Outcome, StanFile, StanFit, StanModel};

use crate::error::{Error, Result};
use crate::locate::has_traces;
use crate::scratch::Scratch;
use crate::sniff::is_stan_csv;

/// So many files are open at once.
const MAX_FILES: usize = 900;

/// What a trace that was made from such files needs, for as long as it is read.
#[derive(Debug)]
pub struct Imported {
    /// What it is called: the one file, or what the files' names have in common.
    pub name: PathBuf,
    folder: Scratch,
}

impl Imported {
    pub fn base(&self) -> PathBuf {
        self.folder.path().join("trace")
    }
}

/// The files that these paths stand for. A folder that has no trace stands for Stan's files in it. `None` if there are none.
pub fn files_among(given: &[PathBuf]) -> Result<Option<Vec<PathBuf>>> {
    let (mut files, mut other) = (Vec::new(), None);
    for path in given {
        let count = files.len();
        if path.is_dir() && !has_traces(path) {
            let entries = fs::read_dir(path).map_err(|error| Error::about(path, error))?.flatten().map(|it| it.path());
            files.extend(entries.filter(|file| file.extension().is_some_and(|it| it == "csv") && is_stan_csv(file)));
        } else if is_stan_csv(path) {
            files.push(path.clone());
        }
        other = other.or((files.len() == count).then_some(path));
    }
    if let Some(other) = other.filter(|_| !files.is_empty()) {
        return Err(Error::about(other, "this is not one of Stan's CSV files, as the others are"));
    }
    if files.len() > MAX_FILES {
        return Err(Error::about(&given[0], format!("at most {MAX_FILES} of Stan's files can be read together")));
    }
    files.sort();
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(Some(files).filter(|files| !files.is_empty()))
}

pub fn import(files: &[PathBuf]) -> Result<Imported> {
    read(files, true).map(|(_, imported)| imported)
}

/// Each fit's files.
pub fn group(files: &[PathBuf]) -> Result<Vec<Vec<PathBuf>>> {
    read(files, false).map(|(fits, _)| fits)
}

fn read(files: &[PathBuf], with_draws: bool) -> Result<(Vec<Vec<PathBuf>>, Imported)> {
    let folder = Scratch::temporary().map_err(|error| Error::about(&std::env::temp_dir(), error))?;
    let imported = Imported { name: common_name(files), folder };
    let (mut opened, mut left_out) = (Vec::new(), Vec::new());
    for path in files {
        match StanFile::open(path).map_err(Error::from_core)? {
            Some(file) if file.has_momenta() => {
                left_out.push(Error::about(path, "it is a diagnostic_file, and not a chain's draws"))
            }
            Some(file) => opened.push(file),
            None => left_out.push(Error::about(path, "it ends before its columns' names, so it has no draws yet")),
        }
    }
    if opened.is_empty() {
        return Err(left_out.swap_remove(0));
    }
    opened.sort_by_key(StanFile::began_ns);
    // The trace must not last until today.
    let clock = Clock::Manual(Arc::new(AtomicU64::new(opened[0].began_ns())));
    let options = Options::new().base(imported.base()).enabled(true).resolution(Resolution::Microseconds).clock(clock);
    let record = || {
        let tracer = options.binding(Binding::standing_in("")).open()?;
        left_out.iter().for_each(|cause| tracer.remark(&format!("{cause}; it is left out")));
        let fits = record(*tracer, opened, with_draws)?;
        tracer.close().map(|()| fits)
    };
    Ok((record().map_err(Error::from_core)?, imported))
}

/// What the files of one fit share, besides their settings.
#[derive(PartialEq)]
struct Kin {
    /// The data's file if it can be found, since its name alone may mean another in each folder. Otherwise the folder.
    place: Option<PathBuf>,
    /// A seed that several files have is one fit's. Files whose seeds are their own may be one fit too.
    shared_seed: Option<String>,
}

fn folder_of(file: &StanFile) -> PathBuf {
    file.path().with_file_name("").join(".")
}

fn kin_of(file: &StanFile, all: &[StanFile]) -> Kin {
    let data = file.data_file().and_then(|name| folder_of(file).join(name).canonicalize().ok());
    let is_shared = all.iter().filter(|other| other.seed() == file.seed()).count() > 1;
    Kin {
        place: data.or_else(|| folder_of(file).canonicalize().ok()),
        shared_seed: file.seed().filter(|_| is_shared).map(str::to_owned),
    }
}

fn record(tracer: Handle, files: Vec<StanFile>, with_draws: bool) -> ppamltracer_core::Result<Vec<Vec<PathBuf>>> {
    let (mut fits, mut others) = (Vec::<(StanFit, Kin, Vec<PathBuf>)>::new(), Vec::new());
    let kins = Vec::from_iter(files.iter().map(|file| kin_of(file, &files)));
    for (file, kin) in files.into_iter().zip(kins) {
        let path = file.path().to_owned();
        if let Some(method) = file.other_method() {
            tracer.remark(&format!("{} is of Stan's method {method}, which has no chains to judge", path.display()));
            others.push(vec![path]);
            continue;
        }
        let index = fits.iter().rposition(|(fit, theirs, _)| *theirs == kin && fit.admits(&file)).unwrap_or(fits.len());
        if index == fits.len() {
            let description = Description { name: None, library: Some(file.library().to_owned()), place: None };
            let model = StanModel::in_folder(path.parent().unwrap_or(Path::new("")));
            fits.push((StanFit::begin(tracer, description, model, file.began_ns(), false)?, kin, Vec::new()));
        }
        let (fit, _, paths) = &mut fits[index];
        fit.add(file)?;
        paths.push(path);
    }
    for (fit, ..) in fits.iter_mut().filter(|_| with_draws) {
        fit.catch_up(0)?;
        fit.foresee(0, 0.0)?;
        fit.end(Outcome::Returned, None)?;
    }
    Ok(fits.into_iter().map(|(.., files)| files).chain(others).collect())
}

/// `out/model` for `out/model_1.csv` and `out/model_2.csv`.
fn common_name(files: &[PathBuf]) -> PathBuf {
    let stem = |file: &PathBuf| file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let (first, last) = (stem(&files[0]), stem(&files[files.len() - 1]));
    let common = String::from_iter(first.chars().zip(last.chars()).take_while(|(a, b)| a == b).map(|(a, _)| a));
    files[0]
        .with_file_name(Some(common.trim_end_matches(['_', '-', '.'])).filter(|it| !it.is_empty()).unwrap_or(&first))
}
