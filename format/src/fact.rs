//! Figures that have no place on the timeline, kept as notes.

use crate::note::Note;

/// A file, and a line in it.
pub type Place = Option<(String, u32)>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fact {
    /// A time that a library has measured itself, without saying when.
    Total {
        name: String,
        lane: String,
        calls: u64,
        ns: u64,
        place: Place,
    },
    /// In format 2, what the gradient of a model's whole log density costs, and what a call of any compiled function does.
    Model {
        name: String,
        gradient_ns: u64,
        call_ns: u64,
    },
    /// In format 2, what the gradient of one variable's term costs. It belongs to the last `Model`.
    Term {
        name: String,
        gradient_ns: u64,
        place: Place,
    },
    /// More calls of a phase of `run --auto` that one line of the user's has led to.
    Calls {
        name: String,
        calls: u64,
        ns: u64,
        self_ns: u64,
        place: Place,
    },
    /// The text of a source that is in no file, such as a notebook's cell.
    Source {
        file: String,
        text: String,
    },
    /// Why some figure is missing or partial.
    Remark(String),
    /// What `bench` knew of the run.
    Variant(BenchVariant),
    /// The command that `run` has run.
    Command(Command),
    Recompiled(Recompiled),
    /// More time that a cache would have saved, had it been on. The cache is `jax`, `numba` or `bytecode`.
    Uncached {
        cache: String,
        ns: u64,
    },
    /// The JSON of a `MemoryNote`, which only those who report fits and the readers understand.
    Memory(String),
    /// The JSON of a `GradientNote`.
    Gradient(String),
}

/// It has no arguments but the script, since those may be secret.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Command {
    pub program: String,
    pub script: Option<String>,
    pub has_other_arguments: bool,
    /// From its start to its end.
    pub ns: u64,
}

/// Compilations of a function that had been compiled before. A later one for the same function and place adds to it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recompiled {
    pub function: String,
    pub place: Place,
    /// One of the causes that `python/ppamltracer/_auto/repeats.py` lists.
    pub cause: String,
    /// Such as two of the shapes.
    pub example: Option<String>,
    pub times: u64,
    pub ns: u64,
}

/// One of the things that are compared.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BenchVariant {
    pub name: String,
    pub command: Option<String>,
    /// The name and the value, as it was typed.
    pub parameter: Option<(String, String)>,
    /// How often the results may have been looked at, to decide when to stop.
    pub looks: usize,
}

impl BenchVariant {
    /// Its name, with the parameter's value if it has one.
    pub fn label(&self) -> String {
        let at = self.parameter.as_ref().map(|(name, value)| format!(" at {name} = {value}"));
        self.name.clone() + &at.unwrap_or_default()
    }
}

pub(crate) fn placed(note: Note, place: &Place) -> Note {
    place.iter().fold(note, |note, (file, line)| note.text("file", file).number("line", line))
}

impl Fact {
    pub fn note(&self) -> Note {
        let named = |kind, name: &String, ns: &u64| Note::new(kind).text("name", name).number("ns", ns);
        match self {
            Self::Total { name, lane, calls, ns, place } => {
                placed(named("total", name, ns).text("lane", lane).number("calls", calls), place)
            }
            Self::Model { name, gradient_ns, call_ns } => named("model", name, gradient_ns).number("call_ns", call_ns),
            Self::Term { name, gradient_ns, place } => placed(named("term", name, gradient_ns), place),
            Self::Calls { name, calls, ns, self_ns, place } => {
                placed(named("calls", name, ns).number("calls", calls).number("self_ns", self_ns), place)
            }
            Self::Source { file, text } => Note::new("source").text("file", file).text("text", text),
            Self::Remark(text) => Note::new("remark").text("text", text),
            Self::Variant(BenchVariant { name, command, parameter, looks }) => (Note::new("variant")
                .text("name", name))
            .optional("command", command.as_ref())
            .number("looks", looks)
            .optional("parameter", parameter.as_ref().map(|it| &it.0))
            .optional("value", parameter.as_ref().map(|it| &it.1)),
            Self::Command(Command { program, script, has_other_arguments, ns }) => {
                named("command", program, ns).optional("script", script.as_ref()).flag("more", *has_other_arguments)
            }
            Self::Recompiled(Recompiled { function, place, cause, example, times, ns }) => {
                let note = named("recompiled", function, ns).text("cause", cause).number("times", times);
                placed(note.optional("example", example.as_ref()), place)
            }
            Self::Uncached { cache, ns } => named("uncached", cache, ns),
            Self::Memory(json) => Note::new("memory").text("json", json),
            Self::Gradient(json) => Note::new("gradient").text("json", json),
        }
    }

    /// `None` for any other note.
    pub fn of(note: &Note) -> Option<Self> {
        let (name, ns) = (|| note.string("name"), || note.get("ns"));
        let place = || note.string("file").zip(note.get("line"));
        Some(match note.kind() {
            "total" => Self::Total {
                name: name()?,
                lane: note.string("lane")?,
                calls: note.get("calls")?,
                ns: ns()?,
                place: place(),
            },
            "model" => Self::Model { name: name()?, gradient_ns: ns()?, call_ns: note.get("call_ns")? },
            "term" => Self::Term { name: name()?, gradient_ns: ns()?, place: place() },
            "calls" => Self::Calls {
                name: name()?,
                calls: note.get("calls")?,
                ns: ns()?,
                self_ns: note.get("self_ns")?,
                place: place(),
            },
            "source" => Self::Source { file: note.string("file")?, text: note.string("text")? },
            "remark" => Self::Remark(note.string("text")?),
            "variant" => Self::Variant(BenchVariant {
                name: name()?,
                command: note.string("command"),
                parameter: note.string("parameter").zip(note.string("value")),
                looks: note.get("looks")?,
            }),
            "command" => Self::Command(Command {
                program: name()?,
                script: note.string("script"),
                has_other_arguments: note.has("more"),
                ns: ns()?,
            }),
            "recompiled" => Self::Recompiled(Recompiled {
                function: name()?,
                place: place(),
                cause: note.string("cause")?,
                example: note.string("example"),
                times: note.get("times")?,
                ns: ns()?,
            }),
            "uncached" => Self::Uncached { cache: name()?, ns: ns()? },
            "memory" => Self::Memory(note.string("json")?),
            "gradient" => Self::Gradient(note.string("json")?),
            _ => return None,
        })
    }
}
