//! The table of calls that CSV and Parquet share: fixed columns, and then one for each key.

use std::collections::{BTreeMap, HashSet};

use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use crate::calls::{Entry, Observer, Piece, Values, walk_in_parallel};
use crate::error::{Error, Result};
use crate::indexes::Tables;
use crate::listing::Call;
use crate::name::Name;
use crate::trace::Trace;

/// Every row has a cell for every key.
const MAX_KEYS: usize = 1000;

/// A key's column has the last of these that any of its values needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Type {
    Flag,
    Int,
    Float,
    Text,
}

pub struct Column {
    pub name: String,
    pub kind: Type,
    /// For a column of values.
    pub key: Option<Name>,
    pub may_have_gaps: bool,
}

const FIXED: [(&str, Type); 7] = [
    ("lane", Type::Text),
    ("phase", Type::Text),
    ("start_ns", Type::Int),
    ("duration_ns", Type::Int),
    ("self_ns", Type::Int),
    ("depth", Type::Int),
    ("unfinished", Type::Flag),
];

pub enum Cell<'a> {
    Flag(bool),
    Int(i64),
    Float(f64),
    Text(&'a Name),
}

pub struct Table<'a> {
    trace: &'a Trace,
    pub columns: Vec<Column>,
}

impl<'a> Table<'a> {
    /// Reads the trace once, to learn its keys.
    pub fn of(trace: &'a Trace) -> Result<Self> {
        let mut keys = BTreeMap::<Name, Type>::new();
        let read = |stream| {
            let mut types = KeyTypes::default();
            walk_in_parallel(trace, stream, &mut types).map(|walked| (types, walked.tables))
        };
        trace.for_each_stream(read, |_, (types, tables)| {
            for (key, kind) in types.0.into_iter().enumerate().filter_map(|(key, kind)| Some((key, kind?))) {
                keys.entry(tables.name(Kind::Key, key).clone()).and_modify(|old| *old = kind.max(*old)).or_insert(kind);
            }
        })?;
        if keys.len() > MAX_KEYS {
            let cause = format!(
                "its calls have {} different keys, and a table takes {MAX_KEYS}; choose some phases",
                keys.len()
            );
            return Err(Error::about(trace.base(), cause));
        }
        let mut columns = Vec::from(FIXED.map(|(name, kind)| {
            let may_have_gaps = matches!(name, "self_ns" | "depth") && trace.may_hide_nesting();
            Column { name: name.to_owned(), kind, key: None, may_have_gaps }
        }));
        // SQL does not tell names apart by case.
        let mut taken: HashSet<String> =
            FIXED.iter().map(|(name, _)| name.to_string()).chain([String::new()]).collect();
        for (key, kind) in keys {
            let mut name = key.to_string();
            while !taken.insert(name.to_lowercase()) {
                name.insert_str(0, "value.");
            }
            columns.push(Column { name, kind, key: Some(key), may_have_gaps: true });
        }
        Ok(Self { trace, columns })
    }

    /// A cell may have an earlier type than its column.
    pub fn for_each_row(&self, mut take: impl FnMut(&[Option<Cell<'_>>]) -> Result<()>) -> Result<()> {
        let zero_ns = self.trace.zero_epoch_ns().unwrap_or(0);
        self.trace.try_for_each_call(|call: Call| {
            let int = |number: u64| Cell::Int(number.try_into().unwrap_or(i64::MAX));
            let fixed = [
                Some(Cell::Text(&call.lane)),
                Some(Cell::Text(&call.phase)),
                Some(Cell::Int(zero_ns.saturating_add_unsigned(call.start_ns))),
                Some(int(call.duration_ns)),
                call.self_ns.map(int),
                call.depth.map(|depth| int(depth as u64)),
                Some(Cell::Flag(call.unfinished)),
            ];
            let value = |column: &Column| {
                Some(match &call.values.iter().find(|(key, _)| Some(key) == column.key.as_ref())?.1 {
                    Datum::Int(int) => Cell::Int(*int),
                    Datum::Float(float) => Cell::Float(*float),
                    Datum::Text(text) => Cell::Text(text),
                })
            };
            take(&fixed.into_iter().chain(self.columns[FIXED.len()..].iter().map(value)).collect::<Vec<_>>())
        })
    }
}

impl std::fmt::Display for Cell<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Flag(flag) => flag.fmt(f),
            Self::Int(int) => int.fmt(f),
            Self::Float(float) => write!(f, "{float:?}"),
            Self::Text(text) => text.fmt(f),
        }
    }
}

#[derive(Default)]
struct KeyTypes(Vec<Option<Type>>);

impl KeyTypes {
    fn note(&mut self, values: &Values) {
        for (key, datum) in values {
            let kind = match datum {
                Datum::Int(_) => Type::Int,
                Datum::Float(_) => Type::Float,
                Datum::Text(_) => Type::Text,
            };
            let known = slot(&mut self.0, *key);
            *known = Some(kind).max(*known);
        }
    }
}

impl Observer<Tables<'_>> for KeyTypes {
    type State = ();

    fn enter(&mut self, entry: &Entry<'_>, _: bool, (): &mut (), _: &Tables<'_>) {
        self.note(entry.values);
    }

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), _: &Tables<'_>) {
        self.note(piece.values);
    }
}
