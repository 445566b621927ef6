//! pprof's format: a sample for each path of calls. The messages are the parts that we use of its `profile.proto`.

use std::collections::HashMap;
use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use super::output::{Output, cannot_write};
use crate::error::Result;
use crate::name::Name;
use crate::summary::{PhaseRow, Summary, TreeNode};

/// Numbers that stand for text are indexes into `strings`.
#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    measures: Vec<Measure>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
}

#[derive(Message)]
struct Measure {
    #[prost(uint64, tag = "1")]
    name: u64,
    #[prost(uint64, tag = "2")]
    unit: u64,
}

#[derive(Message)]
struct Sample {
    /// The innermost first.
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(message, optional, tag = "4")]
    line: Option<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    name: u64,
    #[prost(uint64, tag = "4")]
    file: u64,
    #[prost(uint32, tag = "5")]
    first_line: u32,
}

impl Profile {
    fn string(&mut self, text: impl ToString) -> u64 {
        self.strings.push(text.to_string());
        self.strings.len() as u64 - 1
    }

    /// Returns its id, which is also that of its one location.
    fn add_function(&mut self, phase: &PhaseRow, caveat: &str) -> u64 {
        let (id, number) = (self.functions.len() as u64 + 1, phase.line.unwrap_or(0));
        let name = self.string(format_args!("{}{caveat}", phase.name));
        let file = phase.file.as_ref().map_or(0, |file| self.string(file));
        self.functions.push(Function { id, name, file, first_line: number });
        self.locations.push(Location { id, line: Some(Line { function: id, number }) });
        id
    }
}

/// Each function's, by its phase and its caveat.
type Ids<'a> = HashMap<(&'a Name, &'a str), u64>;

pub fn write(summary: &Summary, output: &mut Output<'_>) -> Result<()> {
    let mut profile = Profile { strings: vec![String::new()], duration_ns: summary.wall_ns, ..Profile::default() };
    // The last is the one that pprof shows first.
    for (name, unit) in [("calls", "count"), ("wall", "nanoseconds")] {
        let measure = Measure { name: profile.string(name), unit: profile.string(unit) };
        profile.measures.push(measure);
    }
    let (roots, mut ids) = (summary.tree.as_deref().unwrap_or_default(), Ids::new());
    let phases = HashMap::<_, _>::from_iter(summary.phases.iter().map(|phase| (&phase.name, phase)));
    let mut to_visit = Vec::from_iter(roots);
    while let Some(node) = to_visit.pop() {
        to_visit.extend(&node.children);
        if let Some(phase) = phases.get(&node.name) {
            ids.entry((&node.name, node.caveat())).or_insert_with(|| profile.add_function(phase, node.caveat()));
        }
    }
    let mut out = GzEncoder::new(&mut *output.out, Compression::default());
    let written =
        out.write_all(&profile.encode_to_vec()).and_then(|()| write_samples(roots, &ids, &mut Vec::new(), &mut out));
    written.and_then(|()| out.try_finish()).map_err(|cause| cannot_write(output.name, cause))
}

/// Messages that follow each other are read as one, so the samples need not be held.
fn write_samples(nodes: &[TreeNode], ids: &Ids<'_>, path: &mut Vec<u64>, out: &mut impl Write) -> io::Result<()> {
    for (node, &id) in nodes.iter().filter_map(|node| Some((node, ids.get(&(&node.name, node.caveat()))?))) {
        path.push(id);
        let sample = Sample { locations: path.iter().rev().copied().collect(), values: vec![node.calls, node.self_ns] };
        out.write_all(&Profile { samples: vec![sample], ..Profile::default() }.encode_to_vec())?;
        write_samples(&node.children, ids, path, out)?;
        path.pop();
    }
    Ok(())
}
