//! What `ppamltracer cache --run` tells a program under Callgrind, and what it hears back.

use super::Note;

/// Holds a [`Method`].
pub const METHOD_VARIABLE: &str = "PPAMLTRACER_CALLGRIND";
/// A name is cut to this in a label, which Valgrind copies to its stack.
const MAX_NAME_LEN: usize = 1000;

/// How costs get to their phases.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Method {
    /// A dump wherever a thread's innermost phase changes.
    Dump,
    /// The same, until that proves too slow.
    DumpWhilePractical,
    /// Dumping is given up from the start, so only the phases' names come back.
    ListPhases,
    /// Costs are collected only while the phase of this name is innermost.
    Toggle(Vec<u8>),
}

impl Method {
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

    pub(crate) fn decode(text: &[u8]) -> Option<Self> {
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

/// What a dump says of the costs since the thread's last.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Label {
    /// They belong to no phase.
    Outside,
    /// They belong to the phase of this name.
    Phase(Vec<u8>),
    /// Dumping has been given up, and the program has a phase of this name.
    Unmeasured(Vec<u8>),
}

impl Label {
    pub(crate) fn encode(&self) -> String {
        match self {
            Self::Outside => Note::new("outside"),
            Self::Phase(name) => Note::new("phase").text("name", name),
            Self::Unmeasured(name) => Note::new("unmeasured").text("name", name),
        }
        .to_string()
    }

    /// Another program's label is taken as the name of a phase, unless it is a dash.
    pub fn decode(text: &[u8]) -> Self {
        match Note::parse(text).map(|note| (note.kind() == "unmeasured", note.bytes("name"))) {
            Some((true, Some(name))) => Self::Unmeasured(name),
            Some((false, Some(name))) => Self::Phase(name),
            None if text != b"-" => Self::Phase(text.to_vec()),
            _ => Self::Outside,
        }
    }
}

/// As much of a name as a label holds.
pub(crate) fn shortened(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_LEN)]
}
