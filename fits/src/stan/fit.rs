//! The chains of one run of Stan's sampler, as a fit.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_core::{Handle, Interval, Result};
use ppamltracer_format::memory::{Forecast, ForecastStage};

use super::file::{StanFile, modified_ns};
use super::model::StanModel;
use super::progress::Progress;
use super::replay::Replay;
use super::{columns, profile};
use crate::chain::Chain;
use crate::fit::{Description, Fit, Outcome};
use crate::memory::note_forecast;
use crate::tally::Plan;

/// A file's time comes from a clock that may be so far behind.
pub const FILE_CLOCK_LAG_NS: u64 = 20_000_000;
/// Separate runs of one program count as the chains of one fit, up to so many.
const MAX_GATHERED_CHAINS: usize = 64;

struct StanChain {
    name: String,
    path: PathBuf,
    chain: Chain,
    pid: Option<u32>,
    /// Once its file has its line of names.
    read: Option<(StanFile, Progress)>,
    /// It has finished, or can be read no further.
    is_over: bool,
    has_totals: bool,
}

/// A fit whose chains are known by their files.
pub struct StanFit {
    tracer: Handle,
    fit: Fit,
    description: Description,
    model: StanModel,
    chains: Vec<StanChain>,
    began_ns: u64,
    /// Its files are being followed as they are written.
    is_live: bool,
}

impl StanFit {
    /// `began_ns` counts from 1970.
    pub fn begin(
        tracer: Handle,
        description: Description,
        model: StanModel,
        began_ns: u64,
        is_live: bool,
    ) -> Result<Self> {
        let fit = Fit::begin_at(tracer, description.clone(), began_ns, is_live)?;
        Ok(Self { tracer, fit, description, model, chains: Vec::new(), began_ns, is_live })
    }

    /// Adds a chain whose file is yet to be written.
    pub fn expect(&mut self, path: &Path) -> Result<()> {
        self.add_chain(path, None)
    }

    /// Adds a chain whose file has begun.
    pub fn add(&mut self, file: StanFile) -> Result<()> {
        self.add_chain(file.path(), file.settings.id)?;
        self.attach(self.chains.len() - 1, file)
    }

    fn add_chain(&mut self, path: &Path, id: Option<u64>) -> Result<()> {
        let mut names = id.into_iter().chain(1..).map(|number| format!("chain {number}"));
        let name = names.find(|name| self.chains.iter().all(|chain| chain.name != *name)).unwrap_or_default();
        let chain = self.fit.add_chain(&name, Plan::default())?;
        let path = path.to_owned();
        self.chains.push(StanChain { name, path, chain, pid: None, read: None, is_over: false, has_totals: false });
        Ok(())
    }

    fn attach(&mut self, index: usize, file: StanFile) -> Result<()> {
        if self.files().any(|other| other.variables != file.variables) {
            return Err(file.failed("its columns are not the other chains'"));
        }
        if self.files().count() == 0 {
            self.model.complete(&file);
        }
        let chain = &mut self.chains[index];
        let progress = Progress::new(chain.chain.clone(), &file.settings, self.is_live.then(|| file.modified_ns()))?;
        chain.read = Some((file, progress));
        Ok(())
    }

    fn files(&self) -> impl Iterator<Item = &StanFile> {
        self.chains.iter().filter_map(|chain| Some(&chain.read.as_ref()?.0))
    }

    /// Whether this file can be another of its chains.
    ///
    /// Front ends number their chains, so a number that comes again is of another fit. In a shell all may have the same one,
    /// and differ only in their seeds.
    pub fn admits(&self, file: &StanFile) -> bool {
        let new = &file.settings;
        let is_alike = |it: &StanFile| {
            it.settings.common == new.common && it.variables == file.variables && it.path() != file.path()
        };
        let ids = BTreeSet::from_iter(self.files().map(|it| it.settings.id));
        let is_numbered_apart = ids.len() == self.files().count() && !ids.contains(&new.id);
        let is_seeded_apart = self.files().all(|it| it.settings.id == new.id && it.settings.seed != new.seed);
        let is_of_its_process = (self.chains.len() as u64) < new.common.chains && self.has_seed_of(file);
        let has_room = self.chains.len() < MAX_GATHERED_CHAINS;
        self.files().all(is_alike) && (is_of_its_process || (has_room && (is_numbered_apart || is_seeded_apart)))
    }

    /// Where several fits admit a file, one that has its seed is the likeliest.
    pub fn has_seed_of(&self, file: &StanFile) -> bool {
        self.files().any(|it| it.settings.seed == file.settings.seed)
    }

    /// Whether one of its chains writes this file.
    pub fn has(&self, path: &Path) -> bool {
        self.chains.iter().any(|chain| chain.path == path)
    }

    /// Says which process writes this file.
    pub fn runs_in(&mut self, path: &Path, pid: u32) -> Result<()> {
        let Some(chain) = self.chains.iter_mut().find(|chain| chain.path == path) else { return Ok(()) };
        chain.pid = Some(pid);
        chain.chain.runs_in(pid)
    }

    /// The processes of its chains, where they are known.
    pub fn pids(&self) -> impl Iterator<Item = u32> {
        self.chains.iter().filter_map(|chain| chain.pid)
    }

    /// Reports what is new in the files. A chain whose file has a fault is read no further.
    pub fn catch_up(&mut self, now_ns: u64) -> Result<()> {
        let mut outcome = Ok(());
        for index in 0..self.chains.len() {
            if !self.chains[index].is_over
                && let Err(error) = self.catch_up_with(index, now_ns)
            {
                self.chains[index].is_over = true;
                self.chains[index].read = None;
                outcome = outcome.and(Err(error));
            }
        }
        outcome
    }

