//! Chrome's Trace Event format. Begin and end events keep their order within a tick, which
//! complete events would leave to the viewer's guess.

use std::fmt;

use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use super::output::{Output, quoted, title};
use super::tiers::{Tier, Tiers};
use crate::calls::{Entry, Observer, Piece, Values, walk};
use crate::error::Result;
use crate::indexes::Tables;
use crate::summary::Summary;
use crate::trace::Trace;

pub fn write(trace: &Trace, summary: &Summary, output: &mut Output<'_>) -> Result<()> {
    output.put(r#"{"traceEvents":["#);
    output.put(format_args!(
        "\n{{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{{\"name\":{}}}}}",
        title(trace)
    ));
    let mut threads = 1;
    for stream in trace.pass() {
        let (threads, tiers, names) = (&mut threads, Tiers::default(), Default::default());
        walk(
            trace,
            stream,
            &mut Writer { trace, origin: summary.origin, output, threads, tiers, names, written: Ok(()) },
        )?;
    }
    output.put("\n],\"displayTimeUnit\":\"ns\"}\n");
    Ok(())
}

struct Writer<'a, 'o> {
    trace: &'a Trace,
    origin: u64,
    output: &'a mut Output<'o>,
    /// The last thread id given out. Viewers take thread 1 for the process's main thread.
    threads: &'a mut u64,
    tiers: Tiers,
    names: [Vec<Option<String>>; Kind::ALL.len()],
    written: Result<()>,
}

struct Microseconds(u64);

impl fmt::Display for Microseconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.0 / 1000, self.0 % 1000) {
            (whole, 0) => write!(f, "{whole}"),
            (whole, ns) => write!(f, "{whole}.{ns:03}"),
        }
    }
}

impl Writer<'_, '_> {
    fn put_name(&mut self, kind: Kind, index: usize, tables: &Tables<'_>) {
        let name = slot(&mut self.names[kind as usize], index).get_or_insert_with(|| quoted(tables.name(kind, index)));
        self.output.text.extend_from_slice(name.as_bytes());
    }

    /// Writes up to the event's name.
    fn begin_event(&mut self, letter: char, tier: Tier, tick: u64, tables: &Tables<'_>) {
        let id = *self.tiers.thread(tier).get_or_insert_with(|| {
            *self.threads += 1;
            let (id, name) = (*self.threads, quoted(&tier.name(tables)));
            self.output.put(format_args!(
                ",\n{{\"ph\":\"M\",\"pid\":1,\"tid\":{id},\"name\":\"thread_name\",\"args\":{{\"name\":{name}}}}}"
            ));
            id
        });
        let time = Microseconds(self.trace.to_ns(tick.saturating_sub(self.origin)));
        self.output.put(format_args!(",\n{{\"ph\":\"{letter}\",\"pid\":1,\"tid\":{id},\"ts\":{time},\"name\":"));
    }

    fn end_event(&mut self, values: &Values, is_unfinished: bool, tables: &Tables<'_>) {
        let mut separator = ",\"args\":{";
        for (key, datum) in values {
            self.output.put(std::mem::replace(&mut separator, ","));
            self.put_name(Kind::Key, *key, tables);
            match datum {
                Datum::Int(int) => self.output.put(format_args!(":{int}")),
                Datum::Float(float) if float.is_finite() => self.output.put(format_args!(":{float:?}")),
                text => self.output.put(format_args!(":{}", quoted(text))),
            }
        }
        if is_unfinished {
            self.output.put(format_args!("{separator}\"ppamltracer.unfinished\":true"));
        }
        self.output.put(if values.is_empty() && !is_unfinished { "}" } else { "}}" });
        if self.written.is_ok() {
            self.written = self.output.drain_if_full();
        }
    }
}

impl Observer<Tables<'_>> for Writer<'_, '_> {
    type State = ();

    fn enter(&mut self, entry: &Entry<'_>, _: bool, (): &mut (), tables: &Tables<'_>) {
        let tier = self.tiers.enter(entry.lane);
        self.begin_event('B', tier, entry.tick, tables);
        self.put_name(Kind::Phase, entry.phase, tables);
        self.end_event(entry.values, false, tables);
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        let tier = self.tiers.leave(piece.lane);
        self.begin_event('E', tier, piece.end, tables);
        self.put_name(Kind::Phase, piece.phase, tables);
        self.end_event(piece.values, piece.exit.is_unfinished(), tables);
    }

    /// A counter belongs to the process there, so each lane is a series of it. JSON has no infinity or NaN.
    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        if value.is_finite() {
            self.begin_event('C', Tier::first(lane), tick, tables);
            self.put_name(Kind::Counter, counter, tables);
            self.output.put(",\"args\":{");
            self.put_name(Kind::Lane, lane, tables);
            self.output.put(format_args!(":{value:?}}}"));
            self.end_event(&[], false, tables);
        }
    }

    fn pause(&mut self) -> Result<()> {
        std::mem::replace(&mut self.written, Ok(()))
    }
}
