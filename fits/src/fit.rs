//! One run of a sampler, from its beginning to its end.

use std::sync::{Arc, Mutex};

use ppamltracer_core::store::Board;
use ppamltracer_core::{Error, ErrorKind, Handle, MAX_NAME_LEN, Result, as_guest, monotonic_ns};
use ppamltracer_format::evidence::{Evidence, LONG_TRAJECTORY};
use ppamltracer_format::fit::{FitEnd, FitId, FitNews};

use crate::chain::Chain;
use crate::draws::Draws;
use crate::load::LoadWatch;
use crate::lock::patiently;
use crate::model::Model;
use crate::review::{Circumstances, Review, Role};
use crate::sys::ProcessMemory;
use crate::tally::Plan;

const MAX_CHAINS: usize = 65_536;
/// Variables that are not free are diagnosed until they have had so many numbers in all.
pub(crate) const MAX_DERIVED_NUMBERS: usize = 50_000_000;
/// Only a process's first fits keep draws for pictures, since each picture takes up to 8 kB of the trace.
const FITS_WITH_PICTURES: u32 = 50;
/// Well within what libotf reads as one comment, even with every byte encoded.
const MAX_EVIDENCE_LEN: usize = 80_000;

/// What a fit is called, and where it comes from.
#[derive(Clone, Debug, Default)]
pub struct Description {
    /// Without one, it is called by its rank among the trace's fits.
    pub name: Option<String>,
    /// What samples it.
    pub library: Option<String>,
    /// The file and the line at which the user called the sampler.
    pub place: Option<(String, u32)>,
}

impl Description {
    /// With this name, at the caller's line.
    #[track_caller]
    pub fn named(name: &str) -> Self {
        let caller = std::panic::Location::caller();
        Self { name: Some(name.to_owned()), library: None, place: Some((caller.file().to_owned(), caller.line())) }
    }
}

/// How a sampler has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Without an error. If a chain is short of its plan, the fit counts as interrupted.
    Returned,
    /// With an error.
    Failed,
}

/// A run of a sampler. Any thread may use it. With a disabled tracer it records and computes nothing.
pub struct Fit {
    tracer: Handle,
    home: Option<(Arc<Board>, FitId)>,
    description: Description,
    /// In nanoseconds since 1970.
    began_ns: u64,
    /// It runs on this machine, and now.
    is_here: bool,
    resident_bytes: Option<u64>,
    parts: Mutex<Parts>,
    load: Arc<Mutex<LoadWatch>>,
    pub(crate) review: Mutex<Review>,
}

#[derive(Default)]
struct Parts {
    chains: Vec<Chain>,
    model: Model,
    derived_numbers: usize,
}

fn check_name(name: &str) -> Result<()> {
    if name.len() > MAX_NAME_LEN {
        return Err(Error::new(ErrorKind::Argument, format!("a name has at most {MAX_NAME_LEN} bytes")));
    }
    Ok(())
}

impl Fit {
    /// Enters a fit in the trace.
    pub fn begin(tracer: Handle, description: Description) -> Result<Self> {
        let board = tracer.board()?;
        let began_ns = board.as_ref().map_or(0, |board| board.on_epoch(monotonic_ns()));
        let memory = as_guest(|| Ok(board.and_then(|_| ProcessMemory::of(std::process::id()))))?;
        Self::enter(tracer, description, began_ns, true, memory.map(|memory| memory.resident))
    }

    /// For a sampler in another process, which began so many nanoseconds after 1970.
    pub(crate) fn begin_at(tracer: Handle, description: Description, began_ns: u64, is_here: bool) -> Result<Self> {
        Self::enter(tracer, description, began_ns, is_here, None)
    }

    fn enter(
        tracer: Handle,
        description: Description,
        began_ns: u64,
        is_here: bool,
        resident_bytes: Option<u64>,
    ) -> Result<Self> {
        let home = tracer.board()?.map(|board| (board.clone(), board.next_fit()));
        let fit = Self {
            tracer,
            home,
            description,
            began_ns,
            is_here,
            resident_bytes,
            parts: Mutex::default(),
            load: Arc::default(),
            review: Mutex::default(),
        };
        fit.introduce(fit.description.clone()).map(|()| fit)
    }

    /// For a front end that chooses its sampler only after it has been called.
    pub fn set_library(&self, library: &str) -> Result<()> {
        self.introduce(Description { library: Some(library.to_owned()), ..self.description.clone() })
    }

    fn introduce(&self, Description { name, library, place }: Description) -> Result<()> {
        name.iter().chain(&library).chain(place.iter().map(|(file, _)| file)).try_for_each(|it| check_name(it))?;
        let Some((_, id)) = &self.home else { return Ok(()) };
        let (at_ns, resident_bytes) = (self.began_ns, self.resident_bytes);
        self.tracer.add_notes([FitNews::Begun { name, library, place, at_ns, resident_bytes }.note(*id)])
    }

    /// The moment at which it began, by which a forecast names it.
    #[doc(hidden)]
    pub fn began_ns(&self) -> Option<u64> {
        self.home.as_ref().map(|_| self.began_ns)
    }

    /// Adds a chain, which waits until it is started.
    pub fn add_chain(&self, name: &str, plan: Plan) -> Result<Chain> {
        self.add_chains([name.to_owned()], plan, false).map(|mut chains| chains.remove(0))
    }

