//! What a language binding, or a tool, says of itself as it opens a tracer.

use std::time::Duration;

/// For [`Options::binding`](crate::Options::binding). A program that marks its own calls needs none of this.
#[derive(Clone, Debug, Default)]
pub struct Binding {
    /// What it adds to each call. Net times leave that out, with the cost that is measured.
    pub call_cost: Duration,
    /// It measures a call's cost itself. Until it does, the trace has only an estimate.
    pub measures_cost: bool,
    /// Its failed starts throw, so that no stop follows them.
    pub raises: bool,
    /// Its workers open the trace again when an event finds it closed. A pool that outlives its parent's tracer then does
    /// not keep the parent's next run from replacing the trace.
    pub workers_follow: bool,
    /// It traces a program that did not ask for that. The program's own tracers on this base are then the same tracer, so
    /// that all calls nest, and the last of them to be closed closes it.
    pub is_shared: bool,
    /// It records on behalf of another program, under this label, and is not listed among the trace's processes.
    pub stand_in: Option<String>,
}

impl Binding {
    /// One that only stands in for another program.
    pub fn standing_in(label: &str) -> Self {
        Self { stand_in: Some(label.to_owned()), ..Self::default() }
    }
}
