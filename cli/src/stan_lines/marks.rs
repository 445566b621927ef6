//! Changes the C++ that stanc has made, so that it says which statement is running.

use ppamltracer_format::fact::Place;

use crate::error::Result;

const COUNTER: &str = "int current_statement__ = 0;";
const MARKING_COUNTER: &str = "ppamltracer::Statement<local_scalar_t__> current_statement__;";
/// This follows a model's last statement, and begins the sum of the target.
const SUMMING: &str = "lp_accum__.add(lp__);";
/// These types check a draw to 8 digits, which a rounded one may not have.
const CHECKED_TYPES: [&str; 6] = ["simplex", "unit_vector", "sum_to_zero", "stochastic", "corr_matrix", "cov_matrix"];

pub struct Marked {
    /// A whole program. It has no paths, so that the same model gives the same code wherever it lies.
    pub code: String,
    /// By the number of the statement.
    pub places: Vec<Place>,
    /// It must be compiled without CmdStan's precompiled header, which has Stan's usual tolerance.
    pub has_own_tolerance: bool,
}

impl Marked {
    pub fn of(cpp: &str) -> Result<Self> {
        let unknown = "this version of Stan's compiler is not known; 2.32 and later ones are";
        let (head, rest) = cpp.split_once("locations_array__ =").filter(|_| cpp.contains(COUNTER)).ok_or(unknown)?;
        let (table, body) = rest.split_once("\"};").ok_or(unknown)?;
        let places = Vec::from_iter(table.split("\" (").skip(1).map(place_in));

        let body = match body.split_once("\"stancflags = ") {
            Some((before, flags)) => format!("{before}\"\"}}{}", flags.split_once("\"}").ok_or(unknown)?.1),
            None => body.to_owned(),
        };
        let body =
            body.replace(COUNTER, MARKING_COUNTER).replace(SUMMING, &format!("current_statement__ = 0; {SUMMING}"));
        let has_own_tolerance = CHECKED_TYPES.iter().any(|kind| body.contains(&format!("write_free_{kind}")));
        let code = [
            if has_own_tolerance { "#define STAN_MATH_CONSTRAINT_TOLERANCE 1.0\n" } else { "" },
            "#include <stan/model/model_header.hpp>\n",
            include_str!("../../auto/marks.hpp"),
            head,
            &format!("locations_array__ = {{{}}};", "\"\",".repeat(places.len())),
            &body,
            include_str!("../../auto/measure.hpp"),
        ];
        Ok(Self { code: code.concat(), places, has_own_tolerance })
    }
}

/// From such as `in 'model.stan', line 11, column 13 to column 21)`.
fn place_in(location: &str) -> Place {
    let (file, rest) = location.strip_prefix("in '")?.split_once("', line ")?;
    Some((file.to_owned(), rest.split(',').next()?.parse().ok()?))
}
