//! From a linker's symbol to the name in the source.

use std::path::Path;

use cpp_demangle::DemangleOptions;

const FORTRAN_ENDINGS: [&str; 6] = ["f", "for", "f90", "f95", "f03", "f08"];

/// With its parameters, which tell overloads apart, and without.
pub fn demangled(symbol: &str, file: &str) -> (String, String) {
    if symbol.starts_with("_Z")
        && let Some(names) =
            from_cpp(symbol).or_else(|| from_cpp(&with_plain_lambdas(symbol))).or_else(|| outline(symbol))
    {
        return names;
    }
    let name = from_fortran(symbol, file).unwrap_or_else(|| symbol.to_owned());
    (name.clone(), name)
}

fn from_cpp(symbol: &str) -> Option<(String, String)> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    let [whole, short] = [DemangleOptions::new(), DemangleOptions::new().no_params()]
        .map(|options| parsed.demangle_with_options(&options.no_return_type()).ok());
    whole.zip(short)
}

/// C++20 lists a lambda's template parameters after its `Ul`, which `cpp_demangle` cannot read. Nothing else in the symbol
/// refers to the simple ones, and without them it is that of a lambda with `auto` parameters.
fn with_plain_lambdas(symbol: &str) -> String {
    let mut parts = symbol.split("Ul");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for mut part in parts {
        while let Some(rest) = after_template_parameter(part) {
            part = rest;
        }
        plain = plain + "Ul" + part;
    }
    plain
}

/// `Ty` is a type, `Tn` a value of the built-in type that follows, and `Tp` makes a pack of either.
fn after_template_parameter(text: &str) -> Option<&str> {
    let text = text.strip_prefix("Tp").unwrap_or(text);
    if let Some(value_type) = text.strip_prefix("Tn") {
        return value_type.strip_prefix("Da").or_else(|| value_type.strip_prefix(|it: char| it.is_ascii_lowercase()));
    }
    text.strip_prefix("Ty")
}

/// For grammar that is newer still, such as constraints: the scopes and the name with which the symbol starts. A checksum
/// stands in for the rest, which tells the instances of a template apart.
fn outline(symbol: &str) -> Option<(String, String)> {
    let is_local = symbol.starts_with("_ZZ");
    let mut rest = symbol.strip_prefix("_Z")?.trim_start_matches('Z');
    let is_nested = rest.starts_with('N');
    rest = rest.trim_start_matches(['N', 'V', 'K', 'R', 'O']);
    let mut names = Vec::new();
    if let Some(in_std) = rest.strip_prefix("St") {
        names.push("std");
        rest = in_std;
    }
    // Each name has its length before it, and `L` before that if it is static.
    while let Some((name, after)) = split_name(rest.trim_start_matches('L')) {
        names.push(if name.starts_with("_GLOBAL__N") { "(anonymous namespace)" } else { name });
        rest = after;
        if !is_nested {
            break;
        }
    }
    if names.is_empty() {
        return None;
    }
    let short = names.join("::") + if is_local { "::{local}" } else { "" };
    Some((format!("{short} [{:08x}]", crc32fast::hash(symbol.as_bytes())), short))
}

fn split_name(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.find(|it: char| !it.is_ascii_digit())?);
    rest.split_at_checked(digits.parse().ok()?)
}

/// gfortran makes `__module_MOD_name` and `name_`.
fn from_fortran(symbol: &str, file: &str) -> Option<String> {
    if let Some((module, name)) = symbol.strip_prefix("__").and_then(|rest| rest.split_once("_MOD_")) {
        return Some(format!("{module}::{name}"));
    }
    let ending = Path::new(file).extension()?.to_str()?.to_lowercase();
    FORTRAN_ENDINGS.contains(&&*ending).then(|| symbol.trim_end_matches('_').to_owned())
}
