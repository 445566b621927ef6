//! The `key: value` lines of a profile, and the checks that they allow.

use foldhash::{HashMap, HashSet};
use ppamltracer_format::label::DumpLabel;

use super::accesses;
use super::sums::Sums;
use super::words::{Fault, counts, shown};
use crate::name::Name;

/// Valgrind writes up to about 20.
const MAX_EVENTS: usize = 64;
pub const MAX_POSITIONS: usize = 3;

/// What the lines so far have said.
#[derive(Default)]
pub struct Header {
    /// For each column of counts, its event's index in the sums.
    pub columns: Vec<usize>,
    /// The indexes of `accesses::EVENTS`.
    pub access_events: [Option<usize>; 6],
    pub positions: Positions,
    /// That of the current part.
    pub phase: Option<u32>,
    thread: Vec<u8>,
    /// The threads of this process that have had a part.
    dumped_threads: HashSet<Vec<u8>>,
    /// The process's first part was written as it returned from `fork`.
    is_forked: bool,
    /// The current part has the costs that a thread of the parent had before the fork, which the parent's profile has too.
    pub is_inherited: bool,
    /// The phase that each thread has said it is in.
    next_phases: HashMap<Vec<u8>, Option<u32>>,
    /// The costs that no total has covered yet.
    pub unchecked: Option<Vec<i128>>,
    /// The file has more than Cachegrind writes.
    pub is_callgrind: bool,
    pub has_events_line: bool,
    pub is_by_valgrind: bool,
    /// Xdebug's profiles that lack the summary line, which it writes at the script's end.
    pub unfinished_scripts: u64,
    has_command: bool,
    has_ended: bool,
}

#[derive(Clone, Copy)]
pub struct Positions {
    pub count: usize,
    pub address: Option<usize>,
    pub line: Option<usize>,
}

impl Default for Positions {
    fn default() -> Self {
        Self { count: 1, address: None, line: Some(0) }
    }
}

impl Header {
    /// Keys that are not known are skipped, as the format asks.
    pub fn take(&mut self, key: &[u8], value: &[u8], sums: &mut Sums) -> Result<(), Fault> {
        self.is_callgrind |= !matches!(key, b"desc" | b"cmd" | b"events" | b"summary");
        match key {
            b"events" => self.take_events(value, sums)?,
            b"positions" => self.take_positions(value)?,
            b"creator" => {
                self.is_by_valgrind = value.starts_with(b"callgrind-");
                self.unfinished_scripts += u64::from(value.starts_with(b"xdebug"));
            }
            b"thread" => {
                value.clone_into(&mut self.thread);
                sums.threads = sums.threads.max(String::from_utf8_lossy(value).trim().parse().unwrap_or(0));
            }
            b"pid" => {
                self.next_phases.clear();
                self.dumped_threads.clear();
                self.is_inherited = false;
            }
            b"desc" => self.take_description(value, sums),
            b"cmd" => {
                self.has_command = true;
                sums.commands.number(Name::new(value));
            }
            b"part" => {
                if self.is_by_valgrind && self.unchecked.is_some() {
                    return Err("a part starts before the one above has its totals".into());
                }
                (self.phase, self.has_ended) = (None, false);
            }
            b"totals" => self.check(value, "totals", sums)?,
            // Callgrind's summary is only an estimate.
            b"summary" if !self.is_callgrind && self.unchecked.is_some() => self.check(value, "summary", sums)?,
            b"summary" => {
                self.has_ended |= !self.is_callgrind;
                self.unfinished_scripts = self.unfinished_scripts.saturating_sub(1);
            }
            _ => {}
        }
        Ok(())
    }

