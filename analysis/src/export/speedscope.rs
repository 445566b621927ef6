//! speedscope's file format: an evented profile for each lane.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use ppamltracer_core::store::OnFile;
use ppamltracer_engine::slot;
use ppamltracer_format::definitions::Kind;

use super::output::{Output, quoted, title};
use crate::calls::{Entry, Observer, Piece, walk};
use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::summary::Summary;
use crate::trace::Trace;

/// A stream's lanes interleave, and each must be written whole. Beyond this, they wait in a file.
const MAX_HELD_BYTES: usize = 8 << 20;

pub fn write(trace: &Trace, summary: &Summary, output: &mut Output<'_>) -> Result<()> {
    output.put(r#"{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"ppamltracer","#);
    output.put(format_args!("\"name\":{},\"shared\":{{\"frames\":[", title(trace)));
    for (index, phase) in summary.phases.iter().enumerate() {
        output.put(format_args!("{}\n{{\"name\":{}", if index == 0 { "" } else { "," }, quoted(&phase.name)));
        if let Some((file, line)) = phase.file.as_ref().zip(phase.line) {
            output.put(format_args!(",\"file\":{},\"line\":{line}", quoted(file)));
        }
        output.put("}");
    }
    output.put("]},\"profiles\":[");
    let frames = summary.phases.iter().enumerate().map(|(index, phase)| (&phase.name, index)).collect();
    let mut separator = "";
    for stream in trace.pass() {
        let mut events =
            Events { trace, origin: summary.origin, frames: &frames, indexes: Vec::new(), held: Held::default() };
        let tables = walk(trace, stream, &mut events)?.tables;
        for (index, lane) in events.held.lanes.iter().enumerate() {
            let Some((start, end)) = lane.span else { continue };
            output.put(format_args!(
                "{}\n{{\"type\":\"evented\",\"name\":{},\"unit\":\"nanoseconds\",\"startValue\":{start},\"endValue\":{end},\"events\":[",
                std::mem::replace(&mut separator, ","),
                quoted(tables.name(Kind::Lane, index)),
            ));
            events.held.copy_out(lane, output)?;
            output.put("]}");
        }
    }
    output.put("]}\n");
    Ok(())
}

#[derive(Default)]
struct Lane {
    span: Option<(u64, u64)>,
    /// Where its earlier events are in the file.
    spilled: Vec<Range<u64>>,
    text: Vec<u8>,
}

#[derive(Default)]
struct Held {
    lanes: Vec<Lane>,
    bytes: usize,
    file: Option<File>,
    file_len: u64,
}

impl Held {
    fn spill(&mut self) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        for lane in self.lanes.iter_mut().filter(|lane| !lane.text.is_empty()) {
            let (start, text) = (self.file_len, std::mem::take(&mut lane.text));
            file.write_all(&text)?;
            self.file_len += text.len() as u64;
            lane.spilled.push(start..self.file_len);
        }
        self.bytes = 0;
        Ok(())
    }

    fn copy_out(&self, lane: &Lane, output: &mut Output<'_>) -> Result<()> {
        for (mut file, range) in self.file.iter().cycle().zip(&lane.spilled) {
            output.drain()?;
            output.text.resize((range.end - range.start) as usize, 0);
            let read = file.seek(SeekFrom::Start(range.start)).and_then(|_| file.read_exact(&mut output.text));
            read.on("read a file in", &std::env::temp_dir())?;
        }
        output.text.extend_from_slice(&lane.text);
        output.drain_if_full()
    }
}

struct Events<'a> {
    trace: &'a Trace,
    origin: u64,
    frames: &'a HashMap<&'a Name, usize>,
    indexes: Vec<Option<Option<usize>>>,
    held: Held,
}

impl Events<'_> {
    fn put(&mut self, letter: char, lane: usize, phase: usize, tick: u64, tables: &Tables<'_>) {
        let look_up = || self.frames.get(tables.name(Kind::Phase, phase)).copied();
        let Some(frame) = *slot(&mut self.indexes, phase).get_or_insert_with(look_up) else { return };
        let (lane, at) = (slot(&mut self.held.lanes, lane), self.trace.to_ns(tick.saturating_sub(self.origin)));
        let (separator, before) = (if lane.span.is_some() { "," } else { "" }, lane.text.len());
        lane.span.get_or_insert((at, at)).1 = at;
        let _ = write!(lane.text, "{separator}\n{{\"type\":\"{letter}\",\"frame\":{frame},\"at\":{at}}}");
        self.held.bytes += lane.text.len() - before;
    }
}

impl Observer<Tables<'_>> for Events<'_> {
    type State = ();

    fn enter(&mut self, entry: &Entry<'_>, _: bool, (): &mut (), tables: &Tables<'_>) {
        self.put('O', entry.lane, entry.phase, entry.tick, tables);
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        self.put('C', piece.lane, piece.phase, piece.end, tables);
    }

    fn pause(&mut self) -> Result<()> {
        if self.held.bytes > MAX_HELD_BYTES {
            self.held.spill().on("write a file in", &std::env::temp_dir())?;
        }
        Ok(())
    }
}
