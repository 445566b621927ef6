//! What is kept of a fit at its end, since its program may remove its files before the model is measured.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::{self, Path, PathBuf};
use std::{fs, io};

use ppamltracer_fits::{Replay, stan_tokens};
use ppamltracer_format::note::Note;
use ppamltracer_format::path_of;
use tempfile::TempDir;

const MAX_MODELS: usize = 5;
/// The copy of the model's source in a job's folder.
pub const SOURCE: &str = "model.stan";

/// What is known besides the chains' files. All of it is optional.
#[derive(Clone, Default)]
pub struct Request {
    pub library: String,
    pub program: Option<PathBuf>,
    pub cmdstan: Option<PathBuf>,
    /// A folder in which the front end has left files for us: `data`, and for rstan also `model.stan`, `model.hpp`, `draws`
    /// and `compiler`.
    pub files: Option<PathBuf>,
    /// Names in generated code, each with the term of the formula that it stands for.
    pub terms: Vec<(String, String)>,
}

impl Request {
    /// From the message `fit`. `None` unless that asks for the fit to be measured.
    pub fn of(message: &Note) -> Option<Self> {
        let path = |field| message.bytes(field).map(|bytes| path_of(&bytes).to_owned());
        let terms = message.string("terms").unwrap_or_default();
        let terms = terms.lines().filter_map(|line| line.split_once('='));
        message.has("measure").then(|| Self {
            library: message.string("library").unwrap_or_default(),
            program: path("program"),
            cmdstan: path("cmdstan"),
            files: path("files"),
            terms: terms.map(|(name, term)| (name.to_owned(), term.to_owned())).collect(),
        })
    }
}

/// A model's text, as the user knows it.
pub struct Source {
    pub text: String,
    /// The user's file, or a name for generated code.
    pub name: String,
    pub is_generated: bool,
    /// rstan drops blank lines before it compiles. This has the user's number for each line that is left.
    own_lines: HashMap<u32, u32>,
}

impl Source {
    fn read(request: &Request, replay: &Replay) -> io::Result<Self> {
        let missing = || io::Error::other("its source was not found beside its program");
        let file = path::absolute(replay.source.as_ref().ok_or_else(missing)?)?;
        let read = |file: &Path| fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let written = read(&file)?;
        let generated =
            |text, own_lines| Self { text, name: format!("{}.stan", request.library), is_generated: true, own_lines };
        let own_lines = match request.files.as_ref().and_then(|files| read(&files.join(SOURCE)).ok()) {
            None => HashMap::new(),
            Some(compiled) => match lines_in(&written, &compiled) {
                Some(own_lines) => own_lines,
                // rstan expands a model's `#include`s itself, and the lines are then no longer the user's.
                None => return Ok(generated(compiled, HashMap::new())),
            },
        };
        if replay.is_generated {
            return Ok(generated(written, own_lines));
        }
        Ok(Self { text: written, name: file.display().to_string(), is_generated: false, own_lines })
    }
}

pub struct Job {
    folder: TempDir,
    pub request: Request,
    pub replay: Replay,
    pub source: Source,
    fit_ns: u64,
}

impl Job {
    /// Puts the source, the data and the draws in its folder, unless the front end has left them there.
    fn write_files(&self) -> io::Result<()> {
        fs::write(self.folder().join(SOURCE), &self.source.text)?;
        match &self.replay.data {
            _ if self.data().exists() => {}
            Some(data) => _ = fs::copy(data, self.data())?,
            None => fs::write(self.data(), "")?,
        }
        if !self.draws().exists() {
            let row = |draw: &Vec<f64>| String::from_iter(draw.iter().map(|number| format!("{number:e} "))) + "\n";
            fs::write(self.draws(), String::from_iter(self.replay.draws.iter().map(row)))?;
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("data")
    }

    pub fn draws(&self) -> PathBuf {
        self.folder().join("draws")
    }

    pub fn shown_name(&self) -> String {
        Path::new(&self.source.name).file_name().unwrap_or_default().display().to_string()
    }

    /// The user's place for one that stanc has named.
    pub fn own_place(&self, (file, line): (String, u32)) -> (String, u32) {
        // rstan gives stanc the source as a string, with the model's name for a file's.
        if file == SOURCE || file == "marked" {
            return (self.source.name.clone(), self.source.own_lines.get(&line).copied().unwrap_or(line));
        }
        (PathBuf::from_iter(self.folder().join(file).components()).display().to_string(), line)
    }
}

/// For each line of the compiled text, its number in the written one. `None` unless they are the same program.
fn lines_in(written: &str, compiled: &str) -> Option<HashMap<u32, u32>> {
    let (written, compiled) = (stan_tokens(written), stan_tokens(compiled));
    let is_same = written.iter().map(|token| token.text).eq(compiled.iter().map(|token| token.text));
    is_same.then(|| compiled.iter().zip(&written).map(|(from, to)| (from.line, to.line)).collect())
}

/// A temporary folder that has taken the place of this one.
fn adopted(files: &Path, parent: &Path) -> io::Result<TempDir> {
    let folder = tempfile::tempdir_in(parent)?;
    for file in fs::read_dir(files)?.flatten() {
        fs::rename(file.path(), folder.path().join(file.file_name()))?;
    }
    fs::remove_dir(files)?;
    Ok(folder)
}

/// The longest fit of each of the models that have taken longest.
pub struct Jobs {
    folder: PathBuf,
    jobs: Vec<Job>,
}

impl Jobs {
    pub fn in_folder(folder: PathBuf) -> Self {
        Self { folder, jobs: Vec::new() }
    }

    pub fn add(&mut self, request: Request, replay: Replay, fit_ns: u64) -> io::Result<()> {
        let source = Source::read(&request, &replay)?;
        let folder = match &request.files {
            Some(files) => adopted(files, &self.folder)?,
            None => tempfile::tempdir_in(&self.folder)?,
        };
        if self.jobs.iter().any(|job| job.source.text == source.text && job.fit_ns >= fit_ns) {
            return Ok(());
        }
        let new = Job { folder, request, replay, source, fit_ns };
        new.write_files()?;
        self.jobs.retain(|job| job.source.text != new.source.text);
        self.jobs.push(new);
        self.jobs.sort_by_key(|job| Reverse(job.fit_ns));
        self.jobs.truncate(MAX_MODELS);
        Ok(())
    }

    /// In the order of their fits.
    pub fn into_longest(mut self) -> Vec<Job> {
        self.jobs.sort_by_key(|job| job.replay.began_ns);
        // Each generated source needs a name of its own.
        for (job, number) in self.jobs.iter_mut().filter(|job| job.source.is_generated).zip(1..).skip(1) {
            job.source.name = format!("{}-{number}.stan", job.request.library);
        }
        self.jobs
    }
}
