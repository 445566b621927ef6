//! The fits that are being followed: those that a front end has named, and those gathered from CmdStan's programs.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::{Error, ErrorKind, Handle, Result};
use ppamltracer_fits::{Description, FILE_CLOCK_LAG_NS, Outcome, Replay, StanFile, StanFit, StanModel, modified_ns};
use ppamltracer_format::note::Note;
use ppamltracer_format::path_of;

use super::programs::Sampler;
use super::tracer::{LazyTracer, now_ns};
use crate::stan_lines::{Jobs, Request};

/// So many gathered fits that have ended stay open, in case more chains of theirs follow.
const MAX_RESTING: usize = 4;
/// A gathered fit is diagnosed only after so long without a chain, since a loop would otherwise wait for that after each.
const REST_NS: u64 = 1_000_000_000;

/// A file's length and time, which change when it is written anew.
type Stamp = (u64, u64);

fn stamp_of(path: &Path) -> Option<Stamp> {
    fs::metadata(path).ok().filter(|it| it.is_file()).map(|it| (it.len(), modified_ns(&it)))
}

struct Named {
    fit: StanFit,
    /// The process that will load its draws, and how many times their size that takes. `None` once that has been noted.
    loading: Option<(u32, f64)>,
    /// If its lines are to be measured.
    request: Option<Request>,
}

struct Gathered {
    fit: StanFit,
    /// Of its data's file, which a loop may write anew for each fit.
    data: Option<Stamp>,
    /// When its last chain's process was gone.
    idle_since_ns: Option<u64>,
    has_ended: bool,
    request: Request,
}

/// A file that a program is about to write.
struct Awaited {
    path: PathBuf,
    pid: u32,
    program: PathBuf,
    folder: PathBuf,
    /// That of what an earlier run has left there.
    stale: Option<Stamp>,
    since_ns: u64,
}

pub struct Fits {
    named: HashMap<String, Named>,
    gathered: Vec<Gathered>,
    awaited: Vec<Awaited>,
    began_ns: u64,
    alerts: Option<PathBuf>,
    /// Under `--auto=lines`.
    pub jobs: Option<Jobs>,
}

impl Fits {
    pub fn new(alerts: Option<PathBuf>, jobs: Option<Jobs>) -> Self {
        Self { named: HashMap::new(), gathered: Vec::new(), awaited: Vec::new(), began_ns: now_ns(), alerts, jobs }
    }

    pub fn is_busy(&self) -> bool {
        !self.named.is_empty() || !self.awaited.is_empty() || self.gathered.iter().any(|it| !it.has_ended)
    }

    /// For the message `fit`.
    pub fn begin(&mut self, message: &Note, began_ns: u64, tracer: Handle) -> Result<()> {
        let path = |field| message.bytes(field).map(|bytes| path_of(&bytes).to_owned());
        let lines = |field| Vec::from_iter(message.string(field).unwrap_or_default().lines().map(str::to_owned));
        let mut model = StanModel::in_folder(&path("folder").unwrap_or_default());
        model.source_files.extend(path("source"));
        model.is_generated = message.has("generated");
        model.slopes = message.string("slopes").unwrap_or_default();
        model.coefficients = lines("coefficients");
        for line in lines("predictors") {
            if let Some((name, values)) = line.rsplit_once('=') {
                model.predictors.push((name.to_owned(), values.split(',').filter_map(|it| it.parse().ok()).collect()));
            }
        }
        let place = message.string("file").zip(message.get("line"));
        let description = Description { name: None, library: message.string("library"), place };
        let mut fit = StanFit::begin(tracer, description, model, began_ns, true)?;
        for output in message.bytes("outputs").unwrap_or_default().split(|&byte| byte == b'\n') {
            fit.expect(&resolved(path_of(output)))?;
        }
        let loading = Some((message.get("pid").unwrap_or(0), message.get("copies").unwrap_or(0.0)));
        self.named
            .insert(message.string("key").unwrap_or_default(), Named { fit, loading, request: Request::of(message) });
        Ok(())
    }

    /// For the message `fit_end`.
    pub fn end(&mut self, message: &Note) -> Result<()> {
        let Some(mut named) = message.string("key").and_then(|key| self.named.remove(&key)) else { return Ok(()) };
        let read = named.catch_up(self.alerts.as_deref());
        named.fit.end(if message.has("failed") { Outcome::Failed } else { Outcome::Returned }, None).and(read)?;
        named.request.map_or(Ok(()), |request| keep_for_lines(&mut named.fit, request, None, &mut self.jobs))
    }

    /// For a program that has started. It `is_early` if it has not touched its files yet.
    pub fn expect(&mut self, pid: u32, sampler: &Sampler, is_early: bool) -> Result<()> {
        for path in sampler.outputs.iter().map(|path| resolved(path)) {
            if let Some(named) = self.named.values_mut().find(|named| named.fit.has(&path)) {
                named.fit.runs_in(&path, pid)?;
                continue;
            }
            for mut earlier in self.gathered.extract_if(.., |it| it.fit.has(&path)) {
                earlier.end(&mut self.jobs)?;
            }
            let stale = stamp_of(&path).filter(|&(_, time_ns)| is_early || time_ns + FILE_CLOCK_LAG_NS < self.began_ns);
            let (program, folder) = (sampler.program.clone(), sampler.folder.clone());
            self.awaited.push(Awaited { path, pid, program, folder, stale, since_ns: now_ns() });
        }
        Ok(())
    }

