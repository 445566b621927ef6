//! A thinned copy of the free parameters' draws, small enough to keep until the fit ends and to compare them with each other.

use ppamltracer_format::evidence::Element;

/// So many draws are kept of all chains together, from at most so many chains.
const ROWS: usize = 800;
const MAX_CHAINS: usize = 16;
/// Fewer draws than this show no shape.
const LEAST_ROWS: usize = 100;
/// These make the copy at most 19 MB.
const MAX_COLUMNS_OF_A_VARIABLE: usize = 2000;
const MAX_COLUMNS_OF_LARGE_VARIABLES: usize = 5000;
const MAX_COLUMNS_OF_SMALL_VARIABLES: usize = 1000;
/// A variable with at most so many elements is small. Scales and intercepts are among those.
const SMALL: usize = 16;

/// Which draws are kept: so many from each of the first chains, evenly spaced.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Thinning {
    pub chains: usize,
    pub kept: usize,
    given_draws: usize,
}

impl Thinning {
    /// `None` if there are too few draws.
    pub fn new(chains: usize, given_draws: usize) -> Option<Self> {
        let chains = chains.min(MAX_CHAINS);
        let kept = given_draws.min(ROWS.checked_div(chains)?);
        (chains * kept >= LEAST_ROWS).then_some(Self { chains, kept, given_draws })
    }

    /// The chain and the draw of each row.
    pub fn rows(self) -> impl Iterator<Item = (usize, usize)> {
        let draws = (0..self.kept).map(move |rank| rank * self.given_draws / self.kept);
        (0..self.chains).flat_map(move |chain| draws.clone().map(move |draw| (chain, draw)))
    }
}

/// The first elements of a variable.
pub struct Block {
    pub name: String,
    pub shape: Vec<usize>,
    pub columns: Vec<Column>,
}

pub struct Column {
    pub label: String,
    /// Its rank in the variable.
    pub rank: usize,
    pub ess: f64,
    values: Vec<f32>,
}

impl Column {
    pub fn values(&self) -> Vec<f64> {
        self.values.iter().map(|&value| f64::from(value)).collect()
    }

    /// The logarithms of its absolute values.
    pub fn magnitudes(&self) -> Vec<f64> {
        self.values.iter().map(|&value| f64::from(value).abs().max(f64::MIN_POSITIVE).ln()).collect()
    }

    pub fn is_positive(&self) -> bool {
        self.values.iter().all(|&value| value > 0.0)
    }
}

impl Block {
    pub fn is_small(&self) -> bool {
        is_small(&self.shape)
    }

    pub fn element(&self, column: &Column) -> Element {
        Element { variable: self.name.clone(), label: column.label.clone() }
    }
}

fn is_small(shape: &[usize]) -> bool {
    shape.iter().product::<usize>() <= SMALL
}

#[derive(Default)]
pub struct Sample {
    pub thinning: Thinning,
    pub blocks: Vec<Block>,
    small_columns: usize,
    large_columns: usize,
}

/// One element's draws, chain after chain.
pub struct Offer<'a> {
    pub name: &'a str,
    pub shape: &'a [usize],
    pub rank: usize,
    pub label: &'a str,
    pub chains: usize,
    pub draws: &'a [f64],
    pub ess: f64,
}

impl Sample {
    /// Keeps a part of these draws, if there is room and they are of the same chains as the others.
    pub fn offer(&mut self, Offer { name, shape, rank, label, chains, draws, ess }: Offer<'_>) {
        let Some(thinning) = Thinning::new(chains, draws.len() / chains) else { return };
        let (count, most) = match is_small(shape) {
            true => (&mut self.small_columns, MAX_COLUMNS_OF_SMALL_VARIABLES),
            false => (&mut self.large_columns, MAX_COLUMNS_OF_LARGE_VARIABLES),
        };
        let is_alike = self.blocks.is_empty() || thinning == self.thinning;
        if *count >= most || rank >= MAX_COLUMNS_OF_A_VARIABLE || !is_alike {
            return;
        }
        *count += 1;
        self.thinning = thinning;
        let values = thinning.rows().map(|(chain, draw)| draws[chain * thinning.given_draws + draw] as f32).collect();
        let column = Column { label: label.to_owned(), rank, ess, values };
        match self.blocks.iter_mut().rfind(|block| block.name == name) {
            Some(block) => block.columns.push(column),
            None => self.blocks.push(Block { name: name.to_owned(), shape: shape.to_vec(), columns: vec![column] }),
        }
    }

    /// Each column of the small variables.
    pub fn scalars(&self) -> impl Iterator<Item = (&Block, &Column)> {
        let small = self.blocks.iter().filter(|block| block.is_small());
        small.flat_map(|block| block.columns.iter().map(move |column| (block, column)))
    }
}
