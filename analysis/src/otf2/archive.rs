//! An archive's anchor and global definitions.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::otf2::anchor::Anchor;
use ppamltracer_format::otf2::definitions::{Definition, Member};

use super::chunks::read_definitions;
use super::metrics::Metric;
use super::names::tell_regions_apart;
use super::own::{CREATOR, NOTES, Parameter};
use crate::error::{Error, Result};
use crate::name::Name;
use crate::otf::definitions::{self, Definitions, METRIC_SELF, METRIC_TOTAL, SELF_SUFFIX};
use crate::sniff;

/// Definitions are held in memory.
const MAX_DEFINITIONS_LEN: u64 = 1 << 30;
/// In OTF 1, these properties make a counter's values floats.
const FLOAT_COUNTER: u32 = 0x120;

/// Keys come from three kinds of definition, whose ids overlap.
#[derive(Clone, Copy)]
pub enum KeyKind {
    Attribute,
    Parameter,
    MetricTotal,
    MetricSelf,
}

impl KeyKind {
    pub fn key(self, id: u32) -> u32 {
        id << 2 | self as u32
    }
}

/// Phase 0 would mean the innermost call.
#[inline(always)]
pub fn phase_of(region: u32) -> u32 {
    region.saturating_add(1)
}

#[derive(Debug)]
pub struct Location {
    pub id: u64,
    pub group: u32,
    name: u32,
    /// As its definition says.
    pub events: u64,
}

/// What reading the events needs. The location at index N is the stream, and the lane, N + 1.
#[derive(Debug, Default)]
pub struct Archive {
    pub id: u64,
    folder: PathBuf,
    pub definitions_file: PathBuf,
    pub event_chunk_size: usize,
    pub definition_chunk_size: usize,
    pub locations: Vec<Location>,
    /// Whether any location has a file of its own definitions.
    pub has_local_definitions: bool,
    pub strings: HashMap<u32, Name>,
    /// The string that names each region, and the region of each calling context.
    pub regions: HashMap<u32, u32>,
    pub contexts: HashMap<u32, u32>,
    /// The members of each class and instance.
    pub metrics: HashMap<u32, Vec<Metric>>,
    /// The names of the metrics that each location counts for itself.
    pub summed_metrics: HashSet<Name>,
    pub own_parameters: HashMap<u32, Parameter>,
    /// A tick, and its nanoseconds since 1970.
    pub epoch: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Opened {
    pub archive: Archive,
    pub definitions: Definitions,
    pub damage: Vec<String>,
    groups: HashMap<u32, u32>,
    members: HashMap<u32, Member>,
    /// A string may come after its use, so names are looked up at the end: what is named, its string, and its detail.
    named: Vec<((Kind, u32), u32, u32)>,
    parameters: Vec<(u32, u32)>,
    properties: Vec<(u32, u32)>,
}

/// The definitions and the folder that belong to an anchor.
pub fn files_of(anchor: &Path) -> (PathBuf, PathBuf) {
    (anchor.with_extension("def"), anchor.with_extension(""))
}

pub fn is_anchor(path: &Path) -> bool {
    path.extension() == Some("otf2".as_ref()) && path.is_file()
}

pub fn anchor_id(path: &Path) -> Option<u64> {
    Anchor::parse(&sniff::start_of(path)?).ok().map(|anchor| anchor.id)
}

impl Archive {
    pub fn file(&self, location: &Location, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", location.id))
    }
}

impl Opened {
    pub fn at(path: &Path) -> Result<Self> {
        let bytes = sniff::start_of(path).ok_or_else(|| Error::about(path, "it cannot be read"))?;
        let aside = || if Anchor::is_one(&bytes) { String::new() } else { sniff::aside(path) };
        let anchor = Anchor::parse(&bytes).map_err(|cause| Error::about(path, format!("{cause}{}", aside())))?;
        let (file, folder) = files_of(path);
        if file.metadata().is_ok_and(|file| file.len() > MAX_DEFINITIONS_LEN) {
            return Err(Error::about(
                &file,
                format!("a file of its kind has at most {} MiB", MAX_DEFINITIONS_LEN >> 20),
            ));
        }
        let (mut this, mut count) = (Self::default(), 0);
        let fault = read_definitions(&file, anchor.definition_chunk_size, |kind, payload| {
            count += 1;
            Definition::parse(kind, payload).map(|definition| this.take(definition))
        })?;
        let miscount =
            || format!("{} has {count} definitions, where the anchor says {}", file.display(), anchor.definitions);
        this.damage.extend(fault.or_else(|| (count != anchor.definitions).then(miscount)));
        let archive = &mut this.archive;
        (archive.event_chunk_size, archive.definition_chunk_size) =
            (anchor.event_chunk_size, anchor.definition_chunk_size);
        (archive.id, archive.definitions_file, archive.folder) = (anchor.id, file, folder);
        this.settle_locations(anchor.locations);
        this.settle_names(anchor.creator.starts_with(CREATOR.as_bytes()));
        Ok(this)
    }

