//! One profile less another, by function, phase and line.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::costs::Costs;
use super::owners::is_loader;
use super::profile::{Function, Line, Phase, Profile, warning_of_threads};
use super::sums::UNKNOWN;
use crate::name::Name;
use crate::source::common_ending;

/// Files of one base name are paired one against one, which takes the square of their number.
const MAX_NAMESAKES: usize = 1000;

const LOADER: &str = "(the dynamic loader)";

impl Profile {
    /// Joins the loader's functions into one, and drops their lines. They change with a program's path and environment.
    pub fn fold_loader(&mut self) {
        let is_loaders = |it: &mut Function| is_loader(&it.name, &it.file, it.object.as_ref());
        let (folded, mut costs) = (Vec::from_iter(self.functions.extract_if(.., is_loaders)), self.totals.zero());
        folded.iter().for_each(|function| costs.add(&function.costs));
        let files = |functions: &[Function]| -> BTreeSet<Name> {
            let files = functions.iter().flat_map(|it| it.inlined.iter().map(|part| &part.file).chain([&it.file]));
            files.cloned().collect()
        };
        let only_its_own = &files(&folded) - &files(&self.functions);
        for lines in self.phases.iter_mut().map(|phase| &mut phase.lines).chain([&mut self.lines]) {
            lines.retain(|line| !only_its_own.contains(&line.file));
        }
        let (name, file) = (Name::new(LOADER), Name::new(UNKNOWN));
        let row = Function { name, file, object: None, line: None, costs, inlined: Vec::new(), before: None };
        self.functions.extend(folded.first().map(|_| row));
    }

    /// The function that [`Profile::fold_loader`] has made.
    pub fn loader(&self) -> Option<&Function> {
        self.functions.iter().find(|function| function.name.as_bytes() == LOADER.as_bytes())
    }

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
                add(&mut sum.costs, &mut sum.before, &function.costs, sign);
                sum.line = sum.line.or(function.line.filter(|_| sign > 0));
            }
        }
        let moves = LineMoves::new(before, &functions, &moved);
        let phases = phases(&before.phases, &self.phases, &moves, &zero);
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
        if self.phases.is_empty() != before.phases.is_empty() {
            warnings.push("only one of the profiles has phases, so they are left out".to_owned());
        }
        let threads = self.threads.max(before.threads);
        warnings.extend(warning_of_threads(threads));
        Some(Self {
            format: 1,
            commands: [before, self].iter().filter_map(|profile| profile.commands.first().cloned()).collect(),
            caches: self.caches.clone(),
            totals,
            before: Some(earlier),
            program_points: 0,
            functions: functions.into_values().filter(|function| function.costs != zero).collect(),
            lines: lines(&before.lines, &self.lines, &moves, &zero),
            phases,
            access_sizes: Vec::new(),
            warnings,
            threads,
        })
    }
}

/// `sign` is 1 for the later profile, and -1 for the earlier.
fn add(change: &mut Costs, before: &mut Option<Costs>, costs: &Costs, sign: i128) {
    change.add_by_name(costs, sign);
    before.iter_mut().filter(|_| sign < 0).for_each(|earlier| earlier.add_by_name(costs, 1));
}

/// Where the earlier profile's lines are in the later. A line moves with the function that begins last before it.
struct LineMoves<'a> {
    files: &'a HashMap<&'a Name, &'a Name>,
    /// By a function's earlier file and first line, its later first line.
    functions: BTreeMap<(&'a Name, u32), u32>,
}

impl<'a> LineMoves<'a> {
    fn new(before: &'a Profile, later: &BTreeMap<(Name, Name), Function>, files: &'a HashMap<&Name, &Name>) -> Self {
        let start = |function: &'a Function| {
            let file = files.get(&function.file).map_or(&function.file, |&file| file).clone();
            Some(((&function.file, function.line?), later.get(&(without_hashes(&function.name), file))?.line?))
        };
        Self { files, functions: before.functions.iter().filter_map(start).collect() }
    }

    fn place(&self, line: &Line) -> (Name, u32) {
        let function = self.functions.range((&line.file, 1)..=(&line.file, line.line.max(1))).next_back();
        let number = function.map_or(line.line, |(&(_, old), new)| new.saturating_add(line.line.saturating_sub(old)));
        (self.files.get(&line.file).map_or(&line.file, |&file| file).clone(), if line.line == 0 { 0 } else { number })
    }
}

/// Those that have changed.
fn lines(before: &[Line], after: &[Line], moves: &LineMoves<'_>, zero: &Costs) -> Vec<Line> {
    let earlier = before.iter().map(|line| (moves.place(line), line, -1));
    let mut lines = BTreeMap::new();
    for (place, line, sign) in earlier.chain(after.iter().map(|line| ((line.file.clone(), line.line), line, 1))) {
        let sum = lines.entry(place).or_insert_with_key(|(file, line)| Line {
            file: file.clone(),
            line: *line,
            costs: zero.clone(),
            before: Some(zero.clone()),
        });
        add(&mut sum.costs, &mut sum.before, &line.costs, sign);
    }
    lines.into_values().filter(|line| line.costs != *zero).collect()
}

fn phases(before: &[Phase], after: &[Phase], moves: &LineMoves<'_>, zero: &Costs) -> Vec<Phase> {
    let mut pairs = BTreeMap::<&Name, [Option<&Phase>; 2]>::new();
    for (side, phases) in [before, after].into_iter().enumerate().filter(|_| !before.is_empty() && !after.is_empty()) {
        phases.iter().for_each(|phase| pairs.entry(&phase.name).or_default()[side] = Some(phase));
    }
    let change = |(name, pair): (&Name, [Option<&Phase>; 2])| {
        let [earlier, later] = pair.map(|phase| phase.map_or(&[][..], |phase| &phase.lines));
        let (mut costs, mut before) = (zero.clone(), Some(zero.clone()));
        for (phase, sign) in pair.into_iter().zip([-1, 1]) {
            phase.inspect(|phase| add(&mut costs, &mut before, &phase.costs, sign));
        }
        Phase { name: name.clone(), costs, lines: lines(earlier, later, moves, zero), before }
    };
    pairs.into_iter().map(change).collect()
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
