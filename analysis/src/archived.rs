//! An OTF2 archive as a trace. Each location is a stream with one lane.

use std::collections::HashMap;

use ppamltracer_core::store::Paths;
use ppamltracer_format::journal::{Ending, WriterEntry};

use crate::error::Result;
use crate::otf2::Opened;
use crate::progress::Progress;
use crate::trace::{DEFAULT_TICKS_PER_SECOND, Fate, Stream, Trace, Writer};

impl Trace {
    /// The base of its paths is the anchor.
    pub(crate) fn of_archive(paths: &Paths) -> Result<Self> {
        let Opened { archive, definitions, mut damage, .. } = Opened::at(paths.base())?;
        let journal = &definitions.journal;
        damage.extend_from_slice(&journal.damage);
        if definitions.ticks_per_second.is_none() {
            let file = archive.definitions_file.display();
            damage.push(format!("{file} gives no timer resolution, so ticks are taken as microseconds"));
        }
        let noted: HashMap<u32, _> =
            journal.streams.values().flat_map(|it| it.lanes.iter().map(move |&lane| (lane, it))).collect();
        let streams = Vec::from_iter((1..).zip(&archive.locations).map(|(id, location)| Stream {
            id,
            lanes: vec![id],
            writer: noted.get(&id).map(|entry| entry.writer),
            timing: noted.get(&id).map(|entry| entry.timing).unwrap_or_default(),
            process: location.group,
            stored_len: archive.file(location, "evt").metadata().map_or(0, |file| file.len()),
            ..Stream::default()
        }));
        let writer = |(&id, entry): (&u32, &WriterEntry)| {
            let fate = if entry.ending == Some(Ending::Closed) { Fate::Closed } else { Fate::Died { recovered: true } };
            let volatile = entry.streams.iter().any(|stream| journal.streams[stream].volatile);
            (id, Writer { entry: entry.clone(), fate, volatile })
        };
        Ok(Self {
            imported: None,
            paths: paths.clone(),
            ticks_per_second: definitions.ticks_per_second.unwrap_or(DEFAULT_TICKS_PER_SECOND),
            has_resolution: definitions.ticks_per_second.is_some(),
            progress: Progress::new(streams.iter().map(|stream| stream.stored_len).sum()),
            streams,
            writers: journal.writers.iter().map(writer).collect(),
            damage,
            narrowing: None,
            is_net: false,
            definitions,
            archive: Some(archive),
        })
    }
}
