//! Runs of a sampler, kept as notes: a `fit`, each of its `chain`s, their `progress`, and its `fit_end`.
//!
//! Moments are nanoseconds since 1970, so a merge need not shift them. While a chain runs, its latest progress is in the
//! writer's [`board`](crate::board).

use crate::fact::{Place, placed};
use crate::note::Note;

/// A writer numbers its fits from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FitId {
    pub writer: u32,
    pub number: u32,
}

/// One run of a sampler.
#[derive(Clone, Debug, Default)]
pub struct FitEntry {
    pub name: Option<String>,
    pub library: Option<String>,
    /// Where the user called the sampler.
    pub place: Place,
    pub began_ns: u64,
    /// Its process's memory at that moment.
    pub resident_bytes: Option<u64>,
    pub chains: Vec<ChainEntry>,
    /// The latest. A fit whose chains report again after it has gone on.
    pub end: Option<FitEnd>,
    /// `run` has added it to the samplers' counters.
    pub is_counted: bool,
}

#[derive(Clone, Debug, Default)]
pub struct ChainEntry {
    pub name: String,
    /// It advances together with the chain before it, so their time counts once.
    pub is_in_step: bool,
    pub state: ChainState,
}

#[derive(Clone, Debug, Default)]
pub struct FitEnd {
    pub at_ns: u64,
    /// The sampler ended with an error.
    pub has_failed: bool,
    pub diagnosis: Diagnosis,
    /// The JSON of an `Evidence`, which only those who report fits and the readers understand.
    pub evidence: Option<String>,
}

/// The worst of each figure over a fit's parameters.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Diagnosis {
    pub ess_bulk: Option<f64>,
    pub ess_tail: Option<f64>,
    /// It is infinite if a parameter never moves.
    pub r_hat: Option<f64>,
    /// The parameter that has the fewest effective samples.
    pub worst_parameter: Option<String>,
}

/// How far a chain has got. `None` is for what its sampler has not said.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChainState {
    /// Counts its changes, so that a reader can tell the later of two states.
    pub version: u64,
    /// `None` until it starts.
    pub reported_ns: Option<u64>,
    /// With those of warm-up.
    pub iterations: Option<u64>,
    pub planned_iterations: Option<u64>,
    pub planned_warm_up: Option<u64>,
    pub gradients: Option<u64>,
    /// The part of its time in which gradients were counted.
    pub gradient_ns: Option<u64>,
    /// These two are counted after warm-up.
    pub divergences: Option<u64>,
    pub max_depth_draws: Option<u64>,
    pub sampler_ns: Option<u64>,
    pub warm_up_ns: Option<u64>,
    pub sampling_ns: Option<u64>,
    /// The process that runs it, if that is not the writer's, and what that process has used.
    pub pid: Option<u64>,
    pub cpu_ns: Option<u64>,
    pub peak_bytes: Option<u64>,
    /// The peak memory of the writer's own process: as the chain started, at its last report of warm-up, and lately.
    pub first_own_peak: Option<u64>,
    pub warm_own_peak: Option<u64>,
    pub last_own_peak: Option<u64>,
    /// The wall time of an iteration, lately.
    pub recent_iteration_ns: Option<f64>,
    /// The mean over its current stage.
    pub gradients_per_draw: Option<f64>,
    pub step_size: Option<f64>,
    pub e_bfmi: Option<f64>,
}

impl ChainState {
    pub const COUNTS: usize = 17;
    pub(crate) const RATIOS: usize = 4;

