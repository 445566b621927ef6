//! A variable's draws, as a sampler gives them.

use std::sync::Mutex;

use ppamltracer_core::{Error, ErrorKind, Result};
use ppamltracer_format::evidence::Element;

use crate::diagnostics::Diagnoser;
use crate::review::{Parameter, Review, Role};

/// So many elements are copied out of a row together, so that each cache line is fetched once.
const ELEMENTS_AT_ONCE: usize = 8;
/// A computed 0 or 1 may be off by this much.
const ROUNDING: f64 = 1e-6;

/// The draws after warm-up of a variable, or of some consecutive elements of it.
#[derive(Clone, Copy, Debug)]
pub struct Draws<'a> {
    /// The variable's name.
    pub name: &'a str,
    /// The dimensions of the whole variable, of which the last varies fastest. A scalar has none.
    pub shape: &'a [usize],
    /// Whether it is free.
    pub role: Role,
    /// How many chains there are.
    pub chains: usize,
    /// The rank in the variable of the first element that is here.
    pub first: usize,
    /// How many elements are here.
    pub elements: usize,
    /// By chain, then by draw, then by element.
    pub values: &'a [f64],
}

impl<'a> Draws<'a> {
    /// Those of a free scalar, chain after chain.
    pub fn of_scalar(name: &'a str, chains: usize, values: &'a [f64]) -> Self {
        Self { name, shape: &[], role: Role::Free, chains, first: 0, elements: 1, values }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Self { name, chains, elements, .. } = *self;
        if self.values.len().is_multiple_of(chains.saturating_mul(elements)) {
            return Ok(());
        }
        let numbers = self.values.len();
        let message =
            format!("{name} has {numbers} numbers, which do not divide into {chains} chains of {elements} elements");
        Err(Error::new(ErrorKind::Argument, message))
    }

    pub(crate) fn add_to(&self, review: &Mutex<Review>) -> Result<()> {
        let rows = self.values.len().checked_div(self.elements).unwrap_or(0);
        let Some(mut diagnoser) = Diagnoser::new(self.chains, rows.checked_div(self.chains).unwrap_or(0)) else {
            return Ok(());
        };
        let mut columns = vec![0.0; rows * ELEMENTS_AT_ONCE.min(self.elements)];
        for start in (0..self.elements).step_by(ELEMENTS_AT_ONCE) {
            let group = start..self.elements.min(start + ELEMENTS_AT_ONCE);
            for (row, values) in self.values.chunks(self.elements).enumerate() {
                for (column, &value) in values[group.clone()].iter().enumerate() {
                    columns[column * rows + row] = value;
                }
            }
            for (element, column) in group.zip(columns.chunks(rows)) {
                let (Self { shape, role, chains, .. }, rank) = (*self, self.first + element);
                let index = self.index_of(rank);
                if !is_fixed_by_its_type(&index, column) {
                    let element = Element { variable: self.name.to_owned(), label: self.label(&index) };
                    Review::take(
                        review,
                        &mut diagnoser,
                        Parameter { element, shape, rank, role, chains, draws: column },
                    )?;
                }
            }
        }
        Ok(())
    }

    fn index_of(&self, mut rank: usize) -> Vec<usize> {
        let mut index = vec![0; self.shape.len()];
        for (place, &len) in index.iter_mut().zip(self.shape).rev() {
            *place = rank % len.max(1);
            rank /= len.max(1);
        }
        index
    }

    /// Such as `b[1,0]`.
    fn label(&self, index: &[usize]) -> String {
        let places = Vec::from_iter(index.iter().map(usize::to_string)).join(",");
        if index.is_empty() { self.name.to_owned() } else { format!("{}[{places}]", self.name) }
    }
}

/// A correlation matrix has ones on its diagonal, and a Cholesky factor zeros above it. If such a matrix is stuck, its
/// other elements show that.
fn is_fixed_by_its_type(index: &[usize], draws: &[f64]) -> bool {
    match *index {
        [.., row, column] if row == column => draws.iter().all(|draw| (draw - 1.0).abs() < ROUNDING),
        [.., row, column] if row < column => draws.iter().all(|&draw| draw == 0.0),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use ppamltracer_format::fit::Diagnosis;

    use super::*;

    /// Two chains of 100 draws, in which `fixed` gives the elements that do not move.
    fn diagnosis(shape: &[usize], role: Role, fixed: impl Fn(usize) -> Option<f64>) -> Diagnosis {
        let (elements, mut random) = (shape.iter().product(), fastrand::Rng::with_seed(1));
        let values = Vec::from_iter((0..200 * elements).map(|at| fixed(at % elements).unwrap_or_else(|| random.f64())));
        let review = Mutex::default();
        Draws { name: "x", shape, role, chains: 2, first: 0, elements, values: &values }.add_to(&review).unwrap();
        review.into_inner().unwrap().diagnosis()
    }

    #[test]
    fn a_free_element_that_never_moves_is_the_worst() {
        let found = diagnosis(&[4, 5], Role::Free, |element| (element == 11).then_some(0.0));
        assert_eq!((found.ess_bulk, found.worst_parameter.as_deref()), (Some(1.0), Some("x[2,1]")));
    }

    #[test]
    fn a_constant_that_is_derived_or_discrete_or_belongs_to_the_type_says_nothing() {
        let derived = diagnosis(&[3], Role::Derived, |element| (element == 1).then_some(7.0));
        let cholesky = diagnosis(&[2, 2], Role::Free, |element| [Some(1.0), Some(0.0), None, None][element]);
        let discrete = diagnosis(&[3], Role::Discrete, |element| (element == 1).then_some(7.0));
        assert!(derived.ess_bulk > Some(50.0) && discrete.ess_bulk > Some(50.0) && cholesky.ess_bulk > Some(50.0));
    }

    #[test]
    fn a_free_element_that_is_not_a_number_leaves_no_figure() {
        let found = diagnosis(&[3], Role::Free, |element| (element == 2).then_some(f64::NAN));
        assert_eq!(found, Diagnosis { worst_parameter: Some("x[2]".into()), ..Diagnosis::default() });
    }
}
