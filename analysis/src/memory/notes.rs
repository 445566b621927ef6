//! The journal's notes on memory.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use ppamltracer_core::store::{DefinitionsFile, Paths};
use ppamltracer_fits::memory_fact;
use ppamltracer_format::fact::Fact;
use ppamltracer_format::journal::WriterEntry;
use ppamltracer_format::memory::{Forecast, MemoryHistory, MemoryNote, Shortage, Watched};

use crate::error::Result;
use crate::trace::{Fate, Trace};

#[derive(Default)]
pub struct Notes {
    /// One for each `run` that has written to the trace.
    pub jobs: Vec<MemoryHistory>,
    /// By host and process id.
    pub watched: HashMap<(String, u32), Watched>,
    pub forecasts: Vec<Forecast>,
    pub shortages: Vec<Shortage>,
}

impl Notes {
    /// A note that cannot be read is skipped, as are the journal's other unknown ones.
    pub fn of(trace: &Trace) -> Self {
        let mut notes = Self::default();
        for fact in &trace.definitions.journal.facts {
            let Fact::Memory(json) = fact else { continue };
            match serde_json::from_str(json) {
                Ok(MemoryNote::Job(job)) => notes.jobs.push(job),
                Ok(MemoryNote::Process(it)) => _ = notes.watched.insert((it.host.clone(), it.pid), it),
                Ok(MemoryNote::Forecast(forecast)) => notes.forecasts.push(forecast),
                Ok(MemoryNote::Shortage(shortage)) => notes.shortages.push(shortage),
                Err(_) => {}
            }
        }
        notes
    }

    pub fn process(&self, host: &str, pid: u32) -> Option<&Watched> {
        self.watched.get(&(host.to_owned(), pid))
    }

    /// Whether the system has killed its process for lack of memory.
    pub fn was_killed(&self, writer: &WriterEntry) -> bool {
        self.process(&writer.host, writer.pid).is_some_and(|process| process.killed_at.is_some())
    }
}

/// Notes what `run` has seen of its job, and of those of its processes that the trace knows or that were killed for their memory.
pub fn note_watched(base: &Path, job: MemoryHistory, processes: Vec<Watched>) -> Result<()> {
    let paths = Paths::new(base);
    let mut known = HashSet::new();
    for writer in Trace::at(&paths)?.writers.values() {
        let chains = writer.entry.fits.values().flat_map(|fit| &fit.chains);
        known.extend(chains.filter_map(|chain| chain.state.pid).chain([writer.entry.pid.into()]));
    }
    let processes = processes.into_iter().filter(|it| it.killed_at.is_some() || known.contains(&it.pid.into()));
    let notes = processes.map(MemoryNote::Process).chain([MemoryNote::Job(job)]);
    Ok(DefinitionsFile::new(paths).lock()?.note(notes.map(|note| memory_fact(&note).note()))?)
}

/// The processes that the trace has seen to their regular end: by closing their tracers, or by finishing their chains.
pub fn finished_processes(base: &Path) -> HashSet<u32> {
    let mut has_finished = HashMap::new();
    for writer in Trace::at(&Paths::new(base)).iter().flat_map(|trace| trace.writers.values()) {
        let chains = writer.entry.fits.values().flat_map(|fit| &fit.chains);
        has_finished.extend(
            chains.filter_map(|chain| Some((u32::try_from(chain.state.pid?).ok()?, chain.state.is_complete()))),
        );
        has_finished.insert(writer.entry.pid, writer.fate == Fate::Closed);
    }
    has_finished.into_iter().filter_map(|(pid, has_finished)| has_finished.then_some(pid)).collect()
}
