//! For bindings whose callers name their values in each call, as in `depth=3`.

use super::event::Event;
use crate::base::{Handle, Key, Result};

#[derive(Debug)]
enum Content {
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
}

/// Values by the name of their key.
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

    /// Records an event with them.
    pub fn put_on(self, event: Event<'_>) -> Result<[u64; 2]> {
        let owned = self.values.or_else(|refusal| event.lose_values().and(Err(refusal)))?;
        let values = owned.iter().map(|(key, content)| match content {
            Content::Int(int) => key.int(*int),
            Content::Float(float) => key.float(*float),
            Content::Text(text) => key.text(text),
        });
        match owned.len() {
            // The usual cases need no allocation.
            0 | 1 => event.record_with({ values }.next().as_slice()),
            _ => event.record_with(&values.collect::<Vec<_>>()),
        }
    }
}
