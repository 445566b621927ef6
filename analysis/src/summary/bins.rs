//! Sorts the values under one key into a readable number of classes.

use std::cmp::{Ordering, Reverse};
use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use crate::name::Name;
use ppamltracer_format::datum::Datum;

/// Up to this many different numbers, or texts, each get a class.
const MAX_CLASSES: usize = 20;
/// Beyond this many different texts, new ones are not counted for a class of their own.
const MAX_COUNTED_TEXTS: usize = 10_000;
const TARGET_BINS: f64 = 10.0;
/// Positive numbers that span more than this factor are binned by powers of ten.
const LOGARITHMIC_SPAN: f64 = 1e4;

/// A finite number. Integers stay exact beyond 2^53.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    /// An integer.
    Int(i128),
    /// Any other.
    Float(f64),
}

impl Number {
    fn new(float: f64) -> Self {
        if float.fract() == 0.0 && float.abs() < 1e15 { Self::Int(float as i128) } else { Self::Float(float) }
    }

    fn to_f64(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Self) -> Ordering {
        let whole = |number: Self| match number {
            Self::Int(int) => int,
            Self::Float(float) => float as i128,
        };
        self.to_f64().total_cmp(&other.to_f64()).then_with(|| whole(*self).cmp(&whole(*other)))
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl std::fmt::Display for Number {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Int(int) => write!(f, "{int}"),
            Self::Float(float) => write!(f, "{float:?}"),
        }
    }
}

impl Serialize for Number {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self::Int(int) => serializer.serialize_i128(int),
            Self::Float(float) => serializer.serialize_f64(float),
        }
    }
}

/// In the order in which they are shown.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    NegativeInfinity,
    Exactly(Number),
    /// From the first, up to but not including the second.
    Range(Number, Number),
    Infinity,
    NotANumber,
    Text(Name),
    OtherText,
    NoValue,
}

impl Class {
    fn of(datum: &Datum) -> Self {
        match *datum {
            Datum::Int(int) => Self::Exactly(Number::Int(int.into())),
            Datum::Float(float) if float.is_nan() => Self::NotANumber,
            Datum::Float(f64::INFINITY) => Self::Infinity,
            Datum::Float(f64::NEG_INFINITY) => Self::NegativeInfinity,
            Datum::Float(float) => Self::Exactly(Number::new(float)),
            Datum::Text(ref text) => Self::Text(text.clone()),
        }
    }
}

/// What a first pass learns about the values.
#[derive(Default)]
pub struct Census {
    /// The smallest few.
    numbers: BTreeSet<Number>,
    max: Option<Number>,
    has_fractions: bool,
    texts: BTreeMap<Name, u64>,
}

impl Census {
    pub fn add(&mut self, datum: &Datum, count: u64) {
        match Class::of(datum) {
            Class::Exactly(number) => self.add_number(number),
            Class::Text(text) => self.add_text(text, count),
            _ => {}
        }
    }

    fn add_number(&mut self, number: Number) {
        self.has_fractions |= matches!(number, Number::Float(_));
        self.max = self.max.max(Some(number));
        if self.numbers.len() <= MAX_CLASSES || self.numbers.last() > Some(&number) {
            self.numbers.insert(number);
            if self.numbers.len() > MAX_CLASSES + 1 {
                self.numbers.pop_last();
            }
        }
    }

