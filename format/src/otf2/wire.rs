//! The fields of records. A *compressed* number is a count byte, and then that many of its low bytes.

/// A reference to nothing.
pub const UNDEFINED: u32 = u32::MAX;

/// The types of values.
pub mod kind {
    pub(crate) const UNSIGNED: u8 = 4;
    pub const SIGNED: u8 = 8;
    pub const FLOAT: u8 = 10;
    pub(crate) const STRING: u8 = 11;
    pub(crate) const REGION: u8 = 14;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    /// These two are ids.
    String(u32),
    Region(u32),
}

/// Each method gives `None` if the bytes end too soon, or make no sense.
#[derive(Clone, Copy, Debug)]
pub struct Input<'a> {
    pub bytes: &'a [u8],
    pub is_big_endian: bool,
}

impl<'a> Input<'a> {
    /// Takes the two bytes that every chunk and anchor starts with.
    pub(crate) fn after_mark(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [3, order @ (0x42 | 0x23), bytes @ ..] => Some(Self { bytes, is_big_endian: *order == 0x23 }),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn u8(&mut self) -> Option<u8> {
        self.bytes.split_off_first().copied()
    }

    /// A number of up to 8 bytes.
    #[inline(always)]
    pub fn fixed(&mut self, len: usize) -> Option<u64> {
        if let Some(&word) = self.bytes.first_chunk().filter(|_| !self.is_big_endian) {
            self.bytes = self.bytes.get(len..)?;
            return Some(u64::from_le_bytes(word) & u64::MAX.checked_shr(64 - 8 * len as u32).unwrap_or(0));
        }
        let (bytes, append) =
            (self.bytes.split_off(..len)?.iter(), |number: u64, &byte: &u8| number << 8 | u64::from(byte));
        Some(if self.is_big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
    }

    #[inline(always)]
    fn compressed(&mut self, max_len: u8) -> Option<u64> {
        match self.u8()? {
            len if len <= max_len => self.fixed(len.into()),
            0xff => Some(u64::MAX),
            _ => None,
        }
    }

    #[inline(always)]
    pub fn c32(&mut self) -> Option<u32> {
        Some(self.compressed(4)? as u32)
    }

    #[inline(always)]
    pub fn c64(&mut self) -> Option<u64> {
        self.compressed(8)
    }

    pub fn text(&mut self) -> Option<&'a [u8]> {
        let len = self.bytes.iter().position(|&byte| byte == 0)?;
        Some(&self.bytes.split_off(..=len)?[..len])
    }

    /// A record's length, and then that much.
    #[inline(always)]
    pub fn payload(&mut self) -> Option<Self> {
        let len = match self.u8()? {
            0xff => self.fixed(8)?.try_into().ok()?,
            len => usize::from(len),
        };
        Some(Self { bytes: self.bytes.split_off(..len)?, ..*self })
    }

    /// Its type, and then the value.
    pub fn value(&mut self) -> Option<Value> {
        Some(match self.u8()? {
            len @ (1 | 2) => Value::Unsigned(self.fixed(len.into())?),
            kind::UNSIGNED | 13 => Value::Unsigned(self.c64()?),
            5 => Value::Signed((self.u8()? as i8).into()),
            6 => Value::Signed((self.fixed(2)? as i16).into()),
            7 => Value::Signed((self.c32()? as i32).into()),
            kind::SIGNED => Value::Signed(self.c64()? as i64),
            9 => Value::Float(f32::from_bits(self.fixed(4)? as u32).into()),
            kind::FLOAT => Value::Float(f64::from_bits(self.fixed(8)?)),
            kind::STRING => Value::String(self.c32()?),
            kind::REGION => Value::Region(self.c32()?),
            3 | 12 | 15..=25 => Value::Unsigned(self.c32()?.into()),
            _ => return None,
        })
    }
}

/// A field that is to be written.
#[derive(Clone, Copy)]
pub enum Field<'a> {
    Byte(u8),
    Fixed(u64),
    C32(u32),
    C64(u64),
    /// It must have no NUL.
    Text(&'a [u8]),
    Value(Value),
}

fn put_low_bytes(number: u64, out: &mut Vec<u8>) {
    let len = 8 - number.leading_zeros() as usize / 8;
    out.push(len as u8);
    out.extend_from_slice(&number.to_le_bytes()[..len]);
}

impl Field<'_> {
    pub fn put(self, out: &mut Vec<u8>) {
        match self {
            Self::Byte(byte) => out.push(byte),
            Self::Fixed(number) => out.extend(number.to_le_bytes()),
            Self::C32(UNDEFINED) | Self::C64(u64::MAX) => out.push(0xff),
            Self::C32(number) => put_low_bytes(number.into(), out),
            Self::C64(number) => put_low_bytes(number, out),
            Self::Text(text) => out.extend(text.iter().chain(&[0])),
            Self::Value(value) => {
                out.push(value.kind());
                match value {
                    Value::Signed(number) => put_low_bytes(number as u64, out),
                    Value::Unsigned(number) => Self::C64(number).put(out),
                    Value::Float(number) => Self::Fixed(number.to_bits()).put(out),
                    Value::String(id) | Value::Region(id) => Self::C32(id).put(out),
                }
            }
        }
    }
}

impl Value {
    pub fn kind(self) -> u8 {
        match self {
            Self::Signed(_) => kind::SIGNED,
            Self::Unsigned(_) => kind::UNSIGNED,
            Self::Float(_) => kind::FLOAT,
            Self::String(_) => kind::STRING,
            Self::Region(_) => kind::REGION,
        }
    }
}

/// A record that has a length.
pub fn put_record<'a>(kind: u8, fields: impl IntoIterator<Item = Field<'a>>, out: &mut Vec<u8>) {
    out.extend([kind, 0]);
    let start = out.len();
    fields.into_iter().for_each(|field| field.put(out));
    let len = out.len() - start;
    out[start - 1] = len.min(0xff) as u8;
    if len >= 0xff {
        out.splice(start..start, (len as u64).to_le_bytes());
    }
}
