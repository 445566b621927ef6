//! From files to a profile.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use flate2::bufread::MultiGzDecoder;
use ppamltracer_core::store::OnFile;
use ppamltracer_format::recognise::without_byte_order_mark;

use super::assemble;
use super::parse::Parser;
use super::profile::{Phase, Profile};
use super::sums::Sums;
use super::words::Fault;
use crate::error::{Error, Result};
use crate::name::Name;
use crate::otf::lines::{Lines, expansion_limit, invalid};
use crate::sniff;

const GZIP: &[u8] = b"\x1f\x8b";

/// Whether a file that may be a source or a profile is the latter: it starts like one, or is gzipped or a pipe.
pub fn is_profile(path: &Path) -> bool {
    if !path.is_file() {
        return path.exists() && !path.is_dir();
    }
    let (start, mut sums) = (sniff::start_of(path).unwrap_or_default(), Sums::default());
    let mut parser = Parser::new(&mut sums, None);
    let mut lines = without_byte_order_mark(&start).split(|&byte| byte == b'\n');
    while !parser.header.has_events_line && lines.next().is_some_and(|line| parser.take_line(line).is_ok()) {}
    start.starts_with(GZIP) || !parser.header.columns.is_empty()
}

/// Adds profiles up.
#[derive(Default)]
pub struct Reader {
    sums: Sums,
    empty_files: Vec<PathBuf>,
    oldest: Option<SystemTime>,
    unwanted_phases: HashSet<Name>,
    warnings: Vec<String>,
}

impl Reader {
    /// Adds a file, which may be gzipped. After a failure, the sums are of no use.
    pub fn add(&mut self, path: &Path) -> Result<()> {
        self.read(path, None)
    }

    /// Adds a file's costs to one phase, and to nothing else.
    pub fn add_to_phase(&mut self, path: &Path, phase: &Name) -> Result<()> {
        let phase = self.sums.phases.number(phase.clone());
        self.read(path, Some(phase))
    }

    /// The phases that dumps have been labelled with.
    pub fn phases(&self) -> &[Name] {
        &self.sums.phases.keys
    }

    /// Leaves the phases so far out of the profile, unless they are wanted.
    pub fn keep_phases(&mut self, is_wanted: impl Fn(&Name) -> bool) {
        self.unwanted_phases.extend(self.sums.phases.keys.iter().filter(|name| !is_wanted(name)).cloned());
    }

    /// From now on, the dynamic loader's costs are no part of a phase. The tracer causes some, and the rest come once.
    pub fn leave_loader_out_of_phases(&mut self) {
        self.sums.phases_lack_loader = true;
    }

