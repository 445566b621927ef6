//! Phases go by their names, so regions that share one, as static functions may, need another.

use std::collections::{HashMap, HashSet};

use ppamltracer_format::definitions::Kind;

use crate::name::Name;
use crate::otf::definitions::Definitions;

fn last_part(file: &Name) -> &[u8] {
    file.as_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Adds the file to a name that is in several. The folder is left out if it can be, as it varies between builds.
pub fn tell_regions_apart(definitions: &mut Definitions) {
    let mut regions = HashMap::<Name, Vec<(u32, Name)>>::new();
    for (&(_, id), phase) in definitions.named.iter().filter(|(id, _)| id.0 == Kind::Phase) {
        let place = definitions.locations.get(&phase.detail);
        if let Some(file) = place.and_then(|&(file, _)| definitions.named.get(&(Kind::File, file))) {
            regions.entry(phase.name.clone()).or_default().push((id, file.name.clone()));
        }
    }
    for (name, regions) in regions {
        let files = HashSet::<&Name>::from_iter(regions.iter().map(|(_, file)| file));
        let needs_folders = HashSet::<&[u8]>::from_iter(files.iter().copied().map(last_part)).len() < files.len();
        for (id, file) in regions.iter().filter(|_| files.len() > 1) {
            let place = if needs_folders { file.as_bytes() } else { last_part(file) };
            let longer = Name::new([name.as_bytes(), b" (", place, b")"].concat());
            definitions.named.entry((Kind::Phase, *id)).and_modify(|phase| phase.name = longer);
        }
    }
}