    fn take_events(&mut self, value: &[u8], sums: &mut Sums) -> Result<(), Fault> {
        self.has_events_line = true;
        // Valgrind once called the last level the second.
        let renamed = |event: &str| match event {
            "I2mr" | "D2mr" | "D2mw" => event.replace('2', "L"),
            _ => event.to_owned(),
        };
        let events: Vec<String> =
            Name::new(value).to_string().split_ascii_whitespace().take(MAX_EVENTS + 1).map(renamed).collect();
        if !(1..=MAX_EVENTS).contains(&events.len()) {
            return Err(format!("a profile has 1 to {MAX_EVENTS} events"));
        }
        if let Some(index) = (0..events.len()).find(|&index| events[..index].contains(&events[index])) {
            return Err(format!("the event {} is named twice", events[index]));
        }
        if sums.events.is_empty() {
            sums.events.clone_from(&events);
        }
        let index_of = |event: &str| sums.events.iter().position(|known| known == event);
        self.columns = events.iter().filter_map(|event| index_of(event)).collect();
        if self.columns.len() != events.len().max(sums.events.len()) {
            let (these, earlier) = (events.join(" "), sums.events.join(" "));
            return Err(format!("its events ({these}) differ from those before ({earlier}), so they cannot be added"));
        }
        self.access_events = accesses::EVENTS.map(index_of);
        Ok(())
    }

    fn take_positions(&mut self, value: &[u8]) -> Result<(), Fault> {
        let words: Vec<&[u8]> = value.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).collect();
        let find = |wanted: &[u8]| words.iter().position(|&word| word == wanted);
        if !(1..=MAX_POSITIONS).contains(&words.len())
            || words.iter().any(|word| !matches!(*word, b"instr" | b"bb" | b"line"))
        {
            return Err(format!("positions are some of instr, bb and line, not {}", shown(value)));
        }
        self.positions = Positions { count: words.len(), address: find(b"instr"), line: find(b"line") };
        Ok(())
    }

    fn take_description(&mut self, value: &[u8], sums: &mut Sums) {
        if let Some(trigger) = value.strip_prefix(b"Trigger:") {
            self.note_inheritance(trigger);
            self.phase = self.next_phases.get(&self.thread).copied().flatten();
            let mut number = |name: Option<Vec<u8>>| name.map(|name| sums.phases.number(Name::new(name)));
            match trigger.strip_prefix(b" Client Request: ").map(DumpLabel::decode) {
                Some(DumpLabel::Next(name)) => drop(self.next_phases.insert(self.thread.clone(), number(name))),
                Some(DumpLabel::Past(name)) => self.phase = number(name),
                Some(DumpLabel::Unmeasured(name)) => drop(sums.unmeasured.number(Name::new(name))),
                None => {}
            }
        } else if let [name, "cache:", size @ ..] =
            &Vec::from_iter(String::from_utf8_lossy(value).split_whitespace())[..]
            && !size.is_empty()
        {
            sums.caches.number(Name::new(format!("{}: {}", name.replace("L2", "LL"), size.join(" "))));
        }
    }

    /// It relies on the dumps that `cache --run` asks for.
    fn note_inheritance(&mut self, trigger: &[u8]) {
        let is_first_of_process = self.dumped_threads.is_empty();
        if is_first_of_process {
            self.is_forked = matches!(trigger.trim_ascii(), b"--dump-after=_Fork" | b"--dump-after=vfork");
        }
        let is_first_of_thread = self.dumped_threads.insert(self.thread.clone());
        self.is_inherited = self.is_forked && is_first_of_thread && !is_first_of_process;
    }

    fn check(&mut self, value: &[u8], key: &str, sums: &Sums) -> Result<(), Fault> {
        let mut stated = vec![0; sums.events.len()];
        counts(value, &self.columns, &mut stated)?;
        self.has_ended = true;
        let found = self.unchecked.take().unwrap_or_else(|| vec![0; stated.len()]);
        match (0..stated.len()).find(|&event| stated[event] != found[event]) {
            Some(event) => Err(format!(
                "the {key} line gives {} {}, but the lines above add up to {}; the file is damaged",
                stated[event], sums.events[event], found[event]
            )),
            None => Ok(()),
        }
    }

    /// Whether Valgrind wrote the file, and it lacks the line that Valgrind writes last.
    pub fn is_cut(&self) -> bool {
        let is_cachegrind = self.has_command && !self.is_callgrind;
        (self.is_by_valgrind || is_cachegrind) && (self.unchecked.is_some() || !self.has_ended)
    }
}
