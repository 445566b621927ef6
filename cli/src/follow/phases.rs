//! The phases of processes that have no tracer. Each has a lane, and a call is recorded when it stops.

use std::collections::BTreeMap;

use ppamltracer_core::{Handle, Interval, Result};
use ppamltracer_format::fact::{Fact, Place};

use super::tracer::LazyTracer;

struct OpenCall {
    tracer: Handle,
    name: String,
    place: Place,
    start_ns: u64,
    nested_ns: u64,
}

#[derive(Default)]
pub struct Phases {
    first_pid: Option<u32>,
    /// By process, the outermost first.
    open: BTreeMap<u32, Vec<OpenCall>>,
}

impl Phases {
    pub fn start(&mut self, pid: u32, name: &str, place: Place, start_ns: u64, tracer: &mut LazyTracer) -> Result<()> {
        self.first_pid.get_or_insert(pid);
        let call = OpenCall { tracer: tracer.get()?, name: name.to_owned(), place, start_ns, nested_ns: 0 };
        self.open.entry(pid).or_default().push(call);
        Ok(())
    }

    /// Stops the process's innermost call, if it has one.
    pub fn stop(&mut self, pid: u32, end_ns: u64) -> Result<()> {
        let Some(calls) = self.open.get_mut(&pid) else { return Ok(()) };
        let Some(OpenCall { tracer, name, place, start_ns, nested_ns }) = calls.pop() else { return Ok(()) };
        let ns = end_ns.saturating_sub(start_ns);
        match calls.last_mut() {
            Some(outer) => outer.nested_ns += ns,
            None => _ = self.open.remove(&pid),
        }
        let lane = if self.first_pid == Some(pid) { "main".to_owned() } else { format!("pid {pid}") };
        tracer.phase_at(&name, None)?.record(lane, Interval::epoch(start_ns, start_ns + ns), &[])?;
        tracer.add_notes([Fact::Calls { name, calls: 1, ns, self_ns: ns.saturating_sub(nested_ns), place }.note()])
    }

    pub fn stop_all(&mut self, end_ns: u64) -> Result<()> {
        while let Some(&pid) = self.open.keys().next() {
            self.stop(pid, end_ns)?;
        }
        Ok(())
    }
}
