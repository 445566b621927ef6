//! What a program's or a library's file says of its functions.

use std::collections::{BTreeSet, HashMap};
use std::mem::offset_of;

use addr2line::Loader;
use object::elf::Sym64;
use object::read::elf::NativeElfFile;
use object::{NativeEndian, Object, ObjectSection, ObjectSegment, ObjectSymbol, SymbolKind};

use crate::debug_file;
use crate::sys::{self, Library, Segment};

/// Compilers put these after a name to make it unique, with numbers that change from one build to the next.
const UNIQUE_SUFFIXES: [&str; 4] = ["lto_priv", "llvm", "__uniq", "localalias"];

/// By address within the file.
#[derive(Default)]
pub struct Symbols {
    /// What the loader has added to those addresses.
    bias: usize,
    functions: HashMap<u64, Symbol>,
    /// The functions whose symbols had a suffix, by name.
    numbered: HashMap<String, Vec<u64>>,
    lines: Option<Loader>,
}

// SAFETY: the loader owns all that it refers to, and shares none of it with the thread that made it.
unsafe impl Send for Symbols {}

#[derive(Clone)]
pub struct Symbol {
    pub name: String,
    /// The source file that a static function was compiled in.
    pub unit: Option<String>,
    /// A function at another address has its name.
    pub has_namesake: bool,
}

fn parse(bytes: &[u8]) -> Option<NativeElfFile<'_, &[u8]>> {
    NativeElfFile::parse(bytes).ok()
}

impl Symbols {
    /// A file that cannot be read has none.
    pub fn read(library: &Library) -> Self {
        let file = sys::map(&library.path);
        let bytes = file.as_deref().unwrap_or_default();
        let debug_path = debug_file::find(&library.path, bytes);
        let debug_file = debug_path.as_deref().and_then(sys::map);
        let mut symbols = Self {
            bias: library.bias(&segments_in(bytes).unwrap_or_default()),
            lines: Loader::new(debug_path.as_ref().unwrap_or(&library.path)).ok(),
            ..Self::default()
        };
        symbols.add_functions([debug_file.as_deref().unwrap_or_default(), bytes]);
        symbols
    }

    fn add_functions(&mut self, files: [&[u8]; 2]) {
        let files = Vec::from_iter(files.into_iter().filter_map(parse));
        let (mut unit, mut first_addresses) = (None, HashMap::new());
        for symbol in files.iter().flat_map(|file| file.symbols().chain(file.dynamic_symbols())) {
            // A position-dependent program has its own addresses for the functions that it imports, as in `sqrt@GLIBC_2.2.5`.
            let (name, address) = (symbol.name().ok().and_then(|name| name.split('@').next()), symbol.address());
            match (symbol.kind(), name) {
                (SymbolKind::File, _) => unit = name.filter(|name| !name.is_empty()),
                (SymbolKind::Text, Some(whole)) if address != 0 && !self.functions.contains_key(&address) => {
                    let name = without_suffix(whole);
                    if name != whole {
                        self.numbered.entry(name.to_owned()).or_default().push(address);
                    }
                    let first = *first_addresses.entry(name).or_insert(address);
                    if let Some(namesake) = self.functions.get_mut(&first) {
                        namesake.has_namesake = true;
                    }
                    let unit = unit.filter(|_| symbol.is_local()).map(str::to_owned);
                    let has_namesake = first != address;
                    self.functions.insert(address, Symbol { name: name.to_owned(), unit, has_namesake });
                }
                _ => {}
            }
        }
    }

    pub fn address_in_file(&self, address_in_memory: usize) -> u64 {
        address_in_memory.wrapping_sub(self.bias) as u64
    }

    pub fn function(&self, address: u64) -> Option<&Symbol> {
        self.functions.get(&address)
    }

    pub fn location(&self, address: u64) -> Option<(String, u32)> {
        let location = self.lines.as_ref()?.find_location(address).ok()??;
        Some((location.file?.to_owned(), location.line?))
    }

    /// How many functions before this one in its source file differ from it only by their suffix, as the procedures that two
    /// Fortran routines contain may.
    pub fn earlier_namesakes(&self, address: u64) -> usize {
        let namesakes = self.function(address).and_then(|symbol| self.numbered.get(&symbol.name));
        let Some(namesakes) = namesakes.filter(|all| all.contains(&address)) else { return 0 };
        let place = |address: u64| match self.location(address) {
            Some((file, line)) => (Some(file), u64::from(line)),
            None => (self.functions[&address].unit.clone(), address),
        };
        let (file, line) = place(address);
        let places: BTreeSet<_> = namesakes.iter().map(|&other| place(other)).collect();
        places.iter().filter(|other| other.0 == file && other.1 < line).count()
    }
}

/// The suffixes of an optimiser's clones stay, such as `.part.0`, since those are not the function itself.
fn without_suffix(symbol: &str) -> &str {
    let is_for_uniqueness = |part: &str| UNIQUE_SUFFIXES.contains(&part) || part.bytes().all(|it| it.is_ascii_digit());
    match symbol.split_once('.') {
        Some((name, suffix)) if !name.is_empty() && suffix.split('.').all(is_for_uniqueness) => name,
        _ => symbol,
    }
}

pub fn segments_in(bytes: &[u8]) -> Option<Vec<Segment>> {
    let file = parse(bytes)?;
    let segments = file.segments().map(|segment| {
        let (offset, len) = segment.file_range();
        Segment { offsets: offset as usize..(offset + len) as usize, address: segment.address() as usize }
    });
    Some(segments.collect())
}

/// The address within the file at which the value of this dynamic symbol stands.
pub fn place_of_dynamic_value(bytes: &[u8], name: &str) -> Option<usize> {
    type Entry = Sym64<NativeEndian>;
    let file = parse(bytes)?;
    let index = file.dynamic_symbols().find(|symbol| symbol.name() == Ok(name))?.index().0;
    let table = file.section_by_name(".dynsym")?.address() as usize;
    Some(table + index * size_of::<Entry>() + offset_of!(Entry, st_value))
}
