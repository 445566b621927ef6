//! Streams behind their locks, and which of them a task or a span uses.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::writer::{StreamFiles, Writer};
use crate::base::{Error, Id, Result};
use crate::calls::Stream;
use crate::files::Side;
use crate::sink::{Buffer, Drain, EventWriter, EventsFile, SIDE_LEN, StreamBudget};
use crate::sync::{Biased, Guard, Patience};
use crate::time::StreamClock;

const MAX_SHARD_BITS: u32 = 4;

pub type WordStream = Stream<EventWriter>;
/// A stream, until the tracer closes.
pub type StreamLock = Biased<Option<WordStream>>;

/// Locks a stream from any thread, and repairs it if need be.
pub fn enter<'a>(stream: &'a StreamLock, patience: &mut Patience) -> Result<Guard<'a, Option<WordStream>>> {
    let mut guard = stream.lock(patience)?;
    let repair = |stream: &mut WordStream| stream.sink.repair().map(|(open, tick)| stream.lanes.repair(&open, tick));
    guard.mend(|stream| stream.iter_mut().try_for_each(repair))?;
    Ok(guard)
}

pub fn with_stream<T>(stream: &StreamLock, act: impl FnOnce(&mut WordStream) -> Result<T>) -> Result<T> {
    act(enter(stream, &mut { Patience::FULL })?.as_mut().ok_or(Error::CLOSED)?)
}

/// `name` is that of its first lane.
pub fn assemble(
    writer: &Arc<Writer>,
    files: StreamFiles,
    name: Option<&[u8]>,
    keep_open: bool,
    stops_failed_starts: bool,
) -> (Arc<StreamLock>, Arc<Side>) {
    let (side, lane) = (Arc::new(files.side), Id(files.lane));
    let events = EventsFile { kept_open: files.events.kept_open.filter(|_| keep_open), ..files.events };
    let drain = Drain::new(events, files.allowance.map(|it| StreamBudget::new(writer.clone(), files.id, it)));
    // SAFETY: the writer has made the side that long, and others use only its header.
    let buffer = unsafe { Buffer::new(side.clone(), files.capacity) };
    let clock = StreamClock::new(writer.timebase.clone());
    let mut sink = EventWriter::new(files.id, buffer, drain, clock, files.tick, lane);
    if let Some(meter) = writer.peak {
        sink.watch_peak(meter);
    }
    let mut stream = Stream::new(sink, stops_failed_starts);
    stream.lanes.add(lane, name);
    (Arc::new(Biased::new(Some(stream))), side)
}

/// A stream for calls that are made only to time them. It has no files, and takes a few thousand calls.
pub fn scratch_stream(clock: StreamClock) -> Option<WordStream> {
    let (side, lane) = (Side::in_memory(SIDE_LEN).ok()?, Id(1));
    let file = EventsFile { path: PathBuf::new(), signature: Vec::new(), kept_open: None };
    // SAFETY: the side is that long, and nothing else has it.
    let buffer = unsafe { Buffer::new(Arc::new(side), SIDE_LEN) };
    let mut stream = Stream::new(EventWriter::new(0, buffer, Drain::new(file, None), clock, 0, lane), false);
    stream.lanes.add(lane, None);
    Some(stream)
}

/// About one stream for each core: more would only cost time and memory.
pub struct TaskStreams {
    /// Created as they are needed. A failure stays, so that events fail quickly.
    streams: [OnceLock<Result<Arc<StreamLock>>>; 1 << MAX_SHARD_BITS],
    unused_bits: u32,
}

impl TaskStreams {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let unused_bits = MAX_SHARD_BITS.saturating_sub(cores.next_power_of_two().ilog2());
        Self { streams: Default::default(), unused_bits }
    }

    #[inline(always)]
    pub fn pick(&self, shard: Shard) -> &OnceLock<Result<Arc<StreamLock>>> {
        &self.streams[usize::from(shard.0).wrapping_shr(self.unused_bits) % self.streams.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &StreamLock> {
        self.streams.iter().filter_map(|stream| stream.get()?.as_deref().ok())
    }
}

/// Selects one of the task streams.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shard(pub u8);

impl Shard {
    /// Fibonacci hashing parts consecutive ids, and addresses too.
    #[inline(always)]
    pub fn of(id: u64) -> Self {
        Self((id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MAX_SHARD_BITS)) as u8)
    }
}
