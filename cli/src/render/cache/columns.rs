//! Which of a profile's events are shown, and how.

use std::cmp::Reverse;

use ppamltracer_analysis::cache::{Costs, Measure, Profile};

use crate::format::{count, harmless};
use crate::render::table::Row;

/// A figure, and its text.
pub struct Cell {
    pub text: String,
    pub value: f64,
}

pub fn row_of(name: String, cells: Vec<Cell>, is_nested: bool) -> Row {
    let (cells, keys) = cells.into_iter().map(|cell| (cell.text, Some(cell.value))).unzip();
    Row { lead: if is_nested { "  " } else { "" }.to_owned(), name, cells, keys, ..Row::default() }
}

/// References and misses where caches were simulated, and otherwise the profile's own events.
pub struct Columns {
    pub shown: Vec<(String, Measure)>,
    /// The index of the one that rows are sorted by.
    key: usize,
    /// The first two are references and misses.
    pub has_misses: bool,
    pub is_last_level: bool,
    pub is_difference: bool,
    totals: Costs,
}

impl Columns {
    /// `sort` is a column's title or an event.
    pub fn new(profile: &Profile, is_last_level: bool, sort: Option<&str>) -> Result<Self, String> {
        let totals = profile.totals.clone();
        let titled = |title: &str, events: &[&str]| Some((harmless(title), totals.measure(events)?));
        let own = |event: &str| titled(if event == "Ir" { "instructions" } else { event }, &[event]);
        let misses = if is_last_level { ["DLmr", "DLmw"] } else { ["D1mr", "D1mw"] };
        let cache = titled("references", &["Dr", "Dw"]).zip(titled("misses", &misses)).map(<[_; 2]>::from);
        let has_misses = cache.is_some();
        let mut shown =
            cache.map_or_else(|| totals.events().iter().take(2).filter_map(|event| own(event)).collect(), Vec::from);
        let mut key = usize::from(has_misses);
        if let Some(sort) = sort {
            let wanted = shown.iter().find(|column| column.0 == sort).cloned();
            let Some(wanted) = wanted.or_else(|| own(if sort == "instructions" { "Ir" } else { sort })) else {
                let cache = if has_misses { "misses, references, " } else { "" };
                return Err(format!("cannot sort by {sort:?}; the profile has {cache}{}", totals.events().join(", ")));
            };
            key = shown.iter().position(|column| *column == wanted).unwrap_or(shown.len());
            shown.extend((key == shown.len()).then_some(wanted));
        }
        Ok(Self { shown, key, has_misses, is_last_level, is_difference: profile.is_difference(), totals })
    }

    /// The column that rows are sorted by.
    pub fn key(&self) -> &(String, Measure) {
        &self.shown[self.key]
    }

    /// What rows are sorted by, whatever its sign.
    pub fn weight(&self, costs: &Costs) -> i128 {
        costs.get(&self.shown[self.key].1).abs()
    }

    pub fn order(&self, costs: &Costs) -> impl Ord + use<> {
        Reverse((self.weight(costs), costs.get(&self.shown[0].1).abs()))
    }

    /// Whether any column reaches this fraction of `whole`.
    pub fn reaches(&self, costs: &Costs, whole: &Costs, fraction: f64) -> bool {
        let reaches = |measure| {
            costs.get(measure) != 0 && costs.get(measure).abs() as f64 >= fraction * whole.get(measure).abs() as f64
        };
        fraction == 0.0 || self.shown.iter().any(|(_, measure)| reaches(measure))
    }

    pub fn titles(&self) -> Vec<String> {
        self.shown.iter().map(|(title, _)| title.clone()).collect()
    }

    pub fn count(&self, number: i128) -> Cell {
        let sign = if number < 0 {
            "-"
        } else if number > 0 && self.is_difference {
            "+"
        } else {
            ""
        };
        Cell { text: format!("{sign}{}", count(number.unsigned_abs())), value: number as f64 }
    }

    /// Counts alone, for a margin.
    pub fn counts(&self, costs: &Costs) -> Vec<String> {
        self.shown.iter().map(|(_, measure)| self.count(costs.get(measure)).text).collect()
    }

    /// With `has_running`, the references and the misses have a running share too.
    pub fn headings(&self, first: &str, has_running: bool) -> Vec<String> {
        let mut headings = vec![first.to_owned()];
        for (index, title) in self.titles().into_iter().enumerate() {
            headings.push(title);
            headings.extend(["share", "running"].into_iter().take(self.shares(index, has_running)).map(str::to_owned));
        }
        headings.extend(self.has_rate().then(|| "miss rate".to_owned()));
        headings
    }

    pub fn cells(&self, costs: &Costs, running: Option<&Costs>) -> Vec<Cell> {
        let mut cells = Vec::new();
        for (index, (_, measure)) in self.shown.iter().enumerate() {
            cells.push(self.count(costs.get(measure)));
            let parts = [costs].into_iter().chain(running).take(self.shares(index, running.is_some()));
            cells.extend(parts.map(|part| percentage(part.get(measure), self.totals.get(measure))));
        }
        cells.extend(self.miss_rate(costs));
        cells
    }

    fn shares(&self, column: usize, has_running: bool) -> usize {
        if self.is_difference || column > 1 { 0 } else { 1 + usize::from(has_running) }
    }

    fn has_rate(&self) -> bool {
        self.has_misses && !self.is_difference
    }

    pub fn miss_rate(&self, costs: &Costs) -> Option<Cell> {
        self.has_rate().then(|| percentage(costs.get(&self.shown[1].1), costs.get(&self.shown[0].1)))
    }
}

pub fn percentage(part: i128, whole: i128) -> Cell {
    let value = if whole == 0 { 0.0 } else { 100.0 * part as f64 / whole as f64 };
    let decimals = 1 + usize::from(value != 0.0 && value.abs() < 0.995);
    Cell { text: if whole == 0 { "-".to_owned() } else { format!("{value:.decimals$}%") }, value }
}
