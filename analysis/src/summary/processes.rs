//! The table of processes: the writers, and those that have run their chains.

use std::collections::{BTreeMap, HashMap};

use ppamltracer_format::journal::WriterEntry;

use super::rows::ProcessRow;
use super::tally::Tally;
use crate::memory::{Notes, Peak};
use crate::name::Name;
use crate::trace::{Trace, Writer};

/// `peaks` are the writers'.
pub fn rows(tally: &Tally, trace: &Trace, notes: &Notes, peaks: &HashMap<u32, Peak>) -> Vec<ProcessRow> {
    // A merge makes up a writer for another program's trace, and `run` has one for the samplers' counters.
    let writers = trace.writers.iter().filter(|(_, writer)| writer.entry.pid != 0);
    let mut workers = HashMap::new();
    for (&id, Writer { entry, .. }) in &trace.writers {
        workers.extend(workers_of(entry, notes).map(|row| ((entry.host.as_str(), row.pid), (id, row))));
    }
    let mut rows = BTreeMap::<u32, Vec<ProcessRow>>::new();
    for (&id, Writer { entry, .. }) in writers.clone() {
        let usage = entry.usage.or(tally.usage.get(&id).copied());
        // A process that did not close may have run on since its last note.
        let ran_ns = tally.ran_ns.get(&id).copied().filter(|_| entry.usage.is_none());
        let mut row = ProcessRow {
            name: Name::new(if entry.label.is_empty() { "main" } else { &entry.label }),
            pid: entry.pid,
            host: Name::new(&entry.host),
            cpu_ns: usage.map(|usage| usage.cpu_ns).max(ran_ns),
            children_cpu_ns: 0,
            peak_memory_bytes: peaks[&id].bytes(),
            least_peak_memory_bytes: peaks[&id].least_bytes,
            is_only_a_chain: false,
        };
        if let Some((_, as_worker)) = workers.remove(&(entry.host.as_str(), entry.pid)) {
            row.name = as_worker.name;
            row.cpu_ns = row.cpu_ns.max(as_worker.cpu_ns);
            row.least_peak_memory_bytes = row.least_peak_memory_bytes.max(as_worker.least_peak_memory_bytes);
            row.peak_memory_bytes =
                row.peak_memory_bytes.or(as_worker.peak_memory_bytes).and(row.least_peak_memory_bytes);
        }
        rows.insert(id, vec![row]);
    }
    let mut workers = Vec::from_iter(workers.into_values());
    workers.sort_by_key(|(_, row)| row.pid);
    workers.into_iter().for_each(|(id, row)| rows.entry(id).or_default().push(row));
    // A writer's children come after it, and their own rows are needed for its.
    for (&id, writer) in writers.rev() {
        let ns = untraced_children_ns(trace, id, &writer.entry, &rows);
        rows.entry(id).and_modify(|own| own[0].children_cpu_ns = ns);
    }
    rows.into_values().flatten().collect()
}

/// The other processes in which a writer's chains have run.
fn workers_of(writer: &WriterEntry, notes: &Notes) -> impl Iterator<Item = ProcessRow> {
    writer.fits.values().flat_map(|fit| &fit.chains).filter_map(|chain| {
        let pid = u32::try_from(chain.state.pid?).ok()?;
        let peak = Peak::of_worker(&chain.state, notes.process(&writer.host, pid));
        Some(ProcessRow {
            name: Name::new(format!("pid {pid} ({})", chain.name)),
            pid,
            host: Name::new(&writer.host),
            cpu_ns: chain.state.cpu_ns,
            children_cpu_ns: 0,
            peak_memory_bytes: peak.bytes(),
            least_peak_memory_bytes: peak.least_bytes,
            is_only_a_chain: true,
        })
    })
}

/// What a writer's children have used, less what the rows of those have. Each writer's own row comes before its workers'.
fn untraced_children_ns(trace: &Trace, id: u32, writer: &WriterEntry, rows: &BTreeMap<u32, Vec<ProcessRow>>) -> u64 {
    let Some(children) = writer.children else { return 0 };
    let may_descend = |(other, _): &(&u32, _)| {
        let other = &trace.writers[other].entry;
        let is_sibling = other.parent_pid.is_some() && other.parent_pid == writer.parent_pid;
        other.host == writer.host && other.rank == writer.rank && !is_sibling
    };
    let later = rows.range(id..=id.saturating_add(children.later_writers)).skip(1).filter(may_descend);
    let traced = rows[&id][1..].iter().chain(later.flat_map(|(_, rows)| rows));
    traced.fold(children.cpu_ns, |rest, row| rest.saturating_sub(row.cpu_with_children_ns().unwrap_or(0)))
}
