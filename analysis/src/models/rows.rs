//! What a summary says of a model's gradient.

use serde::Serialize;

use crate::name::Name;

/// A model's gradient, as measured apart from the run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ModelRow {
    /// What it is called.
    pub name: Name,
    /// What has compiled it.
    pub backend: Option<Name>,
    /// The fit whose data and draws were used.
    pub fit: Option<Name>,
    /// At how many of those draws it was measured. With none, it was at a starting point.
    pub draws: u64,
    /// One gradient of its whole log density.
    pub gradient_ns: u64,
    /// That fit's own time for each gradient, with all else that a step does.
    pub run_gradient_ns: Option<u64>,
    /// The sum of its variables' gradients.
    pub sum_ns: u64,
    /// What calling a compiled function costs. All these figures leave that out.
    pub call_ns: u64,
    /// The dearest first. Their shares add up to 1.
    pub lines: Vec<ModelLine>,
    /// The same costs by variable, the dearest first.
    pub variables: Vec<VariableRow>,
    /// What Stan computes for each saved draw, the dearest first.
    pub generated_quantities: Vec<OtherLine>,
    /// What Stan computes as it loads the data, the dearest first.
    pub transformed_data: Vec<OtherLine>,
    /// The lines of its source in their order.
    #[serde(skip)]
    pub listing: Vec<ListedLine>,
    /// The user has asked for the variables, and not for the lines.
    #[serde(skip)]
    pub by_variable: bool,
    /// How long the measuring has kept the program from ending.
    #[serde(skip)]
    pub(crate) delay_ns: u64,
}

impl ModelRow {
    /// That of its dearest line that has one, if that line is a notable part of the whole.
    pub fn remedy(&self) -> Option<&str> {
        const LEAST_SHARE: f64 = 0.15;
        self.lines.iter().take_while(|line| line.share >= LEAST_SHARE).find_map(|line| line.remedy.as_deref())
    }
}

/// A line of a model's source.
#[derive(Clone, Debug)]
pub struct ListedLine {
    /// The source file.
    pub file: Name,
    /// Its number there.
    pub number: u32,
    /// Its text.
    pub text: String,
}

/// One line's part of a gradient. All that has no line is one row.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ModelLine {
    /// The source file.
    pub file: Option<Name>,
    /// The line there.
    pub line: Option<u32>,
    /// A fraction of the whole gradient.
    pub share: f64,
    /// Its time in one gradient, without the lines of the functions that it calls.
    pub gradient_ns: u64,
    /// The part of that in computing the density.
    pub forward_ns: u64,
    /// The part in computing its derivatives.
    pub reverse_ns: u64,
    /// Much of it is an estimated part of work that the compiler has fused with other lines'.
    pub fused: bool,
    /// Its dearest operations. For Stan, the functions that it calls.
    pub operations: Vec<String>,
    /// Its text.
    pub source: String,
    /// The term of a formula that it was generated from.
    pub term: Option<String>,
    /// What is sure to make it cheaper. Any lines after the first are code.
    pub remedy: Option<String>,
}

/// A line that runs outside the gradient.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct OtherLine {
    /// The source file.
    pub file: Option<Name>,
    /// The line there.
    pub line: Option<u32>,
    /// For one draw, or for one loading of the data.
    pub each_ns: u64,
    /// In the whole fit, over all chains.
    pub run_ns: u64,
    /// Its text.
    pub source: String,
}

/// What a variable's own line costs. The lines that declare no variable are one row.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct VariableRow {
    /// Its name.
    pub name: Name,
    /// Its time in one gradient.
    pub gradient_ns: u64,
    /// The file that declares it.
    pub file: Option<Name>,
    /// Its line there.
    pub line: Option<u32>,
}
