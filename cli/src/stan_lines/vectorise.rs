//! Rewrites a loop over one statement as a vectorised statement, where the two are sure to be the same.

use ppamltracer_format::gradient::Vectorised;

use super::statement::{Kind, Source, Statement, bracketed, is_name};

/// Each of their arguments may be a vector.
pub const FAMILIES: [&str; 22] = [
    "normal",
    "std_normal",
    "student_t",
    "cauchy",
    "double_exponential",
    "logistic",
    "gumbel",
    "skew_normal",
    "lognormal",
    "exponential",
    "gamma",
    "inv_gamma",
    "weibull",
    "beta",
    "bernoulli",
    "bernoulli_logit",
    "binomial",
    "binomial_logit",
    "poisson",
    "poisson_log",
    "neg_binomial_2",
    "neg_binomial_2_log",
];
/// They work on each element of a vector.
pub const FUNCTIONS: [&str; 12] =
    ["exp", "log", "log1p", "expm1", "sqrt", "square", "inv", "inv_logit", "logit", "Phi", "tanh", "log1p_exp"];

pub fn its_loop(statement: &Statement<'_>, source: &Source<'_>) -> Option<Vectorised> {
    let (head, loop_line) = statement.own_loop.as_ref()?;
    let [index, "in", "1", ":", size] = head[..] else { return None };
    let rewriter = Rewriter { index, size, source };
    let code = rewriter.density(statement).or_else(|| rewriter.assignment(&statement.words))?;
    Some(Vectorised { loop_line: *loop_line, code })
}

/// What an expression for one element has become.
struct Rewritten {
    code: String,
    kind: Kind,
}

struct Rewriter<'a> {
    index: &'a str,
    size: &'a str,
    source: &'a Source<'a>,
}

