//! The lines of a Callgrind profile. Cachegrind's format is a subset.

use foldhash::HashMap;

use super::costs::add;
use super::header::{Header, MAX_POSITIONS};
use super::owners::{is_loader, is_tracer};
use super::sums::{FunctionKey, Point, Sums, UNKNOWN};
use super::words::{Fault, counts, number, position, shown};
use crate::name::Name;
use crate::source::normalised;

/// The three tables of abbreviations.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Named {
    File,
    Function,
    Object,
}

pub struct Parser<'a> {
    sums: &'a mut Sums,
    pub header: Header,
    /// All costs go to this phase, and to nothing else.
    only_phase: Option<u32>,
    abbreviations: HashMap<(Named, u64), u32>,
    object: u32,
    file: u32,
    /// The latest that `fl=` gave.
    function_file: u32,
    /// That of the function, or of the last of its own costs.
    base_file: u32,
    /// The name, the file that was current when it was given, and its number once it has costs.
    function: (u32, u32, Option<u32>),
    /// Its costs are no part of a phase.
    is_in_tracer: bool,
    position: [u64; MAX_POSITIONS],
    /// The next cost line is where a call starts. Its costs are counted in the callee.
    pub is_in_call: bool,
    /// The next line may be where a jump starts, if it has no counts.
    is_after_jump: bool,
    /// Callgrind's `--mangle-names=no` has left its mark. With it, Callgrind forgets to write some names.
    pub is_unmangled: bool,
    /// The first abbreviation that Callgrind used and never gave a name to.
    pub nameless: Option<Fault>,
    counts: Vec<i128>,
}

impl<'a> Parser<'a> {
    pub fn new(sums: &'a mut Sums, only_phase: Option<u32>) -> Self {
        let unknown = sums.names.number(Name::new(UNKNOWN));
        Self {
            sums,
            header: Header::default(),
            only_phase,
            abbreviations: HashMap::default(),
            object: unknown,
            file: unknown,
            function_file: unknown,
            base_file: unknown,
            function: (unknown, unknown, None),
            is_in_tracer: false,
            position: [0; MAX_POSITIONS],
            is_in_call: false,
            is_after_jump: false,
            is_unmangled: false,
            nameless: None,
            counts: Vec::new(),
        }
    }

