//! What `ppamltracer cache --run` tells a program under Callgrind, and what it hears back.

use crate::note::Note;

/// Holds a [`AttributionMethod`].
pub const METHOD_VARIABLE: &str = "PPAMLTRACER_CALLGRIND";
/// A name is cut to this in a label, which Valgrind copies to its stack.
const MAX_NAME_LEN: usize = 1000;

/// How costs get to their phases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AttributionMethod {
    /// A dump wherever a thread's innermost phase changes.
    Dump,
    /// The same, until that proves too slow.
    DumpWhilePractical,
    /// Dumping is given up from the start, so only the phases' names come back.
    ListPhases,
    /// Costs are collected only while the phase of this name is innermost.
    Toggle(Vec<u8>),
}

impl AttributionMethod {
    /// The value for [`METHOD_VARIABLE`].
    pub fn encode(&self) -> String {
        match self {
            Self::Dump => Note::new("dump"),
            Self::DumpWhilePractical => Note::new("try-dump"),
            Self::ListPhases => Note::new("list"),
            Self::Toggle(name) => Note::new("toggle").text("name", shortened(name)),
        }
        .to_string()
    }

    pub fn decode(text: &[u8]) -> Option<Self> {
        let note = Note::parse(text)?;
        match note.kind() {
            "dump" => Some(Self::Dump),
            "try-dump" => Some(Self::DumpWhilePractical),
            "list" => Some(Self::ListPhases),
            "toggle" => note.bytes("name").map(Self::Toggle),
            _ => None,
        }
    }
}

/// What a dump says. Ours look ahead, so that the costs at a crash or an exit have a phase too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DumpLabel {
    /// From now on, the thread is in the phase of this name, or in none.
    Next(Option<Vec<u8>>),
    /// Dumping has been given up, and the program has a phase of this name.
    Unmeasured(Vec<u8>),
    /// Another program's label, which is taken to name the phase that has ended. A dash means none.
    Past(Option<Vec<u8>>),
}

impl DumpLabel {
    pub fn next(name: Option<&[u8]>) -> String {
        name.into_iter().fold(Note::new("next"), |note, name| note.text("name", name)).to_string()
    }

    pub fn unmeasured(name: &[u8]) -> String {
        Note::new("unmeasured").text("name", name).to_string()
    }

    /// From the text of a dump's trigger.
    pub fn decode(text: &[u8]) -> Self {
        match Note::parse(text).map(|note| (note.kind() == "unmeasured", note.bytes("name"))) {
            Some((true, Some(name))) => Self::Unmeasured(name),
            Some((_, name)) => Self::Next(name),
            None => Self::Past((text != b"-").then(|| text.to_vec())),
        }
    }
}

/// As much of a name as a label holds.
pub fn shortened(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_LEN)]
}
