//! The file that names an archive, and says how the others are laid out.

use std::ops::RangeInclusive;

use super::chunk::{END_OF_FILE, MARK};
use super::wire::{Field, Input};

const MAGIC: &[u8] = b"OTF2";
const LAYOUT: u8 = 3;
const TRACE_FORMAT: u8 = 2;
/// The release of the reference library whose records we write.
const VERSION: [u8; 3] = [3, 0, 2];
const PLAIN_FILES: u8 = 1;
const UNCOMPRESSED: u8 = 1;
pub const CHUNK_SIZES: RangeInclusive<u64> = 256 << 10..=16 << 20;

#[derive(Debug)]
pub struct Anchor<'a> {
    pub event_chunk_size: usize,
    pub definition_chunk_size: usize,
    pub locations: u64,
    pub definitions: u64,
    pub creator: &'a [u8],
    /// Random, or 0 in the oldest layout.
    pub id: u64,
}

impl<'a> Anchor<'a> {
    pub fn is_one(bytes: &[u8]) -> bool {
        Input::after_mark(bytes).is_some_and(|input| input.bytes.starts_with(MAGIC))
    }

    /// The error is the cause, in words.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, &'static str> {
        const CUT: &str = "this OTF2 anchor file is cut short";
        let mut input =
            Input::after_mark(bytes).filter(|_| Self::is_one(bytes)).ok_or("this is not an OTF2 anchor file")?;
        let &[.., format, _, _, _] = input.bytes.split_off(..10).ok_or(CUT)? else { return Err(CUT) };
        let mut fixed = |len| input.fixed(len).ok_or(CUT);
        let (sizes, substrate, compression) = ([fixed(8)?, fixed(8)?], fixed(1)? as u8, fixed(1)? as u8);
        let (locations, definitions) = (fixed(8)?, fixed(8)?);
        let creator = input.text().and_then(|_machine| input.text()).unwrap_or_default();
        let id = id_after_creator(input).unwrap_or(0);
        let [event_chunk_size, definition_chunk_size] = sizes.map(|size| size as usize);
        Err(match (substrate, compression) {
            _ if format > TRACE_FORMAT => {
                "this OTF2 archive has a later trace format than 2, the last that ppamltracer reads"
            }
            (2, _) => {
                "this OTF2 archive is in a SION container, which ppamltracer does not read; record it with SCOREP_TRACING_USE_SION=false"
            }
            (3, _) => "this OTF2 archive was written without files, so it has no events",
            (_, 2) => "this OTF2 archive is compressed with zlib, which ppamltracer does not read",
            (PLAIN_FILES, UNCOMPRESSED) if sizes.iter().all(|size| CHUNK_SIZES.contains(size)) => {
                return Ok(Self { event_chunk_size, definition_chunk_size, locations, definitions, creator, id });
            }
            _ => "this OTF2 anchor file is damaged",
        })
    }

    pub fn encode(&self) -> Vec<u8> {
        use Field::{Byte, Fixed, Text};
        let mut out = [&MARK[..], MAGIC, &[0, LAYOUT, TRACE_FORMAT], &VERSION].concat();
        let sizes = [self.event_chunk_size, self.definition_chunk_size].map(|size| Fixed(size as u64));
        let layout = [Byte(PLAIN_FILES), Byte(UNCOMPRESSED), Fixed(self.locations), Fixed(self.definitions)];
        let about = [Text(b""), Text(self.creator), Text(b"")];
        sizes.into_iter().chain(layout).chain(about).for_each(|field| field.put(&mut out));
        // No properties before the id, and no snapshots or thumbnails after it.
        out.extend([0; 4].into_iter().chain(self.id.to_le_bytes()).chain([0; 8]).chain([END_OF_FILE, 1, 0]));
        out
    }
}

fn id_after_creator(mut input: Input<'_>) -> Option<u64> {
    let _description = input.text()?;
    for _name_or_value in 0..2 * input.fixed(4)? {
        input.text()?;
    }
    input.fixed(8)
}
