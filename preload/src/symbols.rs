//! What a program's or a library's file says of its functions.

use std::collections::HashMap;
use std::path::Path;

use addr2line::Loader;
use object::read::elf::NativeElfFile;
use object::{Object, ObjectSymbol, SymbolKind};

use crate::sys;

/// By address within the file.
#[derive(Default)]
pub struct Symbols {
    functions: HashMap<u64, Symbol>,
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

impl Symbols {
    /// A file that cannot be read has none.
    pub fn read(path: &Path) -> Self {
        let functions = sys::map(path).and_then(|bytes| functions_in(&bytes)).unwrap_or_default();
        Self { functions, lines: Loader::new(path).ok() }
    }

    pub fn function(&self, address: u64) -> Option<&Symbol> {
        self.functions.get(&address)
    }

    pub fn location(&self, address: u64) -> Option<(String, u32)> {
        let location = self.lines.as_ref()?.find_location(address).ok()??;
        Some((location.file?.to_owned(), location.line?))
    }
}

fn functions_in(bytes: &[u8]) -> Option<HashMap<u64, Symbol>> {
    let (file, mut unit) = (NativeElfFile::<'_, &[u8]>::parse(bytes).ok()?, None);
    let (mut functions, mut first_addresses) = (HashMap::<u64, Symbol>::new(), HashMap::new());
    for symbol in file.symbols().chain(file.dynamic_symbols()) {
        // A position-dependent program has its own addresses for the functions that it imports, as in `sqrt@GLIBC_2.2.5`.
        let (name, address) = (symbol.name().ok().and_then(|name| name.split('@').next()), symbol.address());
        match (symbol.kind(), name) {
            (SymbolKind::File, _) => unit = name.filter(|name| !name.is_empty()),
            (SymbolKind::Text, Some(name)) if address != 0 && !functions.contains_key(&address) => {
                let first = *first_addresses.entry(name).or_insert(address);
                functions.get_mut(&first).into_iter().for_each(|namesake| namesake.has_namesake = true);
                let unit = unit.filter(|_| symbol.is_local()).map(str::to_owned);
                functions.insert(address, Symbol { name: name.to_owned(), unit, has_namesake: first != address });
            }
            _ => {}
        }
    }
    Some(functions)
}
