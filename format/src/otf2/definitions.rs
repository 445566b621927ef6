//! Global definitions. Names and files are ids of strings, and each kind of thing has its own ids.

use super::wire::{Field, Input, UNDEFINED, Value, put_record};

/// The mode of a metric is the sum of what its values are, and what time they are for.
pub mod mode {
    pub const WHAT: u8 = 0x0f;
    pub const ACCUMULATED: u8 = 0;
    pub const SINCE_THE_LAST: u8 = 0x20;
    /// An absolute value, for one instant.
    pub const GAUGE: u8 = 0x11;
}

#[derive(Clone, Copy, Debug)]
pub struct Member {
    pub id: u32,
    pub name: u32,
    pub mode: u8,
    /// Of its values.
    pub kind: u8,
    /// A value is in units of ten, or else of two, to the power of the exponent.
    pub is_decimal: bool,
    pub exponent: i64,
}

#[derive(Clone, Copy, Debug)]
pub enum Owner {
    Node(u32),
    Group(u32),
    Location(u64),
}

#[derive(Clone, Debug)]
pub enum Definition<'a> {
    /// `epoch_ns` is the time at the tick `offset`.
    Clock {
        ticks_per_second: u64,
        offset: u64,
        length: u64,
        epoch_ns: Option<u64>,
    },
    String {
        id: u32,
        text: &'a [u8],
    },
    Attribute {
        id: u32,
        name: u32,
        kind: u8,
    },
    /// A machine, or a part of one.
    Node {
        id: u32,
        name: u32,
        class: u32,
        parent: u32,
    },
    /// A process.
    Group {
        id: u32,
        name: u32,
        node: u32,
    },
    Location {
        id: u64,
        name: u32,
        events: u64,
        group: u32,
    },
    Region {
        id: u32,
        name: u32,
        file: u32,
        line: u32,
    },
    Member(Member),
    /// With `is_strict`, it comes with each enter and leave.
    Class {
        id: u32,
        members: Vec<u32>,
        is_strict: bool,
    },
    Instance {
        id: u32,
        class: u32,
    },
    /// One that is written is unsigned.
    Parameter {
        id: u32,
        name: u32,
    },
    Property {
        owner: Owner,
        name: u32,
        text: u32,
    },
    Context {
        id: u32,
        region: u32,
    },
    Other,
}

impl<'a> Definition<'a> {
    pub fn parse(kind: u8, mut input: Input<'a>) -> Option<Self> {
        let it = &mut input;
        Some(match kind {
            5 => Self::Clock {
                ticks_per_second: it.c64()?,
                offset: it.c64()?,
                length: it.c64()?,
                epoch_ns: it.c64().filter(|&ns| ns != u64::MAX),
            },
            10 => Self::String { id: it.c32()?, text: it.text()? },
            11 => Self::Attribute { id: it.c32()?, name: it.c32()?, kind: it.u8()? },
            12 => Self::Node { id: it.c32()?, name: it.c32()?, class: it.c32()?, parent: it.c32()? },
            13 => Self::Group { id: it.c32()?, name: it.c32()?, node: it.u8().and_then(|_kind| it.c32())? },
            14 => {
                let (id, name, _kind) = (it.c64()?, it.c32()?, it.u8()?);
                Self::Location { id, name, events: it.c64()?, group: it.c32()? }
            }
            15 => {
                let (id, name, _description, _kind) = (it.c32()?, it.c32()?, it.c32()?, it.u8()?);
                Self::Region { id, name, file: it.c32()?, line: it.c32()? }
            }
            19 => {
                let (id, name, _description, _source) = (it.c32()?, it.c32()?, it.c32()?, it.u8()?);
                let (mode, kind, is_decimal) = (it.u8()?, it.u8()?, it.u8()? == 1);
                Self::Member(Member { id, name, mode, kind, is_decimal, exponent: it.c64()? as i64 })
            }
            20 => {
                let (id, count) = (it.c32()?, it.u8()?);
                Self::Class {
                    id,
                    members: (0..count).map(|_| it.c32()).collect::<Option<_>>()?,
                    is_strict: it.u8()? == 0,
                }
            }
            21 => Self::Instance { id: it.c32()?, class: it.c32()? },
            23 => Self::Parameter { id: it.c32()?, name: it.c32()? },
            26 => Self::Property { owner: Owner::Node(it.c32()?), name: it.c32()?, text: it.c32()? },
            28 => Self::Property { owner: Owner::Group(it.c32()?), name: it.c32()?, text: it.c32()? },
            29 => Self::Property { owner: Owner::Location(it.c64()?), name: it.c32()?, text: it.c32()? },
            34 => Self::Context { id: it.c32()?, region: it.c32()? },
            _ => Self::Other,
        })
    }

    /// String 0 must be empty: it stands for descriptions and units. Instances and contexts are only ever read.
    pub fn put(&self, out: &mut Vec<u8>) {
        use Field::{Byte, C32, C64, Text};
        const EMPTY: Field<'_> = C32(0);
        // A process, a CPU thread, a function, and the user's own region or metric.
        let [process, thread, function, user_paradigm, user_source] = [1, 1, 1, 1, 3].map(Byte);
        let mut record = |kind, fields: &[Field<'_>]| put_record(kind, fields.iter().copied(), out);
        match *self {
            Self::Clock { ticks_per_second, offset, length, epoch_ns } => {
                record(5, &[ticks_per_second, offset, length, epoch_ns.unwrap_or(u64::MAX)].map(C64))
            }
            Self::String { id, text } => record(10, &[C32(id), Text(text)]),
            Self::Attribute { id, name, kind } => record(11, &[C32(id), C32(name), Byte(kind), EMPTY]),
            Self::Node { id, name, class, parent } => record(12, &[id, name, class, parent].map(C32)),
            Self::Group { id, name, node } => record(13, &[C32(id), C32(name), process, C32(node), C32(UNDEFINED)]),
            Self::Location { id, name, events, group } => {
                record(14, &[C64(id), C32(name), thread, C64(events), C32(group)])
            }
            Self::Region { id, name, file, line } => {
                let (place, role) = ([file, line, line].map(C32), [C32(name), function, user_paradigm, C32(0)]);
                record(15, &[&[C32(id), C32(name), EMPTY, Byte(3)][..], &place, &role].concat())
            }
            Self::Member(Member { id, name, mode, kind, is_decimal, exponent }) => {
                let scale = [Byte(mode), Byte(kind), Byte(is_decimal.into()), C64(exponent as u64), EMPTY];
                record(19, &[&[C32(id), C32(name), EMPTY, user_source][..], &scale].concat())
            }
            Self::Class { id, ref members, is_strict } => {
                let (members, on_a_cpu) = (Vec::from_iter(members.iter().copied().map(C32)), Byte(2));
                let occurrence = Byte(if is_strict { 0 } else { 2 });
                record(20, &[&[C32(id), Byte(members.len() as u8)][..], &members, &[occurrence, on_a_cpu]].concat())
            }
            Self::Parameter { id, name } => record(23, &[C32(id), C32(name), Byte(2)]),
            Self::Property { owner, name, text } => {
                let (kind, owner) = match owner {
                    Owner::Node(id) => (26, C32(id)),
                    Owner::Group(id) => (28, C32(id)),
                    Owner::Location(id) => (29, C64(id)),
                };
                record(kind, &[owner, C32(name), C32(text), Field::Value(Value::String(text))])
            }
            Self::Instance { .. } | Self::Context { .. } | Self::Other => {}
        }
    }
}
