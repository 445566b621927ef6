//! A folded stream's calls by their values, for keys that have few.

use ppamltracer_format::datum::Datum;

use crate::figures::CallStats;
use crate::observer::Values;

/// A phase's calls are grouped under a key while it has no more values than this.
pub const MAX_VALUES_OF_A_KEY: usize = 64;
/// A phase is grouped under at most this many keys.
const MAX_KEYS: usize = 32;

/// All of a phase's calls, by their value under one key or by having none.
#[derive(Clone, Debug)]
pub struct StatsByValue {
    pub key: usize,
    /// `None` once there are too many values.
    pub groups: Option<Vec<(Option<Datum>, CallStats)>>,
}

/// Unlike `==`, it finds a NaN the same as itself.
fn is_same(a: Option<&Datum>, b: Option<&Datum>) -> bool {
    match (a, b) {
        (Some(Datum::Float(a)), Some(Datum::Float(b))) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

impl StatsByValue {
    /// For a key that none of these calls has.
    pub fn absent_from(key: usize, calls: &CallStats) -> Self {
        let absent = (calls.durations.count > 0).then(|| (None, calls.clone()));
        Self { key, groups: Some(Vec::from_iter(absent)) }
    }

    /// It is added if it is new. `None` if there are too many.
    pub(super) fn group(&mut self, value: Option<&Datum>) -> Option<&mut CallStats> {
        let groups = self.groups.as_mut()?;
        let place = groups.iter().position(|group| is_same(group.0.as_ref(), value)).unwrap_or(groups.len());
        if place == groups.len() {
            groups.push((value.cloned(), CallStats::default()));
            self.groups.take_if(|groups| groups.iter().filter(|it| it.0.is_some()).count() > MAX_VALUES_OF_A_KEY);
        }
        Some(&mut self.groups.as_mut()?[place].1)
    }
}

/// Adds a call that has ended to its phase's groupings. `earlier` are that phase's other calls.
pub(super) fn add_call(
    groupings: &mut Vec<StatsByValue>,
    earlier: &CallStats,
    (duration, own): (u64, u64),
    start_values: &Values,
    stop_values: &Values,
) {
    // The stop's value comes first, and so wins.
    let values = || stop_values.iter().chain(start_values);
    for &(key, _) in values() {
        if groupings.iter().all(|grouping| grouping.key != key) {
            let has_room = groupings.len() < MAX_KEYS;
            groupings.push(if has_room {
                StatsByValue::absent_from(key, earlier)
            } else {
                StatsByValue { key, groups: None }
            });
        }
    }
    for grouping in groupings.iter_mut().take(MAX_KEYS) {
        let value = values().find(|value| value.0 == grouping.key).map(|value| &value.1);
        if let Some(group) = grouping.group(value) {
            group.add(duration, own);
        }
    }
}
