//! The size of each access, from the x86-64 instruction that made it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use iced_x86::{Decoder, DecoderOptions, InstructionInfoFactory, InstructionInfoOptions, OpAccess};
use object::{Architecture, Object, ObjectSegment, ReadCache};

use super::accesses::EVENTS;
use super::costs::Costs;
use super::profile::AccessSize;
use super::sums::{Sums, UNKNOWN};

const MAX_INSTRUCTION_LEN: u64 = 15;
const PAGE_LEN: u64 = 16 << 10;

/// The sizes of what an instruction reads and writes.
type Sizes = [Option<usize>; 2];

/// The rows, and warnings about those of unknown size.
pub fn table(sums: &Sums, totals: &Costs, written: Option<SystemTime>) -> (Vec<AccessSize>, Vec<String>) {
    let (mut accesses, mut warnings) =
        (Vec::from_iter(sums.accesses.rows.iter().map(|(place, counts)| (*place, counts))), Vec::new());
    if accesses.is_empty() {
        return Default::default();
    }
    accesses.sort_unstable_by_key(|&(place, _)| place);
    let mut unknown = EVENTS.map(|event| totals.measure(&[event]).map_or(0, |measure| totals.get(&measure)));
    let mut by_size = BTreeMap::<usize, [i128; 6]>::new();
    for accesses in accesses.chunk_by(|a, b| a.0.0 == b.0.0) {
        let object = &sums.names.keys[accesses[0].0.0 as usize];
        if object.as_bytes() == UNKNOWN.as_bytes() {
            continue;
        }
        let decoded = decode(object.as_path(), written, accesses.iter().map(|&((_, address), _)| address));
        let sizes = decoded.unwrap_or_else(|cause| {
            warnings.push(format!("{object} {cause}, so the sizes of its accesses are unknown"));
            Vec::new()
        });
        for (sizes, (_, counts)) in sizes.into_iter().zip(accesses) {
            for (event, &count) in counts.iter().enumerate().filter(|&(_, &count)| count != 0) {
                if let Some(size) = sizes[event % 2] {
                    by_size.entry(size).or_default()[event] += i128::from(count);
                    unknown[event] -= i128::from(count);
                }
            }
        }
    }
    let rows = by_size.into_iter().map(|(bytes, counts)| (Some(bytes), counts));
    let row = |(bytes, counts): (_, [i128; 6])| {
        let [reads, writes, read_misses, write_misses, last_level_read_misses, last_level_write_misses] = counts;
        AccessSize { bytes, reads, writes, read_misses, write_misses, last_level_read_misses, last_level_write_misses }
    };
    (rows.chain((unknown != [0; 6]).then_some((None, unknown))).map(row).collect(), warnings)
}

/// `addresses` are in order, and each is that of an instruction that accessed memory.
fn decode(
    path: &Path,
    written: Option<SystemTime>,
    addresses: impl Iterator<Item = u64>,
) -> Result<Vec<Sizes>, &'static str> {
    let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file).ok_or("is not here")?;
    if metadata.modified().ok().zip(written).is_some_and(|(changed, written)| changed > written) {
        return Err("is newer than the profile");
    }
    let mut code = Code::open(File::open(path).map_err(|_| "cannot be read")?).ok_or("is not an x86-64 ELF file")?;
    let mut factory = InstructionInfoFactory::new();
    let sizes: Vec<Sizes> =
        addresses.map(|address| sizes_of(code.at(address).unwrap_or_default(), &mut factory)).collect();
    // In another build, most of these addresses fall inside instructions.
    let misfits = sizes.iter().filter(|sizes| **sizes == [None; 2]).count();
    if misfits * 10 > sizes.len() { Err("is not the build that was profiled") } else { Ok(sizes) }
}

fn sizes_of(code: &[u8], factory: &mut InstructionInfoFactory) -> Sizes {
    let instruction = Decoder::new(64, code, DecoderOptions::NONE).decode();
    let [mut read, mut written] = [None; 2];
    for memory in factory.info_options(&instruction, InstructionInfoOptions::NO_REGISTER_USAGE).used_memory() {
        // A repeated string instruction has no size as a whole, and Valgrind counts each element.
        let size = [memory.memory_size().size(), instruction.memory_size().size()].into_iter().find(|&size| size > 0);
        match memory.access() {
            OpAccess::Read | OpAccess::CondRead => read = size,
            OpAccess::Write | OpAccess::CondWrite => written = size,
            OpAccess::ReadWrite | OpAccess::ReadCondWrite => (read, written) = (size, size),
            _ => {}
        }
    }
    // A call is also charged with reading its target's address, in the procedure linkage table.
    [read.or(written), written.or(read)]
}

/// An object's instructions, read a page at a time.
struct Code {
    file: File,
    /// The address, the offset in the file and the length of each.
    segments: Vec<(u64, u64, u64)>,
    page: Option<(u64, Vec<u8>)>,
}

impl Code {
    fn open(file: File) -> Option<Self> {
        let headers = ReadCache::new(file);
        let object =
            object::File::parse(&headers).ok().filter(|object| object.architecture() == Architecture::X86_64)?;
        let segments = object
            .segments()
            .map(|segment| (segment.address(), segment.file_range().0, segment.file_range().1))
            .collect();
        Some(Self { file: headers.into_inner(), segments, page: None })
    }

    fn at(&mut self, address: u64) -> Option<&[u8]> {
        let within = |&(start, offset, len): &(u64, u64, u64)| {
            address.checked_sub(start).filter(|&at| at < len)?.checked_add(offset)
        };
        let offset = self.segments.iter().find_map(within)?;
        let start = offset / PAGE_LEN * PAGE_LEN;
        if self.page.as_ref().is_none_or(|page| page.0 != start) {
            let mut bytes = Vec::with_capacity((PAGE_LEN + MAX_INSTRUCTION_LEN) as usize);
            self.file.seek(SeekFrom::Start(start)).ok()?;
            (&self.file).take(PAGE_LEN + MAX_INSTRUCTION_LEN).read_to_end(&mut bytes).ok()?;
            self.page = Some((start, bytes));
        }
        self.page.as_ref()?.1.get((offset - start) as usize..)
    }
}
