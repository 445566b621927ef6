//! A set of numbers that mostly come in runs.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Range;
use std::str::FromStr;

/// As text, `1-4,7-8` is the set of 1, 2, 3 and 7.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges {
    ends_by_start: BTreeMap<u64, u64>,
}

impl Ranges {
    pub fn insert(&mut self, Range { mut start, mut end }: Range<u64>) {
        if let Some(mut last) = self.ends_by_start.last_entry().filter(|last| *last.get() == start) {
            return *last.get_mut() = end;
        }
        while let Some((&first, &last)) = self.ends_by_start.range(..=end).next_back().filter(|it| *it.1 >= start) {
            self.ends_by_start.remove(&first);
            (start, end) = (start.min(first), end.max(last));
        }
        self.ends_by_start.insert(start, end);
    }

    pub fn add(&mut self, number: u32) {
        self.insert(number.into()..u64::from(number) + 1);
    }

    pub fn remove(&mut self, number: u32) {
        let Some(Range { start, end }) = self.around(number) else { return };
        self.ends_by_start.remove(&start);
        let parts = [(start, number.into()), (u64::from(number) + 1, end)];
        self.ends_by_start.extend(parts.into_iter().filter(|(start, end)| start < end));
    }

    fn around(&self, number: u32) -> Option<Range<u64>> {
        let (&start, &end) = self.ends_by_start.range(..=u64::from(number)).next_back()?;
        (u64::from(number) < end).then_some(start..end)
    }

    pub fn contains(&self, number: u32) -> bool {
        self.around(number).is_some()
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.ends_by_start.iter().map(|(&start, &end)| start..end)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.ranges().flatten().map(|number| number as u32)
    }

    pub fn count(&self) -> u64 {
        self.ranges().map(|range| range.end - range.start).sum()
    }

    pub fn nth(&self, index: u64) -> Option<u32> {
        self.ranges().flatten().nth(index as usize).map(|number| number as u32)
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.ranges().map(|range| format!("{}-{}", range.start, range.end))).join(","))
    }
}

impl FromStr for Ranges {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        let mut set = Self::default();
        for range in text.split_terminator(',') {
            let parsed = range.split_once('-').and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
            set.insert(parsed.filter(|range| !range.is_empty()).ok_or(())?);
        }
        Ok(set)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_set_and_survives_being_written() {
        let (mut random, mut set, mut model) = (fastrand::Rng::with_seed(1), Ranges::default(), BTreeSet::new());
        for _ in 0..3000 {
            let (number, len) = (random.u32(..60), random.u32(1..4));
            assert_eq!(set.contains(number), model.contains(&number));
            if random.u32(..3) == 0 {
                set.insert(number.into()..(number + len).into());
                model.extend(number..number + len);
            } else {
                set.remove(number);
                model.remove(&number);
            }
            assert!(set.iter().eq(model.iter().copied()) && set.count() == model.len() as u64);
            assert_eq!(set.nth(len.into()), model.iter().nth(len as usize).copied());
            assert_eq!(set.to_string().parse(), Ok(set.clone()));
        }
    }
}
