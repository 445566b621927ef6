//! Pieces of a model's source, for remedies.

use ppamltracer_format::evidence::{Spelling, Squeeze, Variable};

/// A name as Python would have it for a variable.
pub fn identifier(name: &str) -> String {
    name.chars().map(|c| if c.is_alphanumeric() { c } else { '_' }).collect()
}

/// An expression that is safe to multiply.
pub fn factor(expression: &str) -> String {
    let is_simple = expression.chars().all(|c| c.is_alphanumeric() || "_.[]".contains(c));
    if is_simple { expression.to_owned() } else { format!("({expression})") }
}

/// The lengths of its axes, with commas between.
pub fn dimensions(variable: &Variable) -> String {
    Vec::from_iter(variable.shape.iter().map(usize::to_string)).join(", ")
}

/// A PyMC variable's declaration: as the user wrote it, or else as it is usually written.
pub fn in_pymc(variable: &Variable) -> Spelling {
    let usual =
        || Spelling { callee: format!("pm.{}", variable.family.as_deref().unwrap_or("Normal")), ..Spelling::default() };
    let mut spelling = variable.spelling.clone().unwrap_or_else(usual);
    // A shape may have come from the location or the scale, which a remedy takes out of the call.
    if !spelling.others.iter().any(|it| ["shape=", "size=", "dims="].iter().any(|key| it.starts_with(key))) {
        spelling.others.extend(match variable.shape.len() {
            0 => None,
            1 => Some(format!("shape={}", dimensions(variable))),
            _ => Some(format!("shape=({})", dimensions(variable))),
        });
    }
    spelling
}

/// The expression by which a group is scaled, or a placeholder if the parameter is only related to that.
pub fn scale_of(squeeze: &Squeeze) -> &str {
    if squeeze.is_proportional { &squeeze.scale.label } else { "SCALE" }
}

/// What the user's source calls PyMC, with its dot.
pub fn prefix(spelling: &Spelling) -> &str {
    spelling.callee.rfind('.').map_or("", |dot| &spelling.callee[..=dot])
}

/// A call that declares a variable of this name with these arguments, and then the user's other ones.
pub fn declaration(callee: &str, name: &str, arguments: &[String], spelling: &Spelling) -> String {
    format!("{callee}({})", [&[format!("{name:?}")], arguments, &spelling.others].concat().join(", "))
}
