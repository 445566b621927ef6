//! Lanes of one name are one row, because our programs name them so on purpose. Where a name repeats by chance, the
//! lanes are told apart here.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_format::definitions::Kind;

use crate::name::Name;
use crate::trace::{Stream, Trace};

impl Trace {
    /// What sets a lane apart from namesakes: another program's process id, or the host of one that is named by its pid.
    fn distinction(&self, stream: &Stream, lane: u32, name: &Name) -> Option<String> {
        let Some(writer) = stream.writer else { return Some(format!("process {lane}")) };
        let entry = &self.writers.get(&writer)?.entry;
        (entry.label.starts_with("pid ") && name.as_bytes().starts_with(entry.label.as_bytes()))
            .then(|| entry.host.clone())
    }

    pub(crate) fn tell_lanes_apart(&mut self) {
        let mut namesakes = HashMap::<Name, BTreeMap<String, BTreeSet<u32>>>::new();
        for (stream, &lane) in
            self.streams.iter().flat_map(|stream| stream.lanes.iter().map(move |lane| (stream, lane)))
        {
            if let Some(definition) = self.definition(stream, Kind::Lane, lane)
                && let Some(distinction) = self.distinction(stream, lane, &definition.name)
            {
                namesakes.entry(definition.name.clone()).or_default().entry(distinction).or_default().insert(lane);
            }
        }
        let mut names = HashMap::new();
        for (name, groups) in namesakes.into_iter().filter(|(_, groups)| groups.len() > 1) {
            for (distinction, lanes) in groups {
                let name = Name::new([name.as_bytes(), format!(" ({distinction})").as_bytes()].concat());
                names.extend(lanes.into_iter().map(|lane| ((Kind::Lane, lane), name.clone())));
            }
        }
        let local = self.streams.iter_mut().filter_map(|stream| stream.local.as_mut());
        for definitions in local.chain([&mut self.definitions]).filter(|_| !names.is_empty()) {
            for (id, definition) in &mut definitions.named {
                names.get(id).inspect(|name| definition.name.clone_from(name));
            }
        }
    }
}
