//! From a function's address to the name and the line that its author knows it by.

use std::collections::HashMap;
use std::path::Path;

use ppamltracer_functions::{Filter, Function};

use crate::demangle::demangled;
use crate::symbols::Symbols;
use crate::sys::{self, Library};

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/include/", "/usr/lib/"];
/// Where compilers keep the C++ library's headers, wherever they are installed.
const STANDARD_HEADERS: &str = "/include/c++/";
const STANDARD_NAMESPACES: [&str; 2] = ["std::", "__gnu_cxx::"];

pub struct Description {
    /// No other function has it.
    pub name: String,
    /// Without the parameters.
    short_name: String,
    library: String,
    /// The path where there is a line, and otherwise at most the file's name.
    file: String,
    line: Option<u32>,
}

impl Description {
    pub fn location(&self) -> Option<(&[u8], u32)> {
        self.line.map(|line| (self.file.as_bytes(), line))
    }

    pub fn is_chosen_by(&self, filter: &Filter) -> bool {
        let is_library = SYSTEM_FOLDERS.iter().any(|folder| self.file.starts_with(folder))
            || self.file.contains(STANDARD_HEADERS)
            || STANDARD_NAMESPACES.iter().any(|namespace| self.short_name.starts_with(namespace));
        let names = &[&*self.name, &self.short_name, &self.library];
        filter.chooses(&Function { names, file: &self.file, is_own: !is_library })
    }
}

#[derive(Default)]
pub struct Names {
    /// What was loaded when we last looked.
    loaded: Vec<Library>,
    symbols: HashMap<Library, Symbols>,
    /// Where the first function of each name is from.
    origins: HashMap<String, String>,
}

fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Names {
    fn library_at(&self, address: usize) -> Option<&Library> {
        self.loaded.iter().find(|library| library.addresses.contains(&address))
    }

    pub fn is_loaded(&self, address: usize) -> bool {
        self.library_at(address).is_some()
    }

    /// Looks again at what is loaded.
    pub fn refresh(&mut self) {
        let found = sys::libraries();
        if found.is_empty() {
            return;
        }
        // A file that is rebuilt while it is loaded gets " (deleted)" after its path, but its code is still the same.
        let as_known = |new: Library| {
            let is_same = |old: &&Library| {
                old.addresses == new.addresses
                    && new.path.to_str() == Some(&format!("{} (deleted)", old.path.display()))
            };
            self.loaded.iter().find(is_same).cloned().unwrap_or(new)
        };
        self.loaded = found.into_iter().map(as_known).collect();
        self.symbols.retain(|library, _| self.loaded.contains(library));
    }

    pub fn describe(&mut self, address: usize) -> Description {
        if !self.is_loaded(address) {
            self.refresh();
        }
        let library = self.library_at(address).cloned().unwrap_or_default();
        let library_name = &file_name(&library.path);
        let symbols = &*self.symbols.entry(library).or_insert_with_key(Symbols::read);
        let offset = symbols.address_in_file(address);
        let (symbol, (file, line)) = (symbols.function(offset), symbols.location(offset).unzip());
        let file = file.or_else(|| symbol?.unit.clone()).unwrap_or_default();
        let (mut name, short_name) = match symbol {
            Some(symbol) => demangled(&symbol.name, &file),
            None => (format!("{library_name}+{offset:#x}"), String::new()),
        };
        let earlier = symbols.earlier_namesakes(offset);
        if earlier > 0 {
            name = format!("{name} #{}", earlier + 1);
        }
        let origin = if file.is_empty() { library_name } else { &file };
        let is_taken = self.origins.entry(name.clone()).or_insert_with(|| origin.clone()) != origin;
        if is_taken || symbol.is_some_and(|symbol| symbol.has_namesake) {
            // Files in two folders may have one name too.
            let brief = format!("{name} ({})", file_name(origin));
            let is_taken = self.origins.entry(brief.clone()).or_insert_with(|| origin.clone()) != origin;
            name = if is_taken { format!("{name} ({origin})") } else { brief };
        }
        Description { name, short_name, library: library_name.clone(), file, line }
    }
}
