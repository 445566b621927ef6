//! Knows CmdStan's programs, and their compiler, by their command lines.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use ppamltracer_fits::ProcessMemory;
use ppamltracer_format::path_of;

use crate::sys::inbox::{process_file, process_link};

/// CmdStan's methods that have no chains, each with its phase.
const OTHER_METHODS: [(&str, &str); 5] = [
    ("optimize", "fit"),
    ("variational", "fit"),
    ("pathfinder", "fit"),
    ("laplace", "fit"),
    ("generate_quantities", "predictive sampling"),
];
/// Every model's program writes this at the top of its files.
const MARK: &[u8] = b"stan_version_major";
/// A larger program is not searched for that.
const MAX_PROGRAM_LEN: u64 = 500_000_000;
/// It is set in the processes that Python or R start, which time those themselves.
const FRONT_END: &[u8] = b"PPAMLTRACER_AUTO_PARENT=";

pub enum Program {
    Sampler(Sampler),
    /// One whose whole life is a call of this phase.
    Other(&'static str),
}

pub struct Sampler {
    pub program: PathBuf,
    pub folder: PathBuf,
    /// One for each of its chains.
    pub outputs: Vec<PathBuf>,
}

fn words_of(pid: u32, file: &str) -> Vec<Vec<u8>> {
    process_file(pid, file).split(|&byte| byte == 0).map(<[u8]>::to_vec).collect()
}

fn has_method(words: &[Vec<u8>], method: &str) -> bool {
    words.iter().skip(1).any(|word| word.strip_prefix(b"method=").unwrap_or(word) == method.as_bytes())
}

/// The compiler's driver, which lives as long as all its passes.
fn is_compiler(words: &[Vec<u8>]) -> bool {
    let is_driver = words.first().is_some_and(|name| name.ends_with(b"++"));
    is_driver && words.iter().any(|word| word.ends_with(b"lib/stan_math/"))
}

fn phase_of(words: &[Vec<u8>]) -> Option<&'static str> {
    OTHER_METHODS.into_iter().find(|(method, _)| has_method(words, method)).map(|(_, phase)| phase)
}

/// A quick look, which may be wrong in saying yes.
pub fn may_matter(pid: u32) -> bool {
    let words = words_of(pid, "cmdline");
    has_method(&words, "sample") || phase_of(&words).is_some() || is_compiler(&words)
}

#[derive(Default)]
pub struct Programs {
    /// Whether each is a model's.
    known_files: HashMap<PathBuf, bool>,
    running: HashSet<u32>,
    /// Those that have said that they are leaving, and may not be gone yet.
    leaving: HashSet<u32>,
}

impl Programs {
    /// `None` for any other program, and for one that is known already.
    pub fn identify(&mut self, pid: u32) -> Option<Program> {
        if self.running.contains(&pid) || self.leaving.contains(&pid) {
            return None;
        }
        let (words, program) = (words_of(pid, "cmdline"), process_link(pid, "exe")?);
        let has_front_end = || words_of(pid, "environ").iter().any(|variable| variable.starts_with(FRONT_END));
        let found = if has_method(&words, "sample") && self.is_model(&program) {
            let folder = process_link(pid, "cwd")?;
            Program::Sampler(Sampler {
                outputs: outputs(&words).iter().map(|it| folder.join(it)).collect(),
                program,
                folder,
            })
        } else if is_compiler(&words) && !has_front_end() {
            Program::Other("compilation")
        } else {
            Program::Other(phase_of(&words).filter(|_| !has_front_end() && self.is_model(&program))?)
        };
        self.running.insert(pid);
        Some(found)
    }

    fn is_model(&mut self, program: &Path) -> bool {
        *self.known_files.entry(program.to_owned()).or_insert_with(|| {
            let is_small = fs::metadata(program).is_ok_and(|metadata| metadata.len() <= MAX_PROGRAM_LEN);
            is_small && fs::read(program).is_ok_and(|bytes| memchr::memmem::find(&bytes, MARK).is_some())
        })
    }

    pub fn is_running(&self, pid: u32) -> bool {
        self.running.contains(&pid)
    }

    pub fn is_busy(&self) -> bool {
        !self.running.is_empty()
    }

    pub fn note_exit(&mut self, pid: u32) {
        self.leaving.insert(pid);
    }

    /// Those that have ended since the last call.
    pub fn take_ended(&mut self) -> Vec<u32> {
        let is_gone = |pid: &u32| ProcessMemory::of(*pid).is_none();
        let ended = self.running.extract_if(|pid| self.leaving.contains(pid) || is_gone(pid)).collect();
        self.leaving.retain(|pid| !is_gone(pid));
        ended
    }
}

/// The files that a sampler with these arguments writes its chains to.
fn outputs(words: &[Vec<u8>]) -> Vec<PathBuf> {
    let number =
        |name: &[u8]| words.iter().find_map(|word| str::from_utf8(word.strip_prefix(name)?).ok()?.parse::<u32>().ok());
    // The data have a `file` too.
    let mut of_output = words.iter().skip_while(|word| *word != b"output").take_while(|word| *word != b"data");
    let given = of_output.find_map(|word| word.strip_prefix(b"file=")).unwrap_or(b"output.csv");
    let (chains, first) = (number(b"num_chains=").unwrap_or(1).min(u16::MAX.into()), number(b"id=").unwrap_or(1));
    // CmdStan adds its ending to a name that has none.
    let whole = |name: &[u8]| {
        Some(path_of(name).to_owned())
            .filter(|it| it.extension().is_some())
            .unwrap_or_else(|| path_of(name).with_extension("csv"))
    };
    if chains <= 1 {
        return vec![whole(given)];
    }
    if given.contains(&b',') {
        return given.split(|&byte| byte == b',').map(whole).collect();
    }
    let given = whole(given);
    let numbered = |id: u32| {
        let mut name = given.file_stem().unwrap_or_default().to_owned();
        name.push(format!("_{id}."));
        name.push(given.extension().unwrap_or_default());
        given.with_file_name(name)
    };
    (first..first.saturating_add(chains)).map(numbered).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_arguments_name_the_files() {
        let of = |line: &str| outputs(&Vec::from_iter(line.split(' ').map(|word| word.as_bytes().to_vec())));
        assert_eq!(of("m sample data file=d.json"), [Path::new("output.csv")]);
        assert_eq!(of("m sample output refresh=1 data file=d.json"), [Path::new("output.csv")]);
        assert_eq!(of("m id=3 sample num_chains=2 output file=a/b.csv"), ["a/b_3.csv", "a/b_4.csv"].map(Path::new));
        assert_eq!(of("m sample num_chains=2 output file=x.csv,y"), ["x.csv", "y.csv"].map(Path::new));
    }
}