    fn catch_up_with(&mut self, index: usize, now_ns: u64) -> Result<()> {
        let StanChain { path, read, .. } = &self.chains[index];
        let is_fresh =
            || fs::metadata(path).is_ok_and(|it| it.is_file() && modified_ns(&it) + FILE_CLOCK_LAG_NS >= self.began_ns);
        if read.is_none()
            && is_fresh()
            && let Some(file) = StanFile::open(path)?
        {
            self.attach(index, file)?;
        }
        let StanChain { name, chain, read: Some((file, progress)), is_over, .. } = &mut self.chains[index] else {
            return Ok(());
        };
        progress.catch_up(file, if self.is_live { now_ns } else { file.began_ns() })?;
        let Some((warm_up_ns, sampling_ns)) = file.settings.stage_ns() else {
            return if self.is_live { Ok(()) } else { chain.forget_times() };
        };
        *is_over = true;
        // Copying a file changes its time, so only one that we have watched is known to have ended then.
        let ended_ns = match file.settings.began_ns.filter(|_| !self.is_live) {
            Some(began_ns) => began_ns + warm_up_ns + sampling_ns,
            None if self.is_live => file.modified_ns(),
            None => self.began_ns + warm_up_ns + sampling_ns,
        };
        let warmed_ns = ended_ns.saturating_sub(sampling_ns);
        chain.set_times(warm_up_ns, sampling_ns, file.settings.common.saves_warm_up, ended_ns)?;
        let stages = [("warm-up", warmed_ns.saturating_sub(warm_up_ns), warmed_ns), ("sampling", warmed_ns, ended_ns)];
        for (stage, from_ns, to_ns) in stages {
            self.tracer.phase_at(stage, None)?.record(name.as_str(), Interval::epoch(from_ns, to_ns), &[])?;
        }
        Ok(())
    }

    /// Notes what its draws take once a chain's file has begun. The process `pid` will need `copies` times that to load them.
    pub fn foresee(&self, pid: u32, copies: f64) -> Result<Option<Forecast>> {
        let Some(file) = self.files().next() else { return Ok(None) };
        let variables = self.model.stored(file, self.chains.len() as u64);
        let forecast = Forecast {
            step: ForecastStage::Loading,
            library: self.description.library.clone().unwrap_or_default(),
            place: self.description.place.clone(),
            growth_bytes: (copies * variables.iter().map(|it| it.bytes as f64).sum::<f64>()) as u64,
            variables,
            pid,
            fit_began_ns: Some(self.began_ns),
            limit: None,
        };
        note_forecast(self.tracer, forecast).map(Some)
    }

    /// Diagnoses the draws so far, and writes its record. More chains may still be added afterwards.
    /// `ended_ns` is for one that has ended before now.
    pub fn end(&mut self, outcome: Outcome, ended_ns: Option<u64>) -> Result<()> {
        let diagnosed = self.diagnose();
        self.note_profiles()?;
        self.fit.describe(self.model.description())?;
        if diagnosed.is_err() {
            self.fit.forget_draws()?;
        }
        self.fit.end_at(outcome, ended_ns).and(diagnosed)
    }

    /// For after its end. `None` if it has no draws.
    pub fn replay(&mut self) -> Result<Option<Replay>> {
        let mut files = Vec::from_iter(self.chains.iter_mut().filter_map(|chain| Some(&mut chain.read.as_mut()?.0)));
        let replay = Replay::of(&mut files, &self.model, self.began_ns)?;
        // More rows may yet be read from them.
        files.into_iter().try_for_each(StanFile::check_unchanged)?;
        Ok(replay)
    }

    fn diagnose(&mut self) -> Result<()> {
        let rows = |file: &StanFile| file.kept_rows.len() as u64 * file.stride;
        // All chains are cut to the shortest, so those are left out that would cost more draws than they bring.
        let draws_from = |least: &u64| least * self.files().filter(|file| rows(file) >= *least).count() as u64;
        let least_rows = self.files().map(rows).max_by_key(draws_from).unwrap_or(0);
        let (mut files, mut is_stuck) = (Vec::new(), true);
        for StanChain { chain, read, .. } in &mut self.chains {
            let Some((file, progress)) = read.as_mut().filter(|(file, _)| rows(file) >= least_rows) else {
                continue;
            };
            file.check_unchanged()?;
            chain.mark_divergent(if file.stride == 1 { &progress.divergent } else { &[] })?;
            is_stuck &= !progress.has_moved && !file.settings.common.has_no_parameters;
            files.push(file);
        }
        columns::diagnose(&mut files, &self.model, is_stuck, &self.fit)
    }

    fn note_profiles(&mut self) -> Result<()> {
        let mut writers = BTreeMap::<PathBuf, Vec<(&StanFile, &str)>>::new();
        for StanChain { name, read, has_totals, .. } in self.chains.iter_mut().filter(|it| it.is_over && !it.has_totals)
        {
            *has_totals = true;
            if let Some((file, _)) = read.as_ref() {
                let profile = file.settings.profile_file.as_deref().unwrap_or("profile.csv");
                writers.entry(self.model.folder.join(profile)).or_default().push((file, name));
            }
        }
        for (path, chains) in writers {
            // Separate processes write over each other's file.
            let lane = match chains[..] {
                [(_, name)] => name,
                [(file, _), ..] if file.settings.common.chains > 1 => "all chains",
                _ => "one chain",
            };
            let ended_ns = chains.iter().map(|(file, _)| file.modified_ns()).max().unwrap_or(0);
            self.tracer
                .add_notes(profile::totals(&path, ended_ns, lane, self.model.source()).iter().map(|it| it.note()))?;
        }
        Ok(())
    }
}
