//! A run's hold on its base, which keeps other runs out even while none of its programs has the trace open.
//!
//! The holders share a lock on `BASE.ppamltracer-run`, which says whose run it is. The last of them removes it.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{process, thread};

use ppamltracer_core::store::{HeldFile, Job, LockMode, Paths, host_name};
use ppamltracer_format::journal::WriterEntry;

use crate::error::{Error, Result};
use crate::recover::journal;
use crate::scratch::Scratch;

/// Others hold the lock alone only for a moment, unless they have been stopped.
const PATIENCE: Duration = Duration::from_secs(10);

/// It lasts until this is dropped.
#[derive(Debug)]
pub struct Claim {
    base: PathBuf,
    /// It is absolute, since the program of a `with` block may change its folder.
    lock_path: PathBuf,
    /// `None` where the folder cannot be written or has no locks. The tracer then says what is wrong, if anything is.
    file: Option<HeldFile>,
}

/// Who is asking for a base.
struct Claimant<'a> {
    job: &'a Job,
    /// All who may share the base have the same. `None` if this process is alone in its run.
    shared_name: Option<String>,
}

impl<'a> Claimant<'a> {
    fn new(job: &'a Job) -> Self {
        // A shell that a launcher has started alone may start any number of runs.
        let is_one_of_many = job.rank.is_some() && job.size != Some(1);
        let launch = is_one_of_many.then(|| format!("launch {:?} of {:?}", job.launch, job.size));
        Self { job, shared_name: job.run_id.as_ref().map(|id| format!("run {id}")).or(launch) }
    }

    fn name(&self) -> String {
        self.shared_name.clone().unwrap_or_else(|| format!("process {} on {}", process::id(), host_name()))
    }

    fn is_with(&self, writer: &WriterEntry) -> bool {
        match &self.job.run_id {
            Some(id) => writer.run.as_ref() == Some(id),
            None => self.shared_name.is_some() && writer.rank.is_some() && writer.launch == self.job.launch,
        }
    }

    /// Whether a program that is not of our run has the trace open. The workers of an earlier block in this process do not count.
    fn is_in_use_by_others(&self, paths: &Paths) -> bool {
        let Some(journal) = journal(paths.base()) else { return false };
        let is_this_process = |writer: &WriterEntry| writer.pid == process::id() && writer.host == host_name();
        let has_been_ours = journal.writers.values().any(is_this_process);
        journal.writers.iter().any(|(&id, writer)| {
            let is_ours = self.is_with(writer) || is_this_process(writer) || (has_been_ours && writer.inherited);
            !is_ours && journal.is_alive(paths, id)
        })
    }

    /// `None` if another run has it.
    fn claim(&self, base: &Path) -> Option<Claim> {
        let paths = Paths::new(base);
        let lock_path = std::path::absolute(paths.claim()).unwrap_or_else(|_| paths.claim());
        let file = match hold(&lock_path, &self.name()) {
            Ok(None) => return None,
            Ok(file) => file,
            Err(_) => None,
        };
        let claim = Claim { base: base.to_owned(), lock_path, file };
        (!self.is_in_use_by_others(&paths)).then_some(claim)
    }

    /// Whether others of our run have gone to this base.
    fn has_company_at(&self, base: &Path) -> bool {
        let is_held = fs::read_to_string(Paths::new(base).claim()).is_ok_and(|name| name == self.name());
        let has_written = || journal(base).is_some_and(|it| it.writers.values().any(|writer| self.is_with(writer)));
        // Where the launcher gives no id, a finished trace of any earlier launch would look like ours.
        let has_id = self.job.run_id.is_some() || self.job.launch.is_some();
        self.shared_name.is_some() && (is_held || (has_id && has_written()))
    }
}

impl Claim {
    /// Fails if another run has this base.
    pub fn exactly(base: &Path, job: &Job) -> Result<Self> {
        Scratch::clear_beside(base);
        let cause = "another run is writing to this trace; wait for it to end, or choose another base";
        Claimant::new(job).claim(base).ok_or_else(|| Error::about(base, cause))
    }

    /// This base, or if another run has it, the first of `BASE-2`, `BASE-3` and so on that holds no trace.
    pub fn near(base: &Path, job: &Job) -> Self {
        Scratch::clear_beside(base);
        let claimant = Claimant::new(job);
        let numbered = |number: u32| Paths::new(base).with(&format!("-{number}"));
        let has_trace = |base: &Path| Paths::new(base).definitions().exists() || Paths::new(base).master().exists();
        let is_taken = |base: &PathBuf| has_trace(base) || Paths::new(base).claim().exists();
        let company = (2..).map(numbered).take_while(is_taken).filter(|base| claimant.has_company_at(base));
        let free = (2..).map(numbered).filter(|base| !has_trace(base) || claimant.has_company_at(base));
        let mut choices = company.chain([base.to_owned()]).chain(free);
        choices.find_map(|base| claimant.claim(&base)).expect("some number is free")
    }

    /// The base that it holds.
    pub fn base(&self) -> &Path {
        &self.base
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if self.file.take().is_some()
            && let Ok(Some(_alone)) = lock(&self.lock_path, LockMode::Exclusive)
        {
            let _ = fs::remove_file(&self.lock_path);
        }
    }
}

/// `None` if that cannot be had now.
fn lock(path: &Path, mode: LockMode) -> io::Result<Option<HeldFile>> {
    let file = HeldFile::open(OpenOptions::new().read(true).write(true).create(true).truncate(false), path)?;
    match file.try_lock(mode) {
        Ok(is_locked) => Ok((is_locked && file.is_at(path)).then_some(file)),
        Err(error) => fs::remove_file(path).and(Err(error)),
    }
}

/// `None` if it is held under another name.
fn hold(path: &Path, name: &str) -> io::Result<Option<HeldFile>> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(alone) = lock(path, LockMode::Exclusive)? {
            alone.set_len(0)?;
            (&*alone).write_all(name.as_bytes()).inspect_err(|_| _ = fs::remove_file(path))?;
        }
        // Another may have written its name between our two locks. Then it has the base.
        if let Some(shared) = lock(path, LockMode::Shared)? {
            let mut holder = Vec::new();
            (&*shared).read_to_end(&mut holder)?;
            if !holder.is_empty() {
                return Ok((holder == name.as_bytes()).then_some(shared));
            }
        }
        thread::sleep(Duration::from_millis(fastrand::u64(1..10)));
    }
    Ok(None)
}