    /// Its whole numbers, with their names in a note. The order is that of a board's words.
    pub fn counts(&mut self) -> [(&'static str, &mut Option<u64>); Self::COUNTS] {
        [
            ("at", &mut self.reported_ns),
            ("iterations", &mut self.iterations),
            ("planned", &mut self.planned_iterations),
            ("warm_up", &mut self.planned_warm_up),
            ("gradients", &mut self.gradients),
            ("gradient_ns", &mut self.gradient_ns),
            ("divergences", &mut self.divergences),
            ("max_depth", &mut self.max_depth_draws),
            ("ns", &mut self.sampler_ns),
            ("warm_up_ns", &mut self.warm_up_ns),
            ("sampling_ns", &mut self.sampling_ns),
            ("pid", &mut self.pid),
            ("cpu_ns", &mut self.cpu_ns),
            ("peak_bytes", &mut self.peak_bytes),
            ("first_own_peak", &mut self.first_own_peak),
            ("warm_own_peak", &mut self.warm_own_peak),
            ("last_own_peak", &mut self.last_own_peak),
        ]
    }

    /// The same for its other numbers.
    pub fn ratios(&mut self) -> [(&'static str, &mut Option<f64>); Self::RATIOS] {
        [
            ("recent_ns", &mut self.recent_iteration_ns),
            ("gradients_per_draw", &mut self.gradients_per_draw),
            ("step_size", &mut self.step_size),
            ("e_bfmi", &mut self.e_bfmi),
        ]
    }

    /// Whether it has made all the iterations that were planned.
    pub fn is_complete(&self) -> bool {
        self.planned_iterations.is_some() && self.iterations >= self.planned_iterations
    }

    /// Whether its next iteration is one of warm-up.
    pub fn is_warming_up(&self) -> bool {
        self.iterations.unwrap_or(0) < self.planned_warm_up.unwrap_or(0)
    }
}

/// What one note says of a fit.
#[derive(Clone, Debug)]
pub enum FitNews {
    Begun { name: Option<String>, library: Option<String>, place: Place, at_ns: u64, resident_bytes: Option<u64> },
    Chain { name: String, is_in_step: bool },
    Progress { chain: u32, state: Box<ChainState> },
    Ended(FitEnd),
    Counted,
}

impl FitNews {
    pub fn note(&self, id: FitId) -> Note {
        let about = |kind| Note::new(kind).number("writer", id.writer).number("fit", id.number);
        match self {
            Self::Begun { name, library, place, at_ns, resident_bytes } => {
                let note = about("fit").number("at", at_ns).optional("name", name.as_ref());
                let note = note.optional_number("resident", *resident_bytes);
                placed(note.optional("library", library.as_ref()), place)
            }
            Self::Chain { name, is_in_step } => about("chain").text("name", name).flag("in_step", *is_in_step),
            Self::Progress { chain, state } => {
                let mut note = about("progress").number("chain", chain).number("version", state.version);
                let mut state = **state;
                for (field, count) in state.counts() {
                    note = note.optional_number(field, *count);
                }
                for (field, ratio) in state.ratios() {
                    note = note.optional_number(field, *ratio);
                }
                note
            }
            Self::Ended(FitEnd { at_ns, has_failed, diagnosis, evidence }) => about("fit_end")
                .number("at", at_ns)
                .flag("failed", *has_failed)
                .optional_number("ess_bulk", diagnosis.ess_bulk)
                .optional_number("ess_tail", diagnosis.ess_tail)
                .optional_number("r_hat", diagnosis.r_hat)
                .optional("worst", diagnosis.worst_parameter.as_ref())
                .optional("evidence", evidence.as_ref()),
            Self::Counted => about("counted"),
        }
    }

    /// `None` for any other note.
    pub fn of(note: &Note) -> Option<(FitId, Self)> {
        let news = match note.kind() {
            "fit" => Self::Begun {
                name: note.string("name"),
                library: note.string("library"),
                place: note.string("file").zip(note.get("line")),
                at_ns: note.get("at")?,
                resident_bytes: note.get("resident"),
            },
            "chain" => Self::Chain { name: note.string("name")?, is_in_step: note.has("in_step") },
            "progress" => {
                let mut state = ChainState { version: note.get("version")?, ..ChainState::default() };
                for (field, count) in state.counts() {
                    *count = note.get(field);
                }
                for (field, ratio) in state.ratios() {
                    *ratio = note.get(field);
                }
                Self::Progress { chain: note.get("chain")?, state: Box::new(state) }
            }
            "fit_end" => {
                let diagnosis = Diagnosis {
                    ess_bulk: note.get("ess_bulk"),
                    ess_tail: note.get("ess_tail"),
                    r_hat: note.get("r_hat"),
                    worst_parameter: note.string("worst"),
                };
                let (has_failed, evidence) = (note.has("failed"), note.string("evidence"));
                Self::Ended(FitEnd { at_ns: note.get("at")?, has_failed, diagnosis, evidence })
            }
            "counted" => Self::Counted,
            _ => return None,
        };
        Some((FitId { writer: note.get("writer")?, number: note.get("fit")? }, news))
    }
}

impl FitEntry {
    /// News of a chain that it does not have is ignored.
    pub fn take_in(&mut self, news: FitNews) {
        match news {
            FitNews::Begun { name, library, place, at_ns, resident_bytes } => {
                self.resident_bytes = resident_bytes;
                self.name = name;
                self.library = library;
                self.place = place;
                self.began_ns = at_ns;
            }
            FitNews::Chain { name, is_in_step } => {
                self.chains.push(ChainEntry { name, is_in_step, state: ChainState::default() });
            }
            FitNews::Progress { chain, state } => {
                if let Some(known) = self.chains.get_mut(chain as usize)
                    && state.version > known.state.version
                {
                    known.state = *state;
                }
            }
            FitNews::Ended(end) => self.end = Some(end),
            FitNews::Counted => self.is_counted = true,
        }
    }

    /// All that is needed to make it again.
    pub(crate) fn as_news(&self) -> Vec<FitNews> {
        let Self { name, library, place, began_ns, resident_bytes, chains, end, is_counted } = self.clone();
        let mut news = vec![FitNews::Begun { name, library, place, at_ns: began_ns, resident_bytes }];
        for (chain, ChainEntry { name, is_in_step, state }) in (0..).zip(chains) {
            news.push(FitNews::Chain { name, is_in_step });
            news.push(FitNews::Progress { chain, state: Box::new(state) });
        }
        news.extend(end.map(FitNews::Ended));
        news.extend(is_counted.then_some(FitNews::Counted));
        news
    }

    /// Its end, unless it has gone on since.
    pub fn last_end(&self) -> Option<&FitEnd> {
        self.end.as_ref().filter(|end| self.chains.iter().all(|chain| chain.state.reported_ns <= Some(end.at_ns)))
    }
}