    fn add_text(&mut self, text: Name, count: u64) {
        if self.texts.len() < MAX_COUNTED_TEXTS || self.texts.contains_key(&text) {
            *self.texts.entry(text).or_default() += count;
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.has_fractions |= other.has_fractions;
        other.numbers.into_iter().chain(other.max).for_each(|number| self.add_number(number));
        other.texts.into_iter().for_each(|(text, count)| self.add_text(text, count));
    }

    pub fn into_bins(self) -> Bins {
        let edges = match (self.numbers.first(), self.max) {
            (Some(&min), Some(max)) if self.numbers.len() > MAX_CLASSES => edges(min, max, self.has_fractions),
            _ => Vec::new(),
        };
        let mut texts: Vec<_> = self.texts.into_iter().collect();
        texts.sort_by_key(|&(_, count)| Reverse(count));
        let texts = texts.into_iter().take(MAX_CLASSES).map(|(text, _)| text).collect();
        Bins { edges, texts, are_integers: !self.has_fractions }
    }
}

/// Round numbers, from at most `min` to more than `max`.
fn edges(min: Number, max: Number, has_fractions: bool) -> Vec<Number> {
    // Through text, so that the edge is 0.3 and not 3 × 0.1.
    let decimal = |digits: i128, exponent: i32| {
        Number::new(format!("{digits}e{exponent}").parse().unwrap_or(f64::MAX).clamp(f64::MIN, f64::MAX))
    };
    let (low, high) = (min.to_f64(), max.to_f64());
    let mut edges: Vec<Number> = if low > 0.0 && high / low > LOGARITHMIC_SPAN {
        let (first, last) = (low.log10().floor() as i32 - 1, high.log10().floor() as i32 + 1);
        let stride = (last - first) / MAX_CLASSES as i32 + 1;
        (first..=last + stride).step_by(stride as usize).map(|exponent| decimal(1, exponent)).collect()
    } else if let (Number::Int(min), Number::Int(max), false) = (min, max, has_fractions) {
        let (digit, exponent) = round_step((max - min) as f64 / TARGET_BINS);
        let step = digit * 10i128.pow(exponent.max(0) as u32);
        (min.div_euclid(step)..=max.div_euclid(step) + 1).map(|multiple| Number::Int(multiple * step)).collect()
    } else {
        let (digit, exponent) =
            round_step((high / TARGET_BINS - low / TARGET_BINS).max(high.abs() * 1e-14).max(1e-300));
        let step = decimal(digit, exponent).to_f64();
        let multiples = (low / step).floor() as i128 - 1..=(high / step).floor() as i128 + 2;
        multiples.map(|multiple| decimal(multiple * digit, exponent)).collect()
    };
    edges.dedup();
    edges
}

/// The least of 1, 2 or 5 times a power of ten that is at least `width`.
fn round_step(width: f64) -> (i128, i32) {
    let exponent = width.log10().floor() as i32;
    let leading = width / 10f64.powi(exponent);
    [1, 2, 5].into_iter().find(|&digit| digit as f64 >= leading).map_or((1, exponent + 1), |digit| (digit, exponent))
}

pub struct Bins {
    /// Empty where each number is its own class.
    edges: Vec<Number>,
    texts: BTreeSet<Name>,
    are_integers: bool,
}

impl Bins {
    pub fn class_of(&self, datum: Option<&Datum>) -> Class {
        match datum.map_or(Class::NoValue, Class::of) {
            Class::Exactly(number) if self.edges.len() > 1 => {
                let above = self.edges.partition_point(|&edge| edge <= number).clamp(1, self.edges.len() - 1);
                Class::Range(self.edges[above - 1], self.edges[above])
            }
            Class::Text(text) if !self.texts.contains(&text) => Class::OtherText,
            class => class,
        }
    }

    pub fn label(&self, class: &Class) -> String {
        match class {
            Class::NegativeInfinity => "-inf".into(),
            Class::Exactly(number) => number.to_string(),
            Class::Range(low, Number::Int(high)) if self.are_integers => format!("{low} to {}", high - 1),
            Class::Range(low, high) => format!("{low} to <{high}"),
            Class::Infinity => "inf".into(),
            Class::NotANumber => "NaN".into(),
            Class::Text(text) => text.to_string(),
            Class::OtherText => "(other text)".into(),
            Class::NoValue => "(no value)".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bins(values: &[Datum]) -> Bins {
        let mut census = Census::default();
        values.iter().for_each(|value| census.add(value, 1));
        census.into_bins()
    }

    fn labels(values: impl Iterator<Item = Datum>) -> Vec<String> {
        let values: Vec<Datum> = values.collect();
        let bins = bins(&values);
        let classes: BTreeSet<Class> = values.iter().map(|value| bins.class_of(Some(value))).collect();
        classes.iter().map(|class| bins.label(class)).collect()
    }

    #[test]
    fn edges_are_round() {
        assert_eq!(labels((1..=3).map(Datum::Int)), ["1", "2", "3"]);
        assert_eq!(labels((-5..40).map(Datum::Int))[..3], ["-5 to -1", "0 to 4", "5 to 9"]);
        assert_eq!(labels((0..100).map(|i| Datum::Float(f64::from(i) / 100.0)))[2..4], ["0.2 to <0.3", "0.3 to <0.4"]);
        assert_eq!(labels((0..30).map(|i| Datum::Int(1 << i)))[..2], ["1 to 9", "10 to 99"]);
    }

    #[test]
    fn every_number_lies_in_its_bin_and_bins_are_few() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let (offset, spread, is_int) = (random.u64(..), random.u32(0..59), random.bool());
            let mut value = || match offset.wrapping_add(random.u64(..) >> spread) {
                bits if is_int => Datum::Int(bits as i64),
                bits => Datum::Float(f64::from_bits(bits)),
            };
            let values: Vec<Datum> = (0..60).map(|_| value()).collect();
            let bins = bins(&values);
            assert!(bins.edges.len() <= MAX_CLASSES + 3, "{:?}", bins.edges);
            for value in &values {
                if let (Class::Exactly(number), Class::Range(low, high)) =
                    (Class::of(value), bins.class_of(Some(value)))
                {
                    assert!(low <= number && number < high, "{number} is not in {low}..{high}");
                }
            }
        }
    }
}
