//! From a function's address to the name and the line that its author knows it by.

use std::collections::HashMap;
use std::path::Path;

use cpp_demangle::DemangleOptions;
use ppamltracer_functions::{Filter, Function};

use crate::symbols::Symbols;
use crate::sys::Library;

const SYSTEM_FOLDERS: [&str; 2] = ["/usr/include/", "/usr/lib/"];
/// Where compilers keep the C++ library's headers, wherever they are installed.
const STANDARD_HEADERS: &str = "/include/c++/";
const STANDARD_NAMESPACES: [&str; 2] = ["std::", "__gnu_cxx::"];
const FORTRAN_ENDINGS: [&str; 6] = ["f", "for", "f90", "f95", "f03", "f08"];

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
    /// With the name of each one's file.
    libraries: HashMap<Library, (String, Symbols)>,
    /// Where the first function of each name is from.
    origins: HashMap<String, String>,
}

fn file_name(path: impl AsRef<Path>) -> String {
    path.as_ref().file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Names {
    pub fn describe(&mut self, library: Option<Library>, address: usize) -> Description {
        let library = library.unwrap_or_default();
        let offset = address.wrapping_sub(library.bias) as u64;
        let (library_name, symbols) = &*self.libraries.entry(library).or_insert_with_key(|library| {
            let path = library.path();
            (file_name(&path), Symbols::read(&path))
        });
        let (symbol, (file, line)) = (symbols.function(offset), symbols.location(offset).unzip());
        let file = file.or_else(|| symbol?.unit.clone()).unwrap_or_default();
        let (mut name, short_name) = match symbol {
            Some(symbol) => demangled(&symbol.name, &file),
            None => (format!("{library_name}+{offset:#x}"), String::new()),
        };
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

    pub fn keep_only(&mut self, loaded: &[Library]) {
        self.libraries.retain(|library, _| loaded.contains(library));
    }
}

/// With its parameters, which tell overloads apart, and without.
fn demangled(symbol: &str, file: &str) -> (String, String) {
    let from_cpp = || {
        let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
        let [whole, short] = [DemangleOptions::new(), DemangleOptions::new().no_params()]
            .map(|options| parsed.demangle_with_options(&options.no_return_type()).ok());
        whole.zip(short)
    };
    from_cpp().unwrap_or_else(|| {
        let name = from_fortran(symbol, file).unwrap_or_else(|| symbol.to_owned());
        (name.clone(), name)
    })
}

/// gfortran makes `__module_MOD_name` and `name_`.
fn from_fortran(symbol: &str, file: &str) -> Option<String> {
    if let Some((module, name)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return Some(format!("{module}::{name}"));
    }
    let ending = Path::new(file).extension()?.to_str()?.to_lowercase();
    FORTRAN_ENDINGS.contains(&&*ending).then(|| symbol.trim_end_matches('_').to_owned())
}