    pub fn take_line(&mut self, line: &[u8]) -> Result<(), Fault> {
        let line = line.trim_ascii();
        match line.first() {
            None | Some(b'#') => {
                self.header.is_callgrind |= line == b"# callgrind format";
                return Ok(());
            }
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => return self.take_costs(line),
            _ if self.is_in_call => return Err("the call above lacks its line of costs".into()),
            // Xdebug, before each profile that it appends to a file.
            _ if line.starts_with(b"==== NEW PROFILING FILE ") => return Ok(()),
            _ => self.is_after_jump = false,
        }
        let (key, rest) = line.split_at(line.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
        match rest.split_first() {
            Some((b'=', value)) => self.take_setting(key, value.trim_ascii_start()),
            Some((b':', value)) => self.header.take(key, value.trim_ascii_start(), self.sums),
            _ => Err(format!("{} is not a line of a profile", shown(line))),
        }
    }

    fn take_setting(&mut self, key: &[u8], value: &[u8]) -> Result<(), Fault> {
        match key {
            b"fl" => {
                self.file = self.name(Named::File, value)?;
                self.function_file = self.file;
            }
            b"fi" | b"fe" => self.file = self.name(Named::File, value)?,
            b"fn" => {
                // Callgrind does not always say that it has left an inlined file.
                if self.header.is_by_valgrind {
                    self.file = self.function_file;
                }
                self.function = (self.name(Named::Function, value)?, self.file, None);
                self.base_file = self.file;
                let [function, file, object] =
                    [self.function.0, self.file, self.object].map(|name| &self.sums.names.keys[name as usize]);
                let is_left_out = self.sums.phases_lack_loader && is_loader(function, file, Some(object));
                self.is_in_tracer = is_left_out || is_tracer(function, object);
            }
            b"ob" => (self.object, self.function.2) = (self.name(Named::Object, value)?, None),
            // These say nothing of a function's own costs, but may define abbreviations.
            b"cfi" | b"cfl" | b"jfi" => drop(self.name(Named::File, value)?),
            b"frfn" => self.is_unmangled = self.name(Named::Function, value).map(|_| true)?,
            b"rec" => self.is_unmangled = true,
            b"cfn" | b"jfn" => drop(self.name(Named::Function, value)?),
            b"cob" => drop(self.name(Named::Object, value)?),
            b"calls" | b"rcalls" => (self.is_in_call, self.header.is_callgrind) = (true, true),
            b"jump" | b"jcnd" => (self.is_after_jump, self.header.is_callgrind) = (true, true),
            b"bb" | b"ln" => {}
            _ => return Err(format!("{}= is not a key of a profile", Name::new(key))),
        }
        Ok(())
    }

    /// `NAME`, `(ID) NAME` or `(ID)`.
    fn name(&mut self, table: Named, value: &[u8]) -> Result<u32, Fault> {
        let abbreviated =
            value.strip_prefix(b"(").and_then(number).and_then(|(id, rest)| Some((id, rest.strip_prefix(b")")?)));
        let (id, text) = abbreviated.map_or((None, value), |(id, rest)| (Some(id), rest.trim_ascii_start()));
        if let (Some(id), b"") = (id, text) {
            let fault = || format!("no name has been given to ({id})");
            match self.abbreviations.get(&(table, id)) {
                Some(&number) => return Ok(number),
                None if self.header.is_by_valgrind => _ = self.nameless.get_or_insert_with(fault),
                None => return Err(fault()),
            }
        }
        let name = match table {
            _ if text.is_empty() => Name::new(UNKNOWN),
            Named::File => normalised(text),
            _ => Name::new(text),
        };
        let number = self.sums.names.number(name);
        self.abbreviations.extend(id.map(|id| ((table, id), number)));
        Ok(number)
    }

    fn take_costs(&mut self, line: &[u8]) -> Result<(), Fault> {
        let (header, sums) = (&mut self.header, &mut *self.sums);
        if header.columns.is_empty() {
            return Err("costs come before the events line".into());
        }
        let (mut rest, base) = (line, self.position);
        for last in &mut self.position[..header.positions.count] {
            (*last, rest) = position(rest.trim_ascii_start(), *last)
                .ok_or_else(|| format!("{} has a bad position", shown(line)))?;
        }
        self.counts.clear();
        self.counts.resize(header.columns.len(), 0);
        let has_costs = counts(rest, &header.columns, &mut self.counts)?;
        let is_jump = std::mem::take(&mut self.is_after_jump) && rest.is_empty();
        if std::mem::take(&mut self.is_in_call) || is_jump {
            // Callgrind goes on from the file and position before this line, unlike its own script.
            // They differ where a dump or a toggle has parted a call from its instruction.
            if header.is_by_valgrind {
                (self.position, self.file) = (base, self.base_file);
            }
            return Ok(());
        }
        self.base_file = self.file;
        add(header.unchecked.get_or_insert_with(|| vec![0; self.counts.len()]), &self.counts);
        if !has_costs || header.is_inherited {
            return Ok(());
        }
        let number = header.positions.line.map_or(0, |column| self.position[column]);
        let (file, line) =
            (self.file, u32::try_from(number).map_err(|_| format!("{number} is too large for a line number"))?);
        if let Some(phase) = self.only_phase.or(header.phase).filter(|_| !self.is_in_tracer) {
            sums.phase_points.add(Point { within: phase, file, line }, &self.counts);
        }
        if self.only_phase.is_none() {
            let (name, home, number) = &mut self.function;
            let key = FunctionKey { object: self.object, file: *home, name: *name };
            let within = *number.get_or_insert_with(|| sums.functions.number(key));
            sums.function_points.add(Point { within, file, line }, &self.counts);
            let count = |event: Option<usize>| event.map_or(0, |event| self.counts[event]);
            let [reads, writes, ..] = header.access_events;
            if let Some(column) = header.positions.address.filter(|_| count(reads) != 0 || count(writes) != 0) {
                sums.accesses.add(
                    self.object,
                    self.position[column],
                    std::array::from_fn(|event| count(header.access_events[event])),
                );
            }
        }
        Ok(())
    }
}
