//! One profile less another, by function. Lines move when a source is edited, so they are left out.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::profile::{Function, Profile};
use crate::name::Name;
use crate::source::common_ending;

/// Files of one base name are paired one against one, which takes the square of their number.
const MAX_NAMESAKES: usize = 1000;

impl Profile {
    /// This profile less an earlier one, even of a build in another folder. `None` if their events differ.
    pub fn minus(&self, before: &Self) -> Option<Self> {
        let events = |profile: &Self| BTreeSet::from_iter(profile.totals.events().to_vec());
        if events(self) != events(before) {
            return None;
        }
        let (moved, zero) = (moved_files(before, self), self.totals.zero());
        let mut functions = BTreeMap::new();
        for (profile, sign) in [(self, 1), (before, -1)] {
            for function in &profile.functions {
                let file = moved.get(&function.file).filter(|_| sign < 0).map_or(&function.file, |&file| file).clone();
                let name = without_hashes(&function.name);
                let sum = functions.entry((name.clone(), file.clone())).or_insert_with(|| {
                    let (costs, before) = (zero.clone(), Some(zero.clone()));
                    Function { name, file, object: None, line: None, costs, inlined: Vec::new(), before }
                });
                sum.costs.add_by_name(&function.costs, sign);
                sum.before.iter_mut().filter(|_| sign < 0).for_each(|earlier| earlier.add_by_name(&function.costs, 1));
            }
        }
        let (mut totals, mut earlier) = (self.totals.clone(), zero.clone());
        totals.add_by_name(&before.totals, -1);
        earlier.add_by_name(&before.totals, 1);
        let mut warnings = [&before.warnings[..], &self.warnings].concat();
        if BTreeSet::from_iter(&self.caches) != BTreeSet::from_iter(&before.caches) {
            warnings.push("the profiles simulate different caches, which alone changes the misses".to_owned());
        }
        let has_objects = |profile: &Self| profile.functions.iter().any(|function| function.object.is_some());
        if has_objects(self) != has_objects(before) {
            warnings.push(
                "one profile is Cachegrind's and one Callgrind's, which place inlined code differently".to_owned(),
            );
        }
        Some(Self {
            format: 1,
            commands: [before, self].iter().filter_map(|profile| profile.commands.first().cloned()).collect(),
            caches: self.caches.clone(),
            totals,
            before: Some(earlier),
            program_points: 0,
            functions: functions.into_values().filter(|function| function.costs != zero).collect(),
            lines: Vec::new(),
            phases: Vec::new(),
            access_sizes: Vec::new(),
            warnings,
        })
    }
}

/// Pairs each file that only `before` has with the one that only `after` has and that ends most like it.
fn moved_files<'a>(before: &'a Profile, after: &'a Profile) -> HashMap<&'a Name, &'a Name> {
    let [earlier, later] =
        [before, after].map(|profile| BTreeSet::from_iter(profile.functions.iter().map(|function| &function.file)));
    let mut namesakes = HashMap::<_, [Vec<&Name>; 2]>::new();
    for (side, files) in [earlier.difference(&later), later.difference(&earlier)].into_iter().enumerate() {
        files.for_each(|&file| namesakes.entry(file.as_path().file_name()).or_default()[side].push(file));
    }
    let mut moved = HashMap::new();
    for [old, new] in namesakes.into_values().filter(|sides| sides.iter().all(|files| files.len() <= MAX_NAMESAKES)) {
        let pairs = old
            .iter()
            .flat_map(|&old| new.iter().map(move |&new| (common_ending(old.as_path(), new.as_path()), old, new)));
        let (mut pairs, mut taken) = (Vec::from_iter(pairs), BTreeSet::new());
        pairs.sort_by_key(|pair| std::cmp::Reverse(pair.0));
        for (_, old, new) in pairs {
            if !moved.contains_key(old) && taken.insert(new) {
                moved.insert(old, new);
            }
        }
    }
    moved
}

/// Drops what differs from build to build: Rust's `::h0123456789abcdef` and `crate[01234567]`,
/// and LLVM's `.llvm.0123456789` and `.__uniq.0123456789`.
fn without_hashes(name: &Name) -> Name {
    const HASHES: [(&str, usize, &str); 5] =
        [("::h", 16, ""), ("[", 8, "]"), (" (.llvm.", 8, ")"), (".llvm.", 8, ""), (".__uniq.", 8, "")];
    fn after_hash(text: &[u8]) -> Option<&[u8]> {
        HASHES.iter().find_map(|(opening, least_digits, closing)| {
            let rest = text.strip_prefix(opening.as_bytes())?;
            let digits = rest.iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            rest[digits..].strip_prefix(closing.as_bytes()).filter(|_| digits >= *least_digits)
        })
    }
    let (mut kept, mut rest) = (Vec::new(), name.as_bytes());
    while let [byte, others @ ..] = rest {
        rest = after_hash(rest).unwrap_or_else(|| {
            kept.push(*byte);
            others
        });
    }
    Name::new(kept)
}
