//! An archive's global definitions. Each is written when it is first needed, after those that it refers to.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use ppamltracer_core::store::OnFile;
use ppamltracer_format::journal::Ending;
use ppamltracer_format::note::Note;
use ppamltracer_format::otf2::chunk::ChunkWriter;
use ppamltracer_format::otf2::definitions::{Definition, Member, Owner, mode};
use ppamltracer_format::otf2::wire::{UNDEFINED, kind};

use crate::error::Result;
use crate::name::Name;
use crate::otf2::own::NOTES;
use crate::trace::{Fate, Writer};

pub const DEFINITION_CHUNK_SIZE: usize = 4 << 20;
/// The node of the system tree that has all hosts.
pub const ROOT: u32 = 0;
/// A record must fit in a chunk.
const MAX_TEXT_CHARACTERS: usize = DEFINITION_CHUNK_SIZE / 4 - 100;
/// Beyond so many, a text that comes again is defined again, which keeps memory flat.
const MAX_REMEMBERED_STRINGS: usize = 100_000;

#[derive(PartialEq, Eq, Hash)]
enum Thing {
    Region(Name),
    Attribute(Name, u8),
    Metric(Name),
    Parameter(String),
    Host(String),
    Writer(u32),
    /// Another program's process.
    Process(u32),
}

pub struct Catalogue {
    path: PathBuf,
    file: File,
    written: io::Result<()>,
    chunk: ChunkWriter,
    count: u64,
    strings: HashMap<String, u32>,
    ids: HashMap<Thing, u32>,
    /// Strings, regions, attributes, metrics, parameters, nodes and groups are each numbered from 0.
    next_ids: [u32; 7],
}

impl Catalogue {
    pub fn create(path: &Path, clock: &Definition<'_>) -> Result<Self> {
        let (file, chunk) = (File::create(path).on("create", path)?, ChunkWriter::new(DEFINITION_CHUNK_SIZE));
        let (strings, ids, next_ids) = (HashMap::new(), HashMap::new(), [0, 0, 0, 0, 0, ROOT + 1, 0]);
        let mut this = Self { path: path.to_owned(), file, written: Ok(()), chunk, count: 0, strings, ids, next_ids };
        this.put(clock);
        this.string("");
        let name = this.string("machine");
        this.put(&Definition::Node { id: ROOT, name, class: name, parent: UNDEFINED });
        Ok(this)
    }

    pub fn put(&mut self, definition: &Definition<'_>) {
        let (mut record, mut full) = (Vec::new(), Vec::new());
        definition.put(&mut record);
        self.chunk.make_room(record.len(), &mut full);
        self.chunk.extend(&record);
        self.count += 1;
        if self.written.is_ok() {
            self.written = self.file.write_all(&full);
        }
    }

    fn next_id(&mut self, series: usize) -> u32 {
        self.next_ids[series] += 1;
        self.next_ids[series] - 1
    }

    /// Other readers need UTF-8, so it is the text that our tables show.
    pub fn string(&mut self, text: impl ToString) -> u32 {
        let text = text.to_string();
        if let Some(&id) = self.strings.get(&text) {
            return id;
        }
        let (id, stored) =
            (self.next_id(0), String::from_iter(text.replace('\0', "\\x00").chars().take(MAX_TEXT_CHARACTERS)));
        self.put(&Definition::String { id, text: stored.as_bytes() });
        if self.strings.len() < MAX_REMEMBERED_STRINGS {
            self.strings.insert(text, id);
        }
        id
    }

    fn id_of(&mut self, thing: Thing, define: impl FnOnce(&mut Self, u32) -> Definition<'static>) -> u32 {
        if let Some(&id) = self.ids.get(&thing) {
            return id;
        }
        let id = self.next_id(match thing {
            Thing::Region(_) => 1,
            Thing::Attribute(..) => 2,
            Thing::Metric(_) => 3,
            Thing::Parameter(_) => 4,
            Thing::Host(_) => 5,
            Thing::Writer(_) | Thing::Process(_) => 6,
        });
        let definition = define(self, id);
        self.put(&definition);
        *self.ids.entry(thing).or_insert(id)
    }

    pub fn region(&mut self, name: &Name, place: Option<(Name, u32)>) -> u32 {
        self.id_of(Thing::Region(name.clone()), |this, id| {
            let (file, line) = place.unwrap_or_default();
            Definition::Region { id, name: this.string(name), file: this.string(file), line }
        })
    }

    /// An attribute has one type, so a key with values of several is several attributes of one name.
    pub fn attribute(&mut self, name: &Name, kind: u8) -> u32 {
        self.id_of(Thing::Attribute(name.clone(), kind), |this, id| Definition::Attribute {
            id,
            name: this.string(name),
            kind,
        })
    }

    pub fn metric(&mut self, name: &Name) -> u32 {
        self.id_of(Thing::Metric(name.clone()), |this, id| {
            let name = this.string(name);
            this.put(&Definition::Member(Member {
                id,
                name,
                mode: mode::GAUGE,
                kind: kind::FLOAT,
                is_decimal: true,
                exponent: 0,
            }));
            Definition::Class { id, members: vec![id], is_strict: false }
        })
    }

    pub fn parameter(&mut self, name: String) -> u32 {
        self.id_of(Thing::Parameter(name.clone()), |this, id| Definition::Parameter { id, name: this.string(name) })
    }

    fn group(&mut self, thing: Thing, name: String, host: &str) -> u32 {
        self.id_of(thing, |this, id| {
            let node = this.id_of(Thing::Host(host.to_owned()), |this, id| {
                let name = this.string(if host.is_empty() { "unknown host" } else { host });
                Definition::Node { id, name, class: this.string("node"), parent: ROOT }
            });
            Definition::Group { id, name: this.string(name), node }
        })
    }

    pub fn add_process(&mut self, id: u32, Writer { entry, fate, .. }: &Writer) {
        let name = if entry.label.is_empty() { "main" } else { &entry.label };
        let group = self.group(Thing::Writer(id), name.to_owned(), &entry.host);
        let ending = if *fate == Fate::Closed { Ending::Closed } else { Ending::Recovered };
        self.add_notes(Owner::Group(group), entry.notes_for_copy(id, ending));
    }

    pub fn process_of(&mut self, writer: Option<u32>, process: u32) -> u32 {
        self.group(writer.map_or(Thing::Process(process), Thing::Writer), format!("process {process}"), "")
    }

    pub fn add_notes(&mut self, owner: Owner, notes: impl IntoIterator<Item = Note>) {
        let mut text = Vec::new();
        notes.into_iter().for_each(|note| note.write(&mut text));
        let (name, text) = (self.string(NOTES), self.string(Name::new(text)));
        self.put(&Definition::Property { owner, name, text });
    }

    /// Returns the number of definitions.
    pub fn finish(mut self) -> Result<u64> {
        let mut last = Vec::new();
        self.chunk.finish(&mut last);
        self.written.and_then(|()| self.file.write_all(&last)).on("write", &self.path)?;
        Ok(self.count)
    }
}