    pub fn catch_up(&mut self, is_running: &dyn Fn(u32) -> bool, tracer: &mut LazyTracer) -> Result<()> {
        let mut outcome = Ok(());
        for named in self.named.values_mut() {
            outcome = outcome.and(named.catch_up(self.alerts.as_deref()));
        }
        for awaited in std::mem::take(&mut self.awaited) {
            let has_begun = stamp_of(&awaited.path).is_some_and(|stamp| Some(stamp) != awaited.stale);
            match if has_begun { StanFile::open(&awaited.path) } else { Ok(None) } {
                Ok(Some(file)) => outcome = outcome.and(self.gather(file, &awaited, tracer)),
                Ok(None) if is_running(awaited.pid) => self.awaited.push(awaited),
                Ok(None) => {}
                Err(error) => outcome = Err(error),
            }
        }
        for gathered in self.gathered.iter_mut().filter(|it| !it.has_ended) {
            outcome = outcome.and(gathered.fit.catch_up(now_ns()));
            let is_idle = !gathered.fit.pids().any(is_running);
            if is_idle && *gathered.idle_since_ns.get_or_insert_with(now_ns) + REST_NS < now_ns() {
                outcome = outcome.and(gathered.end(&mut self.jobs));
            }
        }
        let mut excess = self.gathered.iter().filter(|it| it.has_ended).count().saturating_sub(MAX_RESTING);
        self.gathered.retain(|it| {
            let is_dropped = it.has_ended && excess > 0;
            excess -= usize::from(is_dropped);
            !is_dropped
        });
        outcome
    }

    fn gather(&mut self, file: StanFile, awaited: &Awaited, tracer: &mut LazyTracer) -> Result<()> {
        let data = file.data_file().and_then(|name| stamp_of(&awaited.folder.join(name)));
        let admitting = self.gathered.iter().enumerate().filter(|(_, it)| it.data == data && it.fit.admits(&file));
        let index = match admitting.max_by_key(|(_, it)| it.fit.has_seed_of(&file)) {
            Some((index, _)) => index,
            None => {
                let mut model = StanModel::in_folder(&awaited.folder);
                model.source_files.push(awaited.program.with_extension("stan"));
                let description = Description { name: None, library: Some(file.library().to_owned()), place: None };
                let fit = StanFit::begin(tracer.get()?, description, model, awaited.since_ns, true)?;
                let request = Request { program: Some(awaited.program.clone()), ..Request::default() };
                self.gathered.push(Gathered { fit, data, idle_since_ns: None, has_ended: false, request });
                self.gathered.len() - 1
            }
        };
        let gathered = &mut self.gathered[index];
        (gathered.idle_since_ns, gathered.has_ended) = (None, false);
        gathered.fit.add(file)?;
        gathered.fit.runs_in(&awaited.path, awaited.pid)
    }

    /// For when the run is over.
    pub fn end_all(&mut self) -> Result<()> {
        let named = self.named.drain().map(|(_, mut named)| named.fit.end(Outcome::Returned, None));
        let outcomes = Vec::from_iter(named.chain(self.gathered.drain(..).map(|mut it| it.end(&mut self.jobs))));
        outcomes.into_iter().collect()
    }
}

impl Named {
    fn catch_up(&mut self, alerts: Option<&Path>) -> Result<()> {
        self.fit.catch_up(now_ns())?;
        if let Some((pid, copies)) = self.loading
            && let Some(forecast) = self.fit.foresee(pid, copies)?
        {
            self.loading = None;
            if let Some(folder) = alerts.filter(|_| forecast.exceeded_limit().is_some()) {
                let (draft, json) = (folder.join("stan.part"), serde_json::to_string(&forecast).unwrap_or_default());
                let _ = fs::write(&draft, json)
                    .and_then(|()| fs::rename(draft, folder.join(format!("{}.forecast", now_ns()))));
            }
        }
        Ok(())
    }
}

impl Gathered {
    fn end(&mut self, jobs: &mut Option<Jobs>) -> Result<()> {
        if std::mem::replace(&mut self.has_ended, true) {
            return Ok(());
        }
        self.fit.foresee(0, 0.0)?;
        self.fit.end(Outcome::Returned, self.idle_since_ns)?;
        keep_for_lines(&mut self.fit, self.request.clone(), self.data, jobs)
    }
}

/// `data` is how the data's file was as the fit began, if a loop may have written another fit's there since.
fn keep_for_lines(fit: &mut StanFit, request: Request, data: Option<Stamp>, jobs: &mut Option<Jobs>) -> Result<()> {
    let Some(jobs) = jobs else { return Ok(()) };
    let is_intact = |replay: &Replay| data.is_none() || replay.data.as_deref().and_then(stamp_of) == data;
    let Some(replay) = fit.replay()?.filter(is_intact) else { return Ok(()) };
    let fit_ns = now_ns().saturating_sub(replay.began_ns);
    let failed = |error| Error::new(ErrorKind::Argument, format!("a Stan model's lines were not measured: {error}"));
    jobs.add(request, replay, fit_ns).map_err(failed)
}

/// A front end and its program may spell one file differently. The file itself may not exist yet.
fn resolved(path: &Path) -> PathBuf {
    let folder = path.parent().and_then(|folder| folder.canonicalize().ok());
    folder.zip(path.file_name()).map_or_else(|| path.to_owned(), |(folder, name)| folder.join(name))
}