impl Rewriter<'_> {
    fn density(&self, statement: &Statement<'_>) -> Option<String> {
        let density = statement.density().filter(|density| FAMILIES.contains(&density.family))?;
        let subject = self.expression(density.subject).filter(|subject| subject.kind != Kind::Scalar)?.code;
        // No expression that can be rewritten has a comma.
        let arguments = density.arguments.split(|&word| word == ",").filter(|words| !words.is_empty());
        let arguments: Option<Vec<String>> = arguments.map(|words| Some(self.expression(words)?.code)).collect();
        let arguments = arguments?.join(", ");
        Some(match statement.words[..] {
            ["target", _, _, function, ..] => format!("target += {function}({subject} | {arguments});"),
            _ => format!("{subject} ~ {}({arguments});", density.family),
        })
    }

    fn assignment(&self, words: &[&str]) -> Option<String> {
        let (target, rest) = words.split_at(words.iter().position(|&word| word == "=")?);
        let (target, sign) = target.strip_suffix(&["+"]).map_or((target, "="), |target| (target, "+="));
        let [name, "[", index, "]"] = target else { return None };
        let value = rest[1..].strip_suffix(&[";"])?;
        // An element may depend on those that the loop has set before it.
        if *index != self.index || value.contains(name) {
            return None;
        }
        let (target, value) = (self.expression(target)?, self.expression(value)?);
        let are_vectors = target.kind == Kind::Vector && value.kind == Kind::Vector;
        are_vectors.then(|| format!("{} {sign} {};", target.code, value.code))
    }

    fn expression(&self, words: &[&str]) -> Option<Rewritten> {
        let (mut whole, mut rest) = self.row_times_vector(words).or_else(|| self.operand(words))?;
        // Whether the product that is being read is a vector so far.
        let mut is_vector = whole.kind == Kind::Vector;
        while let [sign @ ("+" | "-" | "*" | "/"), after @ ..] = rest {
            let product = self.row_times_vector(after).filter(|_| matches!(*sign, "+" | "-"));
            let (next, after) = product.or_else(|| self.operand(after))?;
            // Arrays have no arithmetic.
            if [whole.kind, next.kind].iter().any(|kind| !matches!(kind, Kind::Scalar | Kind::Vector)) {
                return None;
            }
            let is_by_element = next.kind == Kind::Vector && (*sign == "/" || (*sign == "*" && is_vector));
            is_vector = next.kind == Kind::Vector || (is_vector && matches!(*sign, "*" | "/"));
            whole.code += &format!(" {}{sign} {}", if is_by_element { "." } else { "" }, next.code);
            if is_vector {
                whole.kind = Kind::Vector;
            }
            rest = after;
        }
        rest.is_empty().then_some(whole)
    }

    /// For `X[n] * beta` at the start of a term, and the words after it.
    fn row_times_vector<'w>(&self, words: &'w [&'w str]) -> Option<(Rewritten, &'w [&'w str])> {
        let [matrix, "[", index, "]", "*", vector, rest @ ..] = words else { return None };
        let has_all_rows =
            self.source.declaration(matrix).is_some_and(|it| it.kind == Kind::Matrix && it.size == self.size);
        let is_whole_vector = self.source.declaration(vector)?.kind == Kind::Vector && rest.first() != Some(&"[");
        let product = Rewritten { code: format!("{matrix} * {vector}"), kind: Kind::Vector };
        (*index == self.index && has_all_rows && is_whole_vector).then_some((product, rest))
    }

    /// The first operand, and the words after it.
    fn operand<'w>(&self, words: &'w [&'w str]) -> Option<(Rewritten, &'w [&'w str])> {
        let wrapped = |before: &str, words| {
            let (inside, rest) = bracketed(words)?;
            let Rewritten { code, kind } = self.expression(inside).filter(|inside| inside.kind != Kind::Integers)?;
            Some((Rewritten { code: format!("{before}({code})"), kind }, rest))
        };
        match words {
            ["-", rest @ ..] => {
                let (Rewritten { code, kind }, rest) = self.operand(rest)?;
                Some((Rewritten { code: format!("-{code}"), kind }, rest))
            }
            ["(", ..] => wrapped("", words),
            [function, "(", ..] if FUNCTIONS.contains(function) => wrapped(function, &words[1..]),
            [name, "[", ..] => {
                let (inside, rest) = bracketed(&words[1..])?;
                Some((self.element(name, inside)?, rest))
            }
            [word, rest @ ..] => {
                let is_scalar = match is_name(word) {
                    true => *word != self.index && self.source.declaration(word)?.kind == Kind::Scalar,
                    false => word.parse::<f64>().is_ok(),
                };
                is_scalar.then(|| (Rewritten { code: (*word).to_owned(), kind: Kind::Scalar }, rest))
            }
            [] => None,
        }
    }

    /// For `name[inside]`.
    fn element(&self, name: &str, inside: &[&str]) -> Option<Rewritten> {
        let declaration =
            self.source.declaration(name).filter(|it| !matches!(it.kind, Kind::Scalar | Kind::Matrix | Kind::Other))?;
        if inside == [self.index] {
            let code = if declaration.size == self.size { name.to_owned() } else { format!("{name}[1:{}]", self.size) };
            return Some(Rewritten { code, kind: declaration.kind });
        }
        let position = self.expression(inside)?;
        let kind = match position.kind {
            Kind::Scalar => Kind::Scalar,
            Kind::Integers => declaration.kind,
            _ => return None,
        };
        Some(Rewritten { code: format!("{name}[{}]", position.code), kind })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(body: &str) -> Option<String> {
        let text = format!(
            "data {{ int N; vector[N] x; vector<lower=0>[M] w; array[N] int<lower=1> g; array[N] real r; matrix[N, 2] X; }}\n\
             parameters {{ vector[3] a; real b; }} model {{ vector[N] m;\n for (n in 1:N) {body}\n b ~ normal(0, 1); }}"
        );
        let source = Source::parse(&text);
        Some(its_loop(source.at(3)?, &source)?.code)
    }

    #[test]
    fn a_loop_over_elements_becomes_one_statement() {
        for (body, code) in [
            ("m[n] = a[g[n]] + b * x[n] * w[n] / x[n];", "m = a[g] + b * x .* w[1:N] ./ x;"),
            ("{ m[n] += exp(-x[n]) * a[1]; }", "m += exp(-x) * a[1];"),
            ("r[n] ~ normal(a[g[n]] + X[n] * a + b, 1);", "r ~ normal(a[g] + X * a + b, 1);"),
            ("r[n] ~ normal(m[n] + 1, b);", "r ~ normal(m + 1, b);"),
            ("target += poisson_log_lupmf(g[n] | x[n]);", "target += poisson_log_lupmf(g | x);"),
        ] {
            assert_eq!(rewritten(body).as_deref(), Some(code));
        }
    }

    #[test]
    fn a_loop_that_might_differ_is_left_alone() {
        for body in [
            "m[n] = m[n - 1] + x[n];",
            "m[n] = x[n + 1];",
            "m[n] = n * b;",
            "m[n] = b * r[n];",
            "m[n] = b / X[n] * a;",
            "m[n] = X[n] * a[1];",
            "m[n] = x[n] ^ 2;",
            "m[g[n]] += x[n];",
            "b ~ normal(x[n], 1);",
            "x[n] ~ normal(b, 1) T[0, ];",
            "x[n] ~ own(b);",
            "if (g[n] > 1) x[n] ~ normal(b, 1);",
            "{ m[n] = b * x[n]; x[n] ~ normal(m[n], 1); }",
        ] {
            assert_eq!(rewritten(body), None, "{body}");
        }
    }
}
