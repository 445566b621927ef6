//! Metrics. All are counters, and a running total that comes with each enter and leave also gives each call's part.

use std::collections::HashMap;

use ppamltracer_format::otf2::definitions::{Member, mode};
use ppamltracer_format::otf2::wire::kind;

use ppamltracer_format::datum::Datum;

#[derive(Clone, Copy, Debug)]
pub struct Metric {
    pub id: u32,
    scale: f64,
    pub is_summed: bool,
    /// Each value is what it has grown by since the one before.
    is_increment: bool,
}

impl Metric {
    pub fn new(id: u32, member: Option<&Member>, is_strict: bool) -> Self {
        let Some(member) = member else { return Self { id, scale: 1.0, is_summed: false, is_increment: false } };
        let scale = f64::powf(if member.is_decimal { 10.0 } else { 2.0 }, member.exponent as f64);
        let is_increment = member.mode == mode::ACCUMULATED | mode::SINCE_THE_LAST;
        Self { id, scale, is_summed: is_strict && member.mode & mode::WHAT == mode::ACCUMULATED, is_increment }
    }

    pub fn unsummed(&self) -> Self {
        Self { is_summed: false, ..*self }
    }

    pub fn quantity(&self, reading: Reading) -> f64 {
        reading.minus(Reading::Int(0)) * self.scale
    }

    fn datum(&self, reading: Reading, growth: f64) -> Datum {
        if matches!(reading, Reading::Int(_)) && self.scale == 1.0 {
            Datum::Int(growth as i64)
        } else {
            Datum::Float(growth * self.scale)
        }
    }
}

/// A running total of cycles soon has more digits than a float.
#[derive(Clone, Copy)]
pub enum Reading {
    Int(i128),
    Float(f64),
}

impl Reading {
    pub fn new(kind: u8, bits: u64) -> Self {
        match kind {
            kind::FLOAT => Self::Float(f64::from_bits(bits)),
            kind::SIGNED => Self::Int((bits as i64).into()),
            _ => Self::Int(bits.into()),
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Int(int) => int as f64,
            Self::Float(float) => float,
        }
    }

    fn minus(self, earlier: Self) -> f64 {
        if let (Self::Int(a), Self::Int(b)) = (self, earlier) { (a - b) as f64 } else { self.float() - earlier.float() }
    }

    fn plus(self, more: Self) -> Self {
        if let (Self::Int(a), Self::Int(b)) = (self, more) {
            Self::Int(a + b)
        } else {
            Self::Float(self.float() + more.float())
        }
    }
}

struct Open {
    depth: usize,
    metric: u32,
    at_start: Reading,
    in_children: f64,
    /// The total and self growth before a crossed leave made it start again.
    earlier: [f64; 2],
}

/// One location's summed metrics.
#[derive(Default)]
pub struct Sums {
    /// The readings for the next enter or leave.
    pub latest: Vec<(Metric, Reading)>,
    open: Vec<Open>,
    totals: HashMap<u32, Reading>,
}

impl Sums {
    pub fn read(&mut self, metric: Metric, mut reading: Reading) {
        if metric.is_increment {
            reading = *self.totals.entry(metric.id).and_modify(|total| *total = total.plus(reading)).or_insert(reading);
        }
        self.latest.retain(|(earlier, _)| earlier.id != metric.id);
        self.latest.push((metric, reading));
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.latest.is_empty() && self.open.is_empty()
    }

    pub fn enter(&mut self, depth: usize) {
        let open = |(metric, at_start): (Metric, _)| Open {
            depth,
            metric: metric.id,
            at_start,
            in_children: 0.0,
            earlier: [0.0; 2],
        };
        self.open.extend(self.latest.drain(..).map(open));
    }

    /// Gives each metric's id, and its growth in the call with and without the calls nested in it. Deeper
    /// calls that are still open go on, one level up.
    pub fn leave(&mut self, depth: usize, mut give: impl FnMut(u32, [Datum; 2])) {
        let mut crossed = Vec::new();
        while let Some(call @ Open { metric: id, .. }) = self.open.pop_if(|open| open.depth >= depth) {
            let Some(&(metric, reading)) = self.latest.iter().find(|(metric, _)| metric.id == id) else { continue };
            let growth = reading.minus(call.at_start);
            let mut around = self.open.iter_mut().rev().take_while(|open| open.depth + 1 >= call.depth);
            if let Some(caller) = around.find(|open| open.metric == id) {
                caller.in_children += growth;
            }
            let sums = [call.earlier[0] + growth, call.earlier[1] + growth - call.in_children];
            if call.depth == depth {
                give(id, sums.map(|it| metric.datum(reading, it)));
            } else {
                crossed.push(Open {
                    depth: call.depth - 1,
                    at_start: reading,
                    in_children: 0.0,
                    earlier: sums,
                    ..call
                });
            }
        }
        self.open.extend(crossed.into_iter().rev());
        self.latest.clear();
    }
}
