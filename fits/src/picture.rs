//! The draws that a page shows. They are standardised, so a page that is passed on gives away no estimate.

use ppamltracer_format::evidence::Picture;

use crate::moments::{deviation, mean};

const MAX_CHAINS: usize = 8;
const POINTS_OF_A_CHAIN: usize = 150;

fn standardised(values: &[f64]) -> Vec<i16> {
    let (mean, deviation) = (mean(values), deviation(values));
    // The cast saturates, and turns the quotient for a constant into 0.
    values.iter().map(|value| (100.0 * (value - mean) / deviation).round() as i16).collect()
}

/// `divergent` has the ranks of the values that are from divergent draws.
pub fn pair(labels: [String; 2], x: &[f64], y: &[f64], divergent: &[usize]) -> Picture {
    Picture::Pair { labels, x: standardised(x), y: standardised(y), divergent: divergent.to_vec() }
}

/// From one parameter's chains, which have one length.
pub fn traces(label: String, chains: &[Vec<f64>]) -> Picture {
    let thinned =
        |chain: &Vec<f64>| Vec::from_iter(chain.iter().step_by(chain.len().div_ceil(POINTS_OF_A_CHAIN)).copied());
    let chains = Vec::from_iter(chains.iter().take(MAX_CHAINS).map(thinned));
    let all = standardised(&chains.concat());
    Picture::Traces { label, chains: all.chunks(chains[0].len()).map(<[i16]>::to_vec).collect() }
}
