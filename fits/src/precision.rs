//! The correlations of some parameters, and what their inverse says of each parameter given all the others.

use crate::autocovariance::dot;
use crate::moments::Direction;

/// A parameter that the others leave less of its variance than this is a function of them, as in a symmetric matrix.
const EXACT: f64 = 1e-10;
const POWER_ITERATIONS: usize = 60;

type Matrix = Vec<Vec<f64>>;

pub struct Precision {
    pub correlations: Matrix,
    /// The rows and columns of parameters that are functions of others are 0.
    inverse: Matrix,
}

impl Precision {
    pub fn of(directions: &[&Direction]) -> Self {
        let row = |one: &&Direction| Vec::from_iter(directions.iter().map(|other| one.correlation(other)));
        let correlations = Vec::from_iter(directions.iter().map(row));
        Self { inverse: inverse(correlations.clone()), correlations }
    }

    /// A parameter's variance over its variance given all the others.
    pub fn inflation(&self, at: usize) -> f64 {
        self.inverse[at][at]
    }

    /// The coefficient of `other` in the regression of `one` on all the others, in standard deviations.
    pub fn coefficient(&self, one: usize, other: usize) -> f64 {
        -self.inverse[one][other] / self.inverse[one][one]
    }

    /// The standard deviation in the widest direction over that in the narrowest.
    pub fn ratio(&self) -> f64 {
        (greatest_eigenvalue(&self.correlations) * greatest_eigenvalue(&self.inverse)).sqrt()
    }
}

/// By Goodnight's sweep operator: "A tutorial on the SWEEP operator", The American Statistician 33, 1979.
fn inverse(mut matrix: Matrix) -> Matrix {
    for pivot in 0..matrix.len() {
        let variance = matrix[pivot][pivot];
        let share = if variance < EXACT { 0.0 } else { 1.0 / variance };
        let mut swept = Vec::from_iter(matrix[pivot].iter().map(|value| value * share));
        swept[pivot] = share;
        for row in &mut matrix {
            let weight = std::mem::take(&mut row[pivot]);
            for (value, part) in row.iter_mut().zip(&swept) {
                *value -= weight * part;
            }
        }
        matrix[pivot] = swept;
    }
    matrix
}

/// By the power method. If it has not settled, the result is a little too low.
fn greatest_eigenvalue(matrix: &Matrix) -> f64 {
    // The start must not lie at right angles to the answer, as a vector of ones would to a difference.
    let mut vector = Vec::from_iter((1..=matrix.len()).map(|at| (at as f64).sin()));
    let mut length = 0.0;
    for _ in 0..POWER_ITERATIONS {
        let image = Vec::from_iter(matrix.iter().map(|row| dot(row, &vector)));
        length = dot(&image, &image).sqrt();
        vector = image.iter().map(|value| value / length).collect();
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    fn directions(columns: &[[f64; 4]]) -> Vec<Direction> {
        columns.iter().map(|column| Direction::of(column.to_vec()).unwrap()).collect()
    }

    #[test]
    fn a_pair_has_the_figures_of_its_correlation() {
        let pair = directions(&[[1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]]);
        let precision = Precision::of(&Vec::from_iter(&pair));
        assert!((precision.inflation(1) - 1.0 / (1.0 - 0.64)).abs() < 1e-9);
        assert!((precision.coefficient(0, 1) - 0.8).abs() < 1e-9);
        assert!((precision.ratio() - 3.0).abs() < 1e-6);
    }

    #[test]
    fn a_copy_of_a_parameter_is_left_out() {
        let all = directions(&[[1.0, 2.0, 3.0, 4.0], [2.0, 4.0, 6.0, 8.0], [1.0, 3.0, 2.0, 4.0]]);
        let precision = Precision::of(&Vec::from_iter(&all));
        assert!(precision.inflation(1) == 0.0 && (precision.inflation(2) - 1.0 / 0.36).abs() < 1e-6);
    }
}
