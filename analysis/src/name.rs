//! Names from a trace, in messages.

use std::collections::BTreeSet;

use ppamltracer_format::fact::Place;
pub use ppamltracer_format::name::Name;

pub(crate) fn file_and_line(place: &Place) -> (Option<Name>, Option<u32>) {
    place.as_ref().map(|(file, line)| (Name::new(file), *line)).unzip()
}

/// The first few, for a message.
pub(crate) fn choices(names: &BTreeSet<&Name>) -> String {
    const SHOWN: usize = 20;
    let more = (names.len() > SHOWN).then(|| format!("and {} more", names.len() - SHOWN));
    Vec::from_iter(names.iter().take(SHOWN).map(|name| name.quoted()).chain(more)).join(", ")
}
