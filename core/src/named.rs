//! For bindings whose callers name their values in each call, as in `depth=3`.

use crate::clock::Interval;
use crate::error::Result;
use crate::phase::{Phase, Span};
use crate::tracer::Handle;
use crate::value::{Key, Value};

#[derive(Debug)]
enum Content {
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
}

/// Values by the name of their key, and the events that take them. An event with a `task` is on
/// that task, and otherwise on this thread.
#[derive(Debug)]
pub struct NamedValues {
    tracer: Handle,
    /// A key that could not be defined fails the event, where the caller expects errors.
    values: Result<Vec<(Key, Content)>>,
}

impl NamedValues {
    /// No values yet.
    pub fn new(tracer: Handle) -> Self {
        Self { tracer, values: Ok(Vec::new()) }
    }

    fn push(&mut self, name: &[u8], content: Content) {
        match (&mut self.values, self.tracer.key(name)) {
            (Ok(values), Ok(key)) => values.push((key, content)),
            (values, Err(error)) => *values = Err(error),
            (Err(_), Ok(_)) => {}
        }
    }

    /// Adds an integer.
    pub fn int(&mut self, name: &[u8], value: i64) {
        self.push(name, Content::Int(value));
    }

    /// Adds a float.
    pub fn float(&mut self, name: &[u8], value: f64) {
        self.push(name, Content::Float(value));
    }

    /// Adds text.
    pub fn text(&mut self, name: &[u8], value: impl Into<Vec<u8>>) {
        self.push(name, Content::Text(value.into()));
    }

    fn with<T>(self, event: impl FnOnce(&[Value<'_>]) -> Result<T>) -> Result<T> {
        let owned = self.values?;
        let values = owned.iter().map(|(key, content)| match content {
            Content::Int(int) => key.int(*int),
            Content::Float(float) => key.float(*float),
            Content::Text(text) => key.text(text),
        });
        event(&values.collect::<Vec<_>>())
    }

    /// A stop takes place even without its values.
    fn ending(self, end: impl FnOnce(&[Value<'_>]) -> Result<()>) -> Result<()> {
        match self.values {
            Ok(_) => self.with(end),
            Err(error) => end(&[]).and(Err(error)),
        }
    }

    /// As [`Phase::start_with`].
    pub fn start(self, phase: Phase, task: Option<u64>) -> Result<()> {
        self.with(|values| task.map_or_else(|| phase.start_with(values), |task| phase.on_task(task).start_with(values)))
    }

    /// As [`Phase::stop_with`].
    pub fn stop(self, phase: Phase, task: Option<u64>) -> Result<()> {
        self.ending(|values| task.map_or_else(|| phase.stop_with(values), |task| phase.on_task(task).stop_with(values)))
    }

    /// As [`Phase::begin_with`] or [`Phase::begin_on`].
    pub fn begin(self, phase: Phase, lane: Option<&[u8]>) -> Result<Span> {
        self.with(|values| lane.map_or_else(|| phase.begin_with(values), |lane| phase.begin_on(lane, values)))
    }

    /// As [`Span::end_with`].
    pub fn end(self, span: Span) -> Result<()> {
        self.ending(|values| span.end_with(values))
    }

    /// As [`Phase::record`].
    pub fn record(self, phase: Phase, lane: &[u8], interval: Interval) -> Result<()> {
        self.with(|values| phase.record(lane, interval, values))
    }
}
