//! The table of calls as Parquet.

use std::io::Write;
use std::sync::Arc;

use foldhash::HashMap;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DataType, DoubleType, Int64Type};
use parquet::errors::Result as ParquetResult;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::types::Type as Field;

use super::output::{Output, cannot_write};
use super::rows::{Cell, Column, Table, Type};
use crate::error::Result;
use crate::name::Name;
use crate::trace::Trace;

/// A group of rows is written once it holds about this much.
const GROUP_BYTES: usize = 16 << 20;

pub fn write(trace: &Trace, output: &mut Output<'_>) -> Result<()> {
    let (table, name) = (Table::of(trace)?, output.name);
    let failure = |cause| cannot_write(name, cause);
    let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
    let schema = schema(&table.columns).map_err(failure)?;
    let mut writer =
        SerializedFileWriter::new(&mut output.out, Arc::new(schema), Arc::new(properties)).map_err(failure)?;
    let mut group = Group::new(&table.columns);
    table.for_each_row(|row| {
        group.add(row);
        if group.bytes >= GROUP_BYTES {
            std::mem::replace(&mut group, Group::new(&table.columns)).write(&mut writer).map_err(failure)?;
        }
        Ok(())
    })?;
    if group.bytes > 0 {
        group.write(&mut writer).map_err(failure)?;
    }
    writer.close().map(drop).map_err(failure)
}

fn schema(columns: &[Column]) -> ParquetResult<Field> {
    let field = |column: &Column| {
        let (physical, logical) = match column.kind {
            Type::Flag => (Physical::BOOLEAN, None),
            Type::Int => (Physical::INT64, None),
            Type::Float => (Physical::DOUBLE, None),
            Type::Text => (Physical::BYTE_ARRAY, Some(LogicalType::String)),
        };
        let repetition = if column.may_have_gaps { Repetition::OPTIONAL } else { Repetition::REQUIRED };
        let field = Field::primitive_type_builder(&column.name, physical).with_logical_type(logical);
        field.with_repetition(repetition).build().map(Arc::new)
    };
    Field::group_type_builder("calls").with_fields(columns.iter().map(field).collect::<ParquetResult<_>>()?).build()
}

enum Cells {
    Flags(Vec<bool>),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<ByteArray>),
}

struct Group {
    /// Each column's cells, and for each row, 1 if it has one.
    columns: Vec<(Cells, Vec<i16>)>,
    /// So that a repeated text is held once.
    texts: HashMap<Name, ByteArray>,
    bytes: usize,
}

impl Group {
    fn new(columns: &[Column]) -> Self {
        let cells = |column: &Column| match column.kind {
            Type::Flag => Cells::Flags(Vec::new()),
            Type::Int => Cells::Ints(Vec::new()),
            Type::Float => Cells::Floats(Vec::new()),
            Type::Text => Cells::Texts(Vec::new()),
        };
        let columns = columns.iter().map(|column| (cells(column), Vec::new())).collect();
        Self { columns, texts: HashMap::default(), bytes: 0 }
    }

    fn add(&mut self, row: &[Option<Cell<'_>>]) {
        const CELL_BYTES: usize = 16;
        self.bytes += CELL_BYTES * row.len();
        for ((cells, levels), cell) in self.columns.iter_mut().zip(row) {
            let mut is_there = true;
            match (cells, cell) {
                (Cells::Flags(flags), Some(Cell::Flag(flag))) => flags.push(*flag),
                (Cells::Ints(ints), Some(Cell::Int(int))) => ints.push(*int),
                (Cells::Floats(floats), Some(Cell::Int(int))) => floats.push(*int as f64),
                (Cells::Floats(floats), Some(Cell::Float(float))) => floats.push(*float),
                (Cells::Texts(texts), Some(Cell::Text(text))) => {
                    let shared = self.texts.entry((*text).clone()).or_insert_with(|| {
                        self.bytes += 2 * text.as_bytes().len() + 8 * CELL_BYTES;
                        text.to_string().into_bytes().into()
                    });
                    texts.push(shared.clone());
                }
                (Cells::Texts(texts), Some(number)) => texts.push(number.to_string().into_bytes().into()),
                _ => is_there = false,
            }
            levels.push(is_there.into());
        }
    }

    fn write(self, writer: &mut SerializedFileWriter<impl Write + Send>) -> ParquetResult<()> {
        fn put<T: DataType>(
            mut column: SerializedColumnWriter<'_>,
            cells: &[T::T],
            levels: &[i16],
        ) -> ParquetResult<()> {
            let levels = (column.typed::<T>().get_descriptor().max_def_level() > 0).then_some(levels);
            column.typed::<T>().write_batch(cells, levels, None)?;
            column.close()
        }
        let mut group = writer.next_row_group()?;
        for (cells, levels) in &self.columns {
            let Some(column) = group.next_column()? else { break };
            match cells {
                Cells::Flags(flags) => put::<BoolType>(column, flags, levels)?,
                Cells::Ints(ints) => put::<Int64Type>(column, ints, levels)?,
                Cells::Floats(floats) => put::<DoubleType>(column, floats, levels)?,
                Cells::Texts(texts) => put::<ByteArrayType>(column, texts, levels)?,
            }
        }
        group.close().map(drop)
    }
}
