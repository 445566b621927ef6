//! What `--auto=lines` has measured of a model. Each [`GradientNote`] is the JSON of a `Fact::Gradient`.

use serde::{Deserialize, Serialize};

use crate::fact::Place;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradientNote {
    Model(Model),
    /// It belongs to the last `Model`.
    Line(Line),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Model {
    pub name: String,
    /// What has compiled it, such as `Numba`.
    pub backend: String,
    /// When the fit began whose data and draws were used, in nanoseconds since 1970.
    pub fit_began_ns: Option<u64>,
    /// At how many of that fit's draws it was measured. With none, it was at a starting point.
    pub draws: u64,
    /// What calling the compiled function costs. No line has that.
    pub call_ns: f64,
    /// How long the measuring has kept the program from ending.
    pub delay_ns: u64,
    /// The user has asked for the variables, and not for the lines.
    pub by_variable: bool,
    /// How often the run has computed a draw's quantities, and the transformed data.
    pub saved_draws: u64,
    pub data_loads: u64,
}

/// A line of the model's source, or all that has no line. One without costs is only there to be shown among the others.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Line {
    pub place: Place,
    pub text: String,
    /// Those that it declares.
    pub variables: Vec<String>,
    /// The functions that it calls, where its costs name no operation.
    pub functions: Vec<String>,
    /// The term of a formula that it was generated from.
    pub term: Option<String>,
    pub vectorised: Option<Vectorised>,
    pub repeats: Option<DuplicateRows>,
    pub costs: Vec<Cost>,
}

/// One statement that does the same as a loop.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vectorised {
    pub loop_line: u32,
    pub code: String,
}

/// The rows of an observed variable. Equal ones have the same density at any values of the parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DuplicateRows {
    pub variable: String,
    pub rows: u64,
    pub distinct: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Cost {
    pub work: CostKind,
    pub operation: Option<String>,
    /// The variable in whose density it is.
    pub variable: Option<String>,
    /// It is an estimated part of an operation that the compiler has made of several lines.
    pub is_fused: bool,
    pub ns: f64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostKind {
    /// Computing the density, in one gradient.
    #[default]
    Forward,
    /// Computing its derivatives.
    Reverse,
    /// Computing what is saved of one draw.
    Draw,
    /// Reading and transforming the data, once.
    Data,
}
