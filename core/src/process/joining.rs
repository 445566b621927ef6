//! Whether a tracer joins the trace at its base, or replaces it.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::path::PathBuf;

use ppamltracer_format::journal::{TraceEntry, WriterEntry};

use crate::base::{FileError, FileResult};
use crate::files::Locked;
use crate::settings::Settings;
use crate::sys::{self, HeldFile, LockMode};

/// Which trace a tracer may join.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinPolicy {
    /// One that is in use or of the same run. Any other is replaced.
    OrReplace,
    /// The same, but nothing is replaced.
    Only,
    /// The one with this id, in use or not.
    Trace(u64),
}

pub enum Choice {
    Join(TraceEntry),
    /// The same, although this is the second run of its rank or its process.
    Rerun(TraceEntry),
    /// With how many ranks the new trace needs, if the old one may be of the same launch.
    Replace {
        ranks: Option<u32>,
    },
}

pub fn choose(locked: &mut Locked<'_>, settings: &Settings, joining: JoinPolicy) -> FileResult<Choice> {
    let choice = match (locked.journal().trace.clone(), joining) {
        (Some(trace), JoinPolicy::Trace(id)) if trace.id == id => Choice::Join(trace),
        (None, _) | (_, JoinPolicy::Trace(_)) => Choice::Replace { ranks: None },
        (Some(trace), _) if surely_belongs(locked, settings, joining) => Choice::Join(trace),
        (Some(trace), _) => {
            locked.read_all()?;
            by_the_whole_journal(locked, settings, joining, trace)
        }
    };
    let why = match (&choice, joining) {
        (Choice::Replace { .. }, JoinPolicy::OrReplace) if is_of_a_paused_run(locked, settings) => {
            "another run is writing to this trace; wait for it to end, or choose another base"
        }
        (Choice::Replace { .. }, JoinPolicy::OrReplace) => return Ok(choice),
        (Choice::Replace { .. }, JoinPolicy::Only) => "no process has the trace open",
        (Choice::Replace { .. }, JoinPolicy::Trace(_)) => "another run has replaced the trace",
        _ if locked.is_exclusive() => return locked.check_format().map(|()| choice),
        _ => {
            "its filesystem has no file locks; give each process its own base, and merge them afterwards. \
             If the trace's writers are all dead, remove its files"
        }
    };
    Err(FileError::refused("join", &settings.paths.master(), why))
}

/// Whether `ppamltracer run` has written this trace, and is now between two of its programs. Its own have a run id.
fn is_of_a_paused_run(locked: &Locked<'_>, Settings { job, paths, .. }: &Settings) -> bool {
    let changed = |path: PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let is_held = || {
        let claim = HeldFile::open(OpenOptions::new().read(true).write(true), &paths.claim());
        claim.and_then(|file| file.try_lock(LockMode::Exclusive)).is_ok_and(|is_free| !is_free)
    };
    job.run_id.is_none()
        && locked.journal().writers.values().any(|writer| writer.run.is_some())
        && changed(paths.claim()).is_some_and(|claimed| changed(paths.definitions()) > Some(claimed))
        && is_held()
}

/// The usual cases, which need only the index.
fn surely_belongs(locked: &Locked<'_>, Settings { job, .. }: &Settings, joining: JoinPolicy) -> bool {
    let (index, is_worker) = (locked.index(), joining == JoinPolicy::Only);
    let is_new_rank = !index.ranks.contains(job.rank.unwrap_or(0));
    let is_same_launch = job.launch.is_some() && job.launch == index.launch;
    let may_be_rerun = job.launch.is_some() && !is_worker && !is_new_rank && index.ranks.count() > 1;
    (job.run_id.is_some() && job.run_id == index.run)
        || (is_same_launch && (is_new_rank || is_worker))
        || (!may_be_rerun && index.openers.iter().any(|writer| locked.is_alive(writer)))
}

fn by_the_whole_journal(locked: &Locked<'_>, settings: &Settings, joining: JoinPolicy, trace: TraceEntry) -> Choice {
    let (journal, job, host) = (locked.journal(), &settings.job, sys::host_name());
    let of_launch = || journal.writers.values().filter(|writer| job.launch.is_some() && writer.launch == job.launch);
    let is_my_rank = |writer: &WriterEntry| writer.rank.unwrap_or(0) == job.rank.unwrap_or(0);
    let is_repeated_rank = of_launch().any(is_my_rank);
    if job.run_id.as_ref().is_some_and(|run| journal.has_run(run)) || (of_launch().count() > 0 && !is_repeated_rank) {
        return Choice::Join(trace);
    }
    let live = Vec::from_iter(journal.writers.iter().filter(|(id, _)| locked.is_alive(**id)).map(|(_, entry)| entry));
    let replace = || {
        let seen = BTreeSet::from_iter(of_launch().map(|writer| writer.rank)).len() as u32;
        let now = (seen > 1).then(|| seen.max(job.size.unwrap_or(0)));
        Choice::Replace { ranks: of_launch().map(|writer| writer.ranks).fold(now, Option::max) }
    };
    let was_mine = |writer: &WriterEntry| !writer.inherited && writer.pid == std::process::id() && writer.host == host;
    let can_move = |writer: &&WriterEntry| {
        writer.follows && writer.host == host && writer.streams.iter().all(|stream| !journal.streams[stream].volatile)
    };
    if live.is_empty() {
        replace()
    } else if joining == JoinPolicy::Only {
        Choice::Join(trace)
    } else if live.iter().all(|writer| writer.inherited) && journal.writers.values().any(was_mine) {
        // Only the workers of this process's last run are left.
        if live.iter().all(can_move) { replace() } else { Choice::Rerun(trace) }
    } else if is_repeated_rank && !live.into_iter().any(is_my_rank) {
        Choice::Rerun(trace)
    } else {
        Choice::Join(trace)
    }
}
