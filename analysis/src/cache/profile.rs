//! What profiles add up to.

use serde::Serialize;

use super::costs::Costs;
use crate::name::Name;

/// What the profiles add up to. Each cost counts once, where it arose: callers get none of it.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The version of this shape.
    pub format: u32,
    /// The programs that were run.
    pub commands: Vec<Name>,
    /// The simulated caches, as the profiles describe them.
    pub caches: Vec<Name>,
    /// Over the whole program.
    pub totals: Costs,
    /// In a difference, the earlier profile's totals.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Costs>,
    /// How many different places have costs: a place is a function's line in one file.
    pub program_points: usize,
    /// Those with costs.
    pub functions: Vec<Function>,
    /// Those with costs, by file and number.
    pub lines: Vec<Line>,
    /// Phases, each without the phases nested in it.
    pub phases: Vec<Phase>,
    /// By increasing size, if the profiles have costs for each instruction.
    pub access_sizes: Vec<AccessSize>,
    /// What affects how the figures should be read.
    pub warnings: Vec<String>,
    /// The most that any process had at once, or 0 if the profiles do not say.
    #[serde(skip)]
    pub threads: u32,
}

/// One function.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Function {
    /// Its name.
    pub name: Name,
    /// Its file. Cachegrind gives code that was inlined from another file a row of its own.
    pub file: Name,
    /// The program or library that holds it, where the profile says.
    pub object: Option<Name>,
    /// The first of its lines with costs.
    pub line: Option<u32>,
    /// Its own, with all that was inlined in it.
    pub costs: Costs,
    /// The parts of those that were inlined from other files, where the profile says.
    pub inlined: Vec<Inlined>,
    /// In a difference, its earlier costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Costs>,
}

/// A function's costs in another file.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Inlined {
    pub file: Name,
    pub costs: Costs,
}

/// One line of source, over all functions. File `???` and line 0 mean unknown.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Line {
    pub file: Name,
    pub line: u32,
    pub costs: Costs,
    /// In a difference, its earlier costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Costs>,
}

/// What a thread did while this phase was its innermost.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Phase {
    pub name: Name,
    pub costs: Costs,
    pub lines: Vec<Line>,
    /// In a difference, its earlier costs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Costs>,
}

/// The accesses of one size.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct AccessSize {
    /// `None` for those whose instructions could not be decoded.
    pub bytes: Option<usize>,
    /// How many read.
    pub reads: i128,
    /// How many wrote.
    pub writes: i128,
    /// The reads that missed the first-level cache.
    pub read_misses: i128,
    /// The writes that did.
    pub write_misses: i128,
    /// The reads that missed the last-level cache.
    pub last_level_read_misses: i128,
    /// The writes that did.
    pub last_level_write_misses: i128,
}

/// What a comparison of counts must say if a process had that many threads.
pub fn warning_of_threads(threads: u32) -> Option<String> {
    (threads > 1).then(|| {
        format!(
            "the program ran {threads} threads, which take turns differently in each run. That alone can change the \
             misses, and it can change every count of a thread that waits; compare the program with itself to see by how much"
        )
    })
}

impl Profile {
    /// Whether it tells a change, in which costs may be negative and shares mean nothing.
    pub fn is_difference(&self) -> bool {
        // cg_diff puts everything on line 0. Other programs have negative costs too, such as memory that is freed.
        let is_negative = |function: &Function| function.costs.counts().any(|count| count < 0);
        self.before.is_some()
            || (self.lines.iter().all(|line| line.line == 0) && self.functions.iter().any(is_negative))
    }
}
