//! What a fit's draws, its model and its threads show, beyond the diagnostics. The rules for findings are judged on this.
//!
//! It is kept as JSON, in a field of the fit's end. It has no estimate of any parameter, and all its numbers are finite.

use serde::{Deserialize, Serialize};

use crate::fact::Place;

/// From so many gradients a draw, trajectories count as long, and a ridge is worth a wider search.
pub const LONG_TRAJECTORY: f64 = 20.0;

/// The steps of a trajectory: as counted, or else those that a quarter turn in a posterior of unit width takes.
pub fn trajectory_steps(gradients_per_draw: Option<f64>, step_size: Option<f64>) -> Option<f64> {
    gradients_per_draw.or(step_size.filter(|&size| size > 0.0).map(|size| std::f64::consts::FRAC_PI_2 / size))
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Evidence {
    /// The library that the user called, which may have had another do the sampling.
    pub caller: Option<String>,
    /// The library in which the model is written, if an adapter has described the model.
    pub language: Option<String>,
    /// How many scalars were diagnosed, and from how many chains of how many draws.
    pub parameters: u64,
    pub chains: u64,
    pub draws: u64,
    /// How many of those draws are known to have diverged. Thinning leaves this count where it loses the whole one.
    pub divergent_draws: u64,
    /// How many of the scalars are free and continuous.
    pub free_parameters: u64,
    /// Some parameters are whole numbers, so the chains' time is not all that of gradients.
    pub has_discrete: bool,
    /// The worst element of each of the worst variables, the worst first.
    pub suspects: Vec<Suspect>,
    /// The effective samples of the first suspect in a typical chain, taken by itself.
    pub lone_chain_ess: Option<f64>,
    /// The chains of the first suspect.
    pub traces: Option<Picture>,
    /// The ranks of the chains in which most parameters hardly move.
    pub still_chains: Vec<usize>,
    /// Parameters that never move in one of the other chains, one for each variable.
    pub still_parameters: Vec<Element>,
    /// The strongest first.
    pub squeezes: Vec<Squeeze>,
    pub ridge: Option<Ridge>,
    /// The variables that are named here, and the observed one that has the most data.
    pub variables: Vec<Variable>,
    pub fallbacks: Vec<Fallback>,
    pub load: Option<Load>,
    /// Its chains have stood still for a good part of their time, while the program did something else.
    pub has_paused: bool,
}

/// One scalar of a variable, or a row or a column of it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
pub struct Element {
    pub variable: String,
    /// Such as `b[3]`.
    pub label: String,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Suspect {
    pub element: Element,
    pub ess_bulk: f64,
    /// `None` if it never moves.
    pub r_hat: Option<f64>,
}

/// A variable as the model declares it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Variable {
    pub name: String,
    pub place: Place,
    pub shape: Vec<usize>,
    /// Its distribution, such as `Normal`.
    pub family: Option<String>,
    pub support: Support,
    pub is_observed: bool,
    /// The free variables on which its spread may depend, if the adapter can tell.
    pub scales: Option<Vec<String>>,
    pub spelling: Option<Spelling>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Support {
    Real,
    Positive,
    /// Its elements constrain each other, as in a simplex or an ordered vector.
    Joint,
    #[default]
    Other,
}

/// The parts of `target = callee("name", location, scale, others)`, as the user's source has them.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Spelling {
    pub target: Option<String>,
    pub callee: String,
    pub location: Option<String>,
    pub scale: Option<String>,
    pub others: Vec<String>,
    /// In Stan, the expression for the length in its declaration.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub length: Option<String>,
}

/// How the spread of a group's elements goes with another parameter, from draw to draw.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Squeeze {
    pub group: Element,
    pub scale: Element,
    /// Between the logarithms of the spread and of the scale.
    pub correlation: f64,
    /// The spread in the tenth of the draws where the scale is greatest, over that in the tenth where it is least.
    pub ratio: f64,
    /// The model says that the group's spread may depend on the scale.
    pub is_declared: bool,
    /// The group's spread is about 1, and shrinks by as much as the scale grows, so the model multiplies the two.
    pub is_standardised: bool,
    /// The spread goes with the scale itself, and not with its inverse or its exponential.
    pub is_proportional: bool,
    /// The scalar that trades off against the group's mean, if one does.
    pub location: Option<String>,
    pub scale_ess: f64,
    pub picture: Option<Picture>,
}

/// A direction in which the posterior is far narrower than in others, even with each parameter scaled by itself.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Ridge {
    /// The standard deviation in the widest direction over that in the narrowest.
    pub ratio: f64,
    /// The variables that take part, those that are held most tightly first.
    pub members: Vec<String>,
    /// The two elements that show it best, and their correlation.
    pub pair: [Element; 2],
    pub correlation: f64,
    pub kind: RidgeKind,
    pub picture: Option<Picture>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RidgeKind {
    /// The pair are an intercept and the slope of this predictor.
    Uncentred(Predictor),
    /// They are the slopes of two predictors that have this correlation.
    Collinear { names: [Option<String>; 2], correlation: f64 },
    /// They are not correlated, but the second is far narrower than a sampler's adaptation may expect. The ratio is of their
    /// standard deviations, and the predictor is the one that has the greatest.
    Unscaled(Option<Predictor>),
    /// Their logarithms lie on the ridge.
    Product,
    /// The first changes by this much when the second grows by 1, and no predictor explains that.
    Linear { coefficient: f64 },
}

/// A column of the model's data.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Predictor {
    pub name: Option<String>,
    pub mean: f64,
    pub deviation: f64,
}

/// Some draws, in hundredths of a standard deviation from their mean.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Picture {
    /// Two parameters, and the ranks of the points that are divergent draws.
    Pair { labels: [String; 2], x: Vec<i16>, y: Vec<i16>, divergent: Vec<usize> },
    /// One parameter, evenly thinned.
    Traces { label: String, chains: Vec<Vec<i16>> },
}

/// A part of the model's density that does not run as compiled code.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Fallback {
    /// What the user calls it.
    pub name: String,
    pub kind: FallbackKind,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FallbackKind {
    /// One of PyTensor's operations that has only Python code.
    #[default]
    Operation,
    /// JAX calls back into Python.
    Callback,
    /// Nothing is compiled at all.
    Interpreter,
}

/// How a fit has used the machine.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Load {
    /// How many cores its process may use.
    pub cores: u32,
    /// How many threads were running or waiting for a core, on average while it sampled.
    pub threads: Option<f64>,
    /// That time over the part of it in which they ran.
    pub crowding: Option<f64>,
}