    /// Adds several. The time of chains that `are_in_step`, as vectorised ones are, counts once.
    pub fn add_chains(
        &self,
        names: impl IntoIterator<Item = String>,
        plan: Plan,
        are_in_step: bool,
    ) -> Result<Vec<Chain>> {
        let names = Vec::from_iter(names.into_iter().take(MAX_CHAINS + 1));
        names.iter().try_for_each(|name| check_name(name))?;
        let mut parts = patiently(&self.parts)?;
        if parts.chains.len() + names.len() > MAX_CHAINS {
            return Err(Error::new(ErrorKind::Argument, format!("a fit has at most {MAX_CHAINS} chains")));
        }
        let mut added = vec![Chain::DISABLED; names.len()];
        if let Some((board, id)) = &self.home {
            let introduce = |(rank, name)| FitNews::Chain { name, is_in_step: are_in_step && rank > 0 }.note(*id);
            self.tracer.add_notes(names.into_iter().enumerate().map(introduce))?;
            for (index, chain) in (parts.chains.len() as u32..).zip(&mut added) {
                *chain = Chain::new(board, id.number, index, plan, self.load.clone());
            }
        }
        parts.chains.extend(added.iter().cloned());
        Ok(added)
    }

    /// The chain that was added with this rank, counting from 0.
    pub fn chain(&self, index: usize) -> Result<Chain> {
        let parts = patiently(&self.parts)?;
        let missing = || format!("there is no chain {index} in a fit of {} chains", parts.chains.len());
        parts.chains.get(index).cloned().ok_or_else(|| Error::new(ErrorKind::Argument, missing()))
    }

    /// Whether a variable with so many numbers, over all chains and draws, is to be diagnosed. A free one always is.
    pub fn admits(&self, role: Role, numbers: usize) -> Result<bool> {
        let mut parts = patiently(&self.parts)?;
        if role == Role::Derived {
            if numbers > MAX_DERIVED_NUMBERS - parts.derived_numbers {
                return Ok(false);
            }
            parts.derived_numbers += numbers;
        }
        Ok(self.home.is_some())
    }

    /// Diagnoses these draws now. It keeps the figures, and until its end a thinned copy of at most 19 MB in all.
    pub fn add_draws(&self, draws: &Draws<'_>) -> Result<()> {
        draws.check()?;
        if self.home.is_some() {
            draws.add_to(&self.review)?;
        }
        Ok(())
    }

    /// For when some draws could not be read, so that the others alone do not give the diagnostics.
    pub(crate) fn forget_draws(&self) -> Result<()> {
        patiently(&self.review).map(|mut review| *review = Review::default())
    }

    /// Says what the model is like, so that findings can give its lines and remedies in its words.
    #[doc(hidden)]
    pub fn describe(&self, model: Model) -> Result<()> {
        patiently(&self.parts).map(|mut parts| parts.model = model)
    }

    /// Writes its record, with the diagnostics of the draws so far. A fit may still go on afterwards. It then needs all its
    /// draws again, and another end.
    pub fn end(&self, outcome: Outcome) -> Result<()> {
        self.end_at(outcome, None)
    }

    /// For one that has ended earlier, so many nanoseconds after 1970.
    pub(crate) fn end_at(&self, outcome: Outcome, ended_ns: Option<u64>) -> Result<()> {
        let Some((board, id)) = &self.home else { return Ok(()) };
        let review = std::mem::take(&mut *patiently(&self.review)?);
        let diagnosis = review.diagnosis();
        let (chains, evidence) = {
            let mut parts = patiently(&self.parts)?;
            parts.derived_numbers = 0;
            (parts.chains.clone(), review.evidence(&parts.model, &circumstances(&parts.chains)?))
        };
        let load = patiently(&self.load)?.load().filter(|_| self.is_here);
        let evidence = Evidence { caller: self.description.library.clone(), load, ..evidence };
        let mut news = Vec::new();
        for chain in &chains {
            news.extend(chain.news()?);
        }
        // Another machine's clock may be ahead of ours.
        let reports = news
            .iter()
            .filter_map(|it| if let FitNews::Progress { state, .. } = it { state.reported_ns } else { None });
        let at_ns = reports.fold(ended_ns.unwrap_or_else(|| board.on_epoch(monotonic_ns())), u64::max);
        news.push(FitNews::Ended(FitEnd {
            at_ns,
            has_failed: outcome == Outcome::Failed,
            diagnosis,
            evidence: as_json(evidence, id.number < FITS_WITH_PICTURES),
        }));
        self.tracer.add_notes(news.iter().map(|news| news.note(*id)))?;
        chains.iter().try_for_each(Chain::leave_board)
    }
}

fn circumstances(chains: &[Chain]) -> Result<Circumstances> {
    let histories = chains.iter().map(Chain::history).collect::<Result<Vec<_>>>()?;
    Ok(Circumstances {
        has_long_trajectories: histories.iter().any(|it| it.trajectory_steps >= Some(LONG_TRAJECTORY)),
        has_paused: histories.iter().any(|it| it.has_paused),
        divergent_draws: histories.into_iter().map(|it| it.divergent_draws).collect(),
    })
}

fn as_json(mut evidence: Evidence, has_pictures: bool) -> Option<String> {
    if !has_pictures {
        evidence.traces = None;
        evidence.squeezes.iter_mut().for_each(|squeeze| squeeze.picture = None);
        evidence.ridge.iter_mut().for_each(|ridge| ridge.picture = None);
    }
    serde_json::to_string(&evidence).ok().filter(|json| json.len() <= MAX_EVIDENCE_LEN)
}

/// A fit that is dropped without its end must not take its chains' progress off the board.
impl Drop for Fit {
    fn drop(&mut self) {
        if let Ok(parts) = self.parts.get_mut() {
            parts.chains.iter().for_each(Chain::stay_on_board);
        }
    }
}