    /// Adds to the profile's warnings.
    pub fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }

    /// Forgets the instructions so far, for a use that needs no table by size.
    pub fn skip_access_sizes(&mut self) {
        self.sums.accesses = Default::default();
    }

    /// When the oldest file was written.
    pub fn oldest(&self) -> Option<SystemTime> {
        self.oldest
    }

    /// If a program gave up dumping, forgets its phases' partial costs, and returns all phases.
    pub fn take_unmeasured_phases(&mut self) -> Vec<Name> {
        let mut unmeasured = std::mem::take(&mut self.sums.unmeasured);
        if !unmeasured.keys.is_empty() {
            std::mem::take(&mut self.sums.phases).keys.into_iter().for_each(|name| _ = unmeasured.number(name));
            self.sums.phase_points = Default::default();
        }
        unmeasured.keys
    }

    fn read(&mut self, path: &Path, only_phase: Option<u32>) -> Result<()> {
        let file = File::open(path).on("read", path)?;
        let metadata = file.metadata().on("read", path)?;
        self.oldest = self.oldest.into_iter().chain(metadata.modified().ok()).min();
        let mut file = BufReader::new(file);
        let start = file.fill_buf().on("read", path)?;
        if start.is_empty() {
            self.empty_files.push(path.to_owned());
            return Ok(());
        }
        let lines = match start.starts_with(GZIP) {
            true => Lines::new(Box::new(MultiGzDecoder::new(file)) as Box<dyn Read>)
                .at_most(expansion_limit(metadata.len())),
            false => Lines::new(Box::new(file) as _),
        };
        let (mut parser, mut number) = (Parser::new(&mut self.sums, only_phase), 0);
        let (mut is_at_fault, mut first_nameless) = (false, None);
        let mut take = |line: &[u8]| {
            number += 1;
            let taken = parser.take_line(line);
            first_nameless = first_nameless.or(parser.nameless.as_ref().map(|_| number));
            taken.map_err(|fault: Fault| {
                is_at_fault = true;
                invalid(format!("line {number}: {fault}"))
            })
        };
        let read = lines.for_each(|text| each_line(text, &mut take));
        let read = read.and_then(|end| if end.rest.is_empty() { Ok(()) } else { take(&end.rest) });
        let is_profile =
            parser.header.has_events_line || parser.header.is_cut() || (is_at_fault && sniff::has_events_line(path));
        if let Some((line, fault)) = first_nameless.zip(parser.nameless) {
            if !parser.is_unmangled {
                return Err(Error::about(path, format!("line {line}: {fault}")));
            }
            let cause = "Callgrind leaves out some names under --mangle-names=no; their costs are shown under ???";
            self.warnings.push(format!("{}: {cause}", path.display()));
        }
        if parser.header.unfinished_scripts > 0 {
            self.warnings
                .push(format!("{}: a script did not run to its end, so its open calls are missing", path.display()));
        }
        match read {
            Err(error) if !is_at_fault => Err(error).on("read", path)?,
            Err(error) if is_profile => Err(Error::about(path, error)),
            _ if !is_profile => {
                Err(Error::about(path, format!("this is not a Cachegrind or Callgrind profile{}", sniff::aside(path))))
            }
            _ if parser.is_in_call || parser.header.is_cut() => Err(Error::about(
                path,
                format!("line {number}: the profile is cut short here; was Valgrind killed, or the disk full?"),
            )),
            _ => Ok(()),
        }
    }

    /// Fails if no file had anything in it.
    pub fn finish(mut self) -> Result<Profile> {
        if self.sums.events.is_empty() {
            let cause = "it is empty. Callgrind writes at the program's end, and with --separate-threads=yes to NAME-01 and so on";
            return Err(Error::about(
                self.empty_files.first().map_or(Path::new("the profile"), PathBuf::as_path),
                cause,
            ));
        }
        let mut warnings = std::mem::take(&mut self.warnings);
        warnings.extend(self.empty_files.iter().map(|path| format!("{} is empty", path.display())));
        if !self.take_unmeasured_phases().is_empty() {
            warnings.push(
                "the program's phases were measured by toggling, in runs that a saved profile does not hold".to_owned(),
            );
        }
        let sums = &self.sums;
        let mut caches: Vec<_> =
            sums.caches.keys.iter().map(|cache| cache.as_bytes().split(|&byte| byte == b':').next()).collect();
        caches.sort_unstable();
        if caches.windows(2).any(|pair| pair[0] == pair[1]) {
            warnings.push("the profiles simulate different caches, so their misses should not be added".to_owned());
        }
        let mut profile = assemble::profile(sums, self.oldest, warnings);
        profile.phases.retain(|phase| !self.unwanted_phases.contains(&phase.name));
        let exceeds = |phase: &&Phase| {
            phase.costs.counts().zip(profile.totals.counts()).any(|(part, all)| part > all + all / 10 + 1000)
        };
        let doubt = |phase: &Phase| {
            format!(
                "{} has more costs than the whole program, which did not do the same in each run",
                phase.name.quoted()
            )
        };
        profile.warnings.extend(profile.phases.iter().filter(exceeds).map(doubt));
        Ok(profile)
    }
}

fn each_line(text: &[u8], take: &mut impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text).try_for_each(|end| take(&text[std::mem::replace(&mut start, end + 1)..end]))
}
