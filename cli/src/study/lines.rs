//! Matches the lines of two models by their text, since an edit moves their numbers.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ppamltracer_analysis::ModelRow;
use serde::Serialize;

/// The time in one gradient of all lines with this text. A side that lacks the text has none.
#[derive(Default, Serialize)]
pub struct LineChange {
    pub source: String,
    pub before_ns: Option<u64>,
    pub after_ns: Option<u64>,
}

impl LineChange {
    /// The dearest first.
    pub fn between([before, after]: [&ModelRow; 2]) -> Vec<Self> {
        let (before, after) = (times_by_text(before), times_by_text(after));
        let added = after.keys().filter(|text| !before.contains_key(*text));
        let mut changes = Vec::from_iter(before.keys().chain(added).map(|&text| Self {
            source: text.to_owned(),
            before_ns: before.get(text).copied(),
            after_ns: after.get(text).copied(),
        }));
        changes.retain(|change| change.before_ns.max(change.after_ns) > Some(0));
        changes.sort_by_key(|change| Reverse(change.before_ns.max(change.after_ns)));
        changes
    }
}

fn times_by_text(model: &ModelRow) -> BTreeMap<&str, u64> {
    // A line that has become too cheap to measure has not been removed.
    let mut times = BTreeMap::from_iter(model.listing.iter().map(|line| (line.text.trim(), 0)));
    for line in &model.lines {
        *times.entry(&line.source).or_default() += line.gradient_ns;
    }
    times
}
