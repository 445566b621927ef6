//! A profile's figures beside source lines.

use std::collections::BTreeMap;

use ppamltracer_analysis::Name;
use ppamltracer_analysis::cache::{Costs, Line, Profile};

use super::columns::Columns;
use crate::format::{name, shorten};
use crate::render::source::{Margin, Mark};

/// A file or a line is hot from this share of any column.
const HOT_FILE: f64 = 0.01;
const HOT_LINE: f64 = 0.005;
/// A line is listed under a phase from this share of it.
pub const PHASE_LINE: f64 = 0.05;
const MAX_NAME_WIDTH: usize = 60;

pub struct CostMargin<'a> {
    pub profile: &'a Profile,
    pub columns: &'a Columns,
}

impl<'a> CostMargin<'a> {
    /// The files with lines, the hottest first, and how many count as hot.
    pub fn files(&self) -> (Vec<&'a Name>, usize) {
        let sum = |lines: &'a [Line]| {
            let mut sum = lines[0].costs.zero();
            lines.iter().filter(|line| line.line > 0).for_each(|line| sum.add(&line.costs));
            (&lines[0].file, sum)
        };
        let sums =
            Vec::from_iter(by_file(self.profile).filter(|lines| lines.iter().any(|line| line.line > 0)).map(sum));
        let is_hot = |costs| self.columns.reaches(costs, &self.profile.totals, HOT_FILE);
        // In an interpreter, a phase may be a small part of the whole.
        let in_phases =
            Vec::from_iter(self.profile.phases.iter().filter_map(|phase| phase.lines.first()).map(|line| &line.file));
        let mut files =
            Vec::from_iter(sums.iter().map(|&(file, ref costs)| {
                (!is_hot(costs) && !in_phases.contains(&file), self.columns.order(costs), file)
            }));
        files.sort();
        let hot = files.iter().filter(|(is_cold, ..)| !is_cold).count();
        (files.into_iter().map(|(.., file)| file).collect(), hot)
    }
}

pub fn by_file(profile: &Profile) -> impl Iterator<Item = &[Line]> {
    profile.lines.chunk_by(|a, b| a.file == b.file)
}

fn by_line(lines: &[Line], paths: &[&Name]) -> BTreeMap<u32, Costs> {
    let mut sums = BTreeMap::<u32, Costs>::new();
    for line in lines.iter().filter(|line| paths.contains(&&line.file)) {
        sums.entry(line.line).or_insert_with(|| line.costs.zero()).add(&line.costs);
    }
    sums
}

impl Margin for CostMargin<'_> {
    const ORIGIN: &'static str = "profile";
    const FIGURES: &'static str = "costs";
    const MAX_HOT_FILES: usize = 8;

    fn headings(&self) -> Vec<String> {
        self.columns.titles()
    }

    fn marks(&self, paths: &[&Name]) -> BTreeMap<u32, Mark> {
        let Self { profile, columns } = self;
        let hottest = profile.lines.iter().map(|line| columns.weight(&line.costs)).max().unwrap_or(0).max(1);
        let sign = |costs: &Costs| costs.get(&columns.key().1).signum() as f64;
        let mark = |costs: Costs| Mark {
            cells: columns.counts(&costs),
            heat: sign(&costs) * (columns.weight(&costs) as f64 / hottest as f64).sqrt().min(1.0),
            is_hot: columns.reaches(&costs, &profile.totals, HOT_LINE),
            ..Mark::default()
        };
        let mut marks =
            BTreeMap::from_iter(by_line(&profile.lines, paths).into_iter().map(|(line, costs)| (line, mark(costs))));
        let remark = |lead: &str, what: &Name, costs: &Costs| {
            let rate = columns.miss_rate(costs).map_or(String::new(), |rate| format!(", miss rate {}", rate.text));
            (columns.counts(costs), format!("{lead} {}{rate}", shorten(&name(what), MAX_NAME_WIDTH)))
        };
        for function in profile.functions.iter().filter(|function| paths.contains(&&function.file)) {
            if let Some(mark) = function.line.and_then(|line| marks.get_mut(&line)) {
                mark.above.push(remark("┌ function", &function.name, &function.costs));
            }
        }
        for phase in &profile.phases {
            let lines = by_line(&phase.lines, paths).into_iter();
            for (line, costs) in lines.filter(|(_, costs)| columns.reaches(costs, &phase.costs, PHASE_LINE)) {
                let mark = marks.entry(line).or_default();
                mark.below.push(remark("└ in phase", &phase.name, &costs));
                mark.is_hot = true;
            }
        }
        marks
    }
}