    fn take(&mut self, definition: Definition<'_>) {
        let Self { archive, definitions, named, .. } = self;
        match definition {
            Definition::Clock { ticks_per_second, offset, epoch_ns, .. } => {
                definitions.ticks_per_second = Some(ticks_per_second).filter(|&it| it > 0);
                archive.epoch = epoch_ns.map(|ns| (offset, ns));
            }
            Definition::String { id, text } => drop(archive.strings.insert(id, Name::new(text))),
            Definition::Attribute { id, name, .. } => named.push(((Kind::Key, KeyKind::Attribute.key(id)), name, 0)),
            Definition::Group { id, name, .. } => drop(self.groups.insert(id, name)),
            Definition::Location { id, name, events, group } => {
                archive.locations.push(Location { id, group, name, events })
            }
            Definition::Region { id, name, file, line } => {
                named.extend([((Kind::Phase, phase_of(id)), name, id), ((Kind::File, file), file, 0)]);
                definitions.locations.insert(id, (file, line));
                archive.regions.insert(id, name);
            }
            Definition::Member(member @ Member { id, name, .. }) => {
                named.push(((Kind::Counter, id), name, FLOAT_COUNTER));
                named.push(((Kind::Key, KeyKind::MetricTotal.key(id)), name, METRIC_TOTAL));
                named.push(((Kind::Key, KeyKind::MetricSelf.key(id)), name, METRIC_SELF));
                self.members.insert(id, member);
            }
            Definition::Class { id, members, is_strict } => {
                let metric = |id| Metric::new(id, self.members.get(&id), is_strict);
                archive.metrics.insert(id, members.into_iter().map(metric).collect());
            }
            // Its scope is something other than the calls of the location that records it.
            Definition::Instance { id, class } => {
                let members = archive.metrics.get(&class).into_iter().flatten();
                archive.metrics.insert(id, members.map(Metric::unsummed).collect());
            }
            Definition::Parameter { id, name } => {
                named.push(((Kind::Key, KeyKind::Parameter.key(id)), name, 0));
                self.parameters.push((id, name));
            }
            Definition::Property { name, text, .. } => self.properties.push((name, text)),
            Definition::Context { id, region } => drop(archive.contexts.insert(id, region)),
            Definition::Node { .. } | Definition::Other => {}
        }
    }

    /// Where the definitions have lost some locations, the folder still shows them.
    fn settle_locations(&mut self, expected: u64) {
        let (archive, mut seen) = (&mut self.archive, HashSet::new());
        archive.locations.retain(|location| seen.insert(location.id));
        if (seen.len() as u64) < expected || !self.damage.is_empty() {
            let files = fs::read_dir(&archive.folder).into_iter().flatten().flatten();
            let ids = files.filter_map(|file| file.file_name().to_str()?.strip_suffix(".evt")?.parse().ok());
            let mut lost = Vec::from_iter(ids.filter(|&id| seen.insert(id)));
            lost.sort_unstable();
            archive.locations.extend(lost.into_iter().map(|id| Location {
                id,
                group: u32::MAX,
                name: u32::MAX,
                events: 1,
            }));
        }
        archive.has_local_definitions = archive.locations.iter().any(|location| archive.file(location, "def").exists());
    }

    /// Our own export has the names of its lanes as they were.
    fn settle_names(&mut self, is_ours: bool) {
        let Self {
            archive: Archive { strings, locations, own_parameters, metrics, summed_metrics, .. },
            definitions,
            ..
        } = self;
        for (id, name, detail) in self.named.drain(..) {
            let Some(name) = strings.get(&name).filter(|name| id.0 != Kind::File || !name.as_bytes().is_empty()) else {
                continue;
            };
            let is_self = id.0 == Kind::Key && detail == METRIC_SELF;
            let name = if is_self { Name::new([name.as_bytes(), SELF_SUFFIX].concat()) } else { name.clone() };
            definitions.named.insert(id, definitions::Definition { name, detail });
        }
        let summed = metrics.values().flatten().filter(|metric| metric.is_summed);
        summed_metrics.extend(summed.filter_map(|metric| strings.get(&self.members.get(&metric.id)?.name).cloned()));
        if !is_ours {
            tell_regions_apart(definitions);
        }
        let has_groups = !is_ours && locations.iter().any(|location| location.group != locations[0].group);
        let lane_name = |location: &Location| {
            let group = self.groups.get(&location.group).and_then(|name| strings.get(name)).filter(|_| has_groups);
            let own =
                strings.get(&location.name).cloned().unwrap_or_else(|| Name::new(format!("location {}", location.id)));
            group.map_or(own.clone(), |group| Name::new([group.as_bytes(), b", ", own.as_bytes()].concat()))
        };
        let mut users = HashMap::<Name, usize>::new();
        locations.iter().for_each(|location| *users.entry(lane_name(location)).or_default() += 1);
        for (lane, location) in (1..).zip(locations.iter()) {
            let mut name = lane_name(location);
            if users[&name] > 1 && !is_ours {
                name = Name::new([name.as_bytes(), format!(" (location {})", location.id).as_bytes()].concat());
            }
            definitions.named.insert((Kind::Lane, lane), definitions::Definition { name, detail: 0 });
        }
        if is_ours {
            let own = |&(id, name)| Some((id, Parameter::named(strings.get(&name)?.as_bytes())?));
            own_parameters.extend(self.parameters.iter().filter_map(own));
            let notes = self.properties.iter().filter(|(name, _)| strings.get(name) == Some(&Name::new(NOTES)));
            let lines = notes
                .filter_map(|(_, text)| strings.get(text))
                .flat_map(|it| it.as_bytes().split_inclusive(|&byte| byte == b'\n'));
            lines.for_each(|line| definitions.take_line(line));
        }
    }
}
