//! Reads from a Stan program where it declares the variables that it saves, their priors, and its `profile` blocks.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ppamltracer_format::evidence::{Spelling, Support, Variable};
use ppamltracer_format::fact::Place;

/// No model is this long.
const MAX_LEN: u64 = 10_000_000;

/// A word, a number, a string or a single sign, with its line.
#[derive(Clone, Copy)]
pub struct StanToken<'a> {
    /// As it is written.
    pub text: &'a str,
    /// Counting from 1.
    pub line: u32,
}

/// Those of a Stan program. Comments are left out.
pub fn stan_tokens(mut rest: &str) -> Vec<StanToken<'_>> {
    let (mut tokens, mut line) = (Vec::new(), 1);
    while let Some(first) = rest.chars().next() {
        let until = |end: &str, from: usize| rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len());
        let is_of_word = |c: char| c.is_alphanumeric() || c == '_' || c == '.';
        let (len, is_token) = match first {
            '/' if rest.starts_with("//") => (until("\n", 2), false),
            '/' if rest.starts_with("/*") => (until("*/", 2), false),
            '#' => (until("\n", 1), false),
            '"' => (until("\"", 1), true),
            _ if is_of_word(first) => (rest.find(|c| !is_of_word(c)).unwrap_or(rest.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        let (text, after) = rest.split_at(len);
        tokens.extend(is_token.then_some(StanToken { text, line }));
        line += text.matches('\n').count() as u32;
        rest = after;
    }
    tokens
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Block {
    Parameters,
    TransformedParameters,
    GeneratedQuantities,
}

struct Declaration {
    block: Block,
    line: u32,
    support: Support,
    /// If that is one word.
    length: Option<String>,
}

struct Prior {
    family: String,
    /// Its first argument, if that is one word.
    location: Option<String>,
    /// The words in its last argument, which is the scale in most families.
    scale_words: Vec<String>,
}

/// A model's source. Without a file, it knows nothing.
#[derive(Default)]
pub(super) struct StanSource {
    file: Option<String>,
    /// The first mention of each word at the top of a block whose variables are saved. For a variable, that declares it.
    declarations: HashMap<String, Declaration>,
    priors: HashMap<String, Prior>,
    /// The line of each `profile` block, by its name.
    profiles: HashMap<String, u32>,
}

impl StanSource {
    /// A file that cannot be read gives one that knows nothing.
    pub fn read(file: &Path) -> Self {
        let is_small = fs::metadata(file).is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_LEN);
        let bytes = is_small.then(|| fs::read(file).ok()).flatten().unwrap_or_default();
        let file = std::path::absolute(file).ok().map(|file| file.display().to_string());
        Self { file, ..Self::parse(&String::from_utf8_lossy(&bytes)) }
    }

    fn parse(text: &str) -> Self {
        let (tokens, mut this) = (stan_tokens(text), Self::default());
        let (mut depth, mut block) = (0_usize, None);
        for statement in tokens.split_inclusive(|token| matches!(token.text, ";" | "{" | "}")) {
            let words = Vec::from_iter(statement.iter().map(|token| token.text));
            if depth == 0 {
                block = match words[..] {
                    ["parameters", "{"] => Some(Block::Parameters),
                    ["transformed", "parameters", "{"] => Some(Block::TransformedParameters),
                    ["generated", "quantities", "{"] => Some(Block::GeneratedQuantities),
                    _ => None,
                };
            } else if let Some(block) = block.filter(|_| depth == 1) {
                this.declare(statement, block, support_in(&words));
            }
            if let ["profile", "(", name, ..] = words[..] {
                this.profiles.entry(name.trim_matches('"').to_owned()).or_insert(statement[0].line);
            }
            this.priors.extend(prior_in(&words));
            match words.last() {
                Some(&"{") => depth += 1,
                Some(&"}") => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        this
    }

    fn declare(&mut self, statement: &[StanToken<'_>], block: Block, support: Support) {
        let length = match Vec::from_iter(statement.iter().map(|token| token.text))[..] {
            ["vector", "[", length, "]", _, ";"] | ["array", "[", length, "]", "real", _, ";"] => Some(length),
            _ => None,
        };
        // A variable may have the name of a function.
        for pair in statement.windows(2).filter(|pair| pair[1].text != "(") {
            let declaration = Declaration { block, line: pair[0].line, support, length: length.map(str::to_owned) };
            self.declarations.entry(pair[0].text.to_owned()).or_insert(declaration);
        }
    }

    pub fn forget_lines(&mut self) {
        self.file = None;
    }

    pub fn block_of(&self, variable: &str) -> Option<Block> {
        self.declarations.get(variable).map(|it| it.block)
    }

    pub fn place_of(&self, variable: &str) -> Place {
        self.file.clone().zip(self.declarations.get(variable).map(|it| it.line))
    }

    pub fn place_of_profile(&self, name: &str) -> Place {
        self.file.clone().zip(self.profiles.get(name).copied())
    }

    /// It has some words that are no variables too, which no draws will ask for.
    pub fn parameters(&self) -> impl Iterator<Item = Variable> {
        let declared = self.declarations.iter().filter(|(_, it)| it.block == Block::Parameters);
        declared.map(|(name, declaration)| {
            let prior = self.priors.get(name);
            Variable {
                name: name.clone(),
                place: self.place_of(name),
                support: declaration.support,
                family: prior.map(|prior| prior.family.clone()),
                scales: prior.and_then(|prior| self.parameters_among(&prior.scale_words)),
                spelling: Some(Spelling {
                    location: prior.and_then(|prior| prior.location.clone()).filter(|it| self.may_be_an_offset(it)),
                    others: Vec::new(),
                    length: declaration.length.clone(),
                    ..Spelling::default()
                }),
                ..Variable::default()
            }
        })
    }

    /// Any other word may be a local variable, which a declaration cannot use.
    fn may_be_an_offset(&self, word: &str) -> bool {
        word.parse::<f64>().is_ok() || self.block_of(word) == Some(Block::Parameters)
    }

    /// `None` if a word is something that may have been computed from any parameter.
    fn parameters_among(&self, words: &[String]) -> Option<Vec<String>> {
        let is_computed = |word: &String| self.block_of(word) == Some(Block::TransformedParameters);
        let parameters = words.iter().filter(|word| self.block_of(word) == Some(Block::Parameters));
        (!words.iter().any(is_computed)).then(|| parameters.cloned().collect())
    }
}

fn support_in(declaration: &[&str]) -> Support {
    let has = |words: &[&str]| declaration.windows(words.len()).any(|window| window == words);
    let is_plain = ["real", "vector", "row_vector", "matrix"].iter().any(|kind| has(&[kind]));
    match (has(&["lower", "="]), has(&["upper", "="])) {
        _ if !is_plain => Support::Joint,
        (false, false) => Support::Real,
        (true, false) if has(&["lower", "=", "0"]) => Support::Positive,
        _ => Support::Other,
    }
}

/// From `name ~ family(…);` or `target += family_lpdf(name | …);`.
fn prior_in(statement: &[&str]) -> Option<(String, Prior)> {
    let is_name = |word: &&&str| word.starts_with(char::is_alphabetic);
    let (subject, family, arguments) = if let Some(at) = statement.iter().position(|&word| word == "~") {
        (&statement[..at], *statement.get(at + 1)?, statement.get(at + 2..)?)
    } else {
        let at = statement.iter().position(|word| word.ends_with("_lpdf") || word.ends_with("_lupdf"))?;
        let bar = at + statement[at..].iter().position(|&word| word == "|")?;
        (&statement[at + 1..bar], statement[at].rsplit_once('_')?.0, &statement[bar..])
    };
    // An index or the head of a loop may stand around the variable.
    let subject = subject.split(|&word| word == "[").next()?.iter().rfind(is_name)?;
    let last = arguments.rsplit(|&word| word == ",").next()?;
    let scale_words = last.iter().filter(is_name).map(|&word| word.to_owned()).collect();
    let family = if family == "normal" || family == "std_normal" { "Normal" } else { family };
    let location = match *arguments {
        [_, location, ",", _, ")", ..] if family == "Normal" => Some(location.to_owned()),
        _ => None,
    };
    Some(((*subject).to_owned(), Prior { family: family.to_owned(), location, scale_words }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn declarations_priors_and_blocks_are_found_past_comments_and_functions() {
        let text = "data { real mu_0; } // parameters { real no; }\n\
                    parameters { /* beta\n */ real<lower=0> tau;\n vector[3] beta; simplex[2] p; }\n\
                    transformed parameters { real twice = 2 * tau; { real local; } }\n\
                    model { profile(\"all\") { for (j in 1:3) beta[j] ~ normal(mu_0, tau);\n\
                    target += exponential_lpdf(tau | twice); } }";
        let source = StanSource { file: Some("m".into()), ..StanSource::parse(text) };
        let found = |name: &str| source.parameters().find(|it| it.name == name).unwrap();
        let [beta, tau] = ["beta", "tau"].map(found);
        assert_eq!((beta.place, beta.scales), (Some(("m".into(), 4)), Some(vec!["tau".to_owned()])));
        assert_eq!((tau.support, tau.family.as_deref(), tau.scales), (Support::Positive, Some("exponential"), None));
        assert_eq!((found("p").support, source.block_of("no"), source.block_of("local")), (Support::Joint, None, None));
        let centred = StanSource::parse("parameters { real mu; vector[J] a; } model { a ~ normal(mu, 2); }");
        let written = centred.parameters().find(|it| it.name == "a").unwrap().spelling.unwrap();
        assert_eq!((written.location.as_deref(), written.length.as_deref()), (Some("mu"), Some("J")));
        assert_eq!(found("beta").spelling.unwrap().location, None);
        assert_eq!(source.place_of_profile("all"), Some(("m".into(), 6)));
    }
}
