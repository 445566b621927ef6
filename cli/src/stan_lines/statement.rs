//! What the text of a Stan statement says: the functions that it calls, its density, and the types of its variables.

use std::collections::{BTreeMap, HashMap};

use ppamltracer_fits::{StanToken, stan_tokens};

/// They are followed by a bracket, but are no functions.
const KEYWORDS: [&str; 6] = ["for", "while", "if", "profile", "return", "in"];
const TYPES: [&str; 5] = ["int", "real", "vector", "row_vector", "matrix"];

/// Up to and with a semicolon or a brace. The head of a loop is a statement too.
pub struct Statement<'a> {
    pub words: Vec<&'a str>,
    /// The words in the brackets of a loop that has only this statement in it, and that loop's line.
    pub own_loop: Option<(Vec<&'a str>, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Vector,
    Integers,
    Reals,
    Matrix,
    Other,
}

#[derive(Clone, PartialEq, Eq)]
pub struct Declaration {
    pub kind: Kind,
    /// Its first dimension, as it is written.
    pub size: String,
    pub is_data: bool,
    pub is_parameter: bool,
}

/// `subject ~ family(arguments);`, or the same with `target +=`.
pub struct Density<'a> {
    pub subject: &'a [&'a str],
    pub family: &'a str,
    pub arguments: &'a [&'a str],
}

impl Density<'_> {
    pub fn variable(&self) -> &str {
        let before_index = self.subject.split(|&word| word == "[").next().unwrap_or_default();
        before_index.iter().rfind(|word| is_name(word)).unwrap_or(&"target")
    }
}

pub fn is_name(word: &str) -> bool {
    word.starts_with(char::is_alphabetic)
}

/// The words within the bracket that these begin with, and those after it.
pub fn bracketed<'a, 'b>(words: &'a [&'b str]) -> Option<(&'a [&'b str], &'a [&'b str])> {
    let mut depth = 0;
    for (index, word) in words.iter().enumerate() {
        depth += i32::from(matches!(*word, "(" | "[")) - i32::from(matches!(*word, ")" | "]"));
        if depth == 0 {
            return Some((words.get(1..index)?, &words[index + 1..]));
        }
    }
    None
}

impl<'a> Statement<'a> {
    pub fn functions(&self) -> Vec<String> {
        let mut functions = Vec::new();
        for pair in self.words.windows(2).filter(|pair| pair[1] == "(" && is_name(pair[0])) {
            if !KEYWORDS.contains(&pair[0]) && !functions.iter().any(|known| known == pair[0]) {
                functions.push(pair[0].to_owned());
            }
        }
        functions
    }

    /// `None` also if it has more, such as a truncation.
    pub fn density(&self) -> Option<Density<'_>> {
        if let Some(at) = self.words.iter().position(|&word| word == "~") {
            let (arguments, rest) = bracketed(self.words.get(at + 2..)?)?;
            return (rest == [";"]).then(|| Density {
                subject: &self.words[..at],
                family: self.words[at + 1],
                arguments,
            });
        }
        let ["target", "+", "=", function, call @ ..] = &self.words[..] else { return None };
        let (family, ending) = function.rsplit_once('_')?;
        let (inside, rest) = bracketed(call)?;
        let bar = inside.iter().position(|&word| word == "|")?;
        let is_whole = rest == [";"] && ["lpdf", "lupdf", "lpmf", "lupmf"].contains(&ending);
        is_whole.then(|| Density { subject: &inside[..bar], family, arguments: &inside[bar + 1..] })
    }

    /// The terms whose names it has, each by itself or with further numbers, as `r_1` is in `r_1_2`.
    pub fn term(&self, terms: &[(String, String)]) -> Option<String> {
        let has = |name: &str| {
            let is_numbering = |rest: &str| rest.is_empty() || rest.starts_with('_') && !is_name(&rest[1..]);
            self.words.iter().any(|word| word.strip_prefix(name).is_some_and(is_numbering))
        };
        let mut found = Vec::from_iter(terms.iter().filter(|(name, _)| has(name)).map(|(_, term)| term.as_str()));
        found.dedup();
        (!found.is_empty()).then(|| found.join(" + "))
    }
}

pub struct Source<'a> {
    /// The last that begins on each line.
    statements: BTreeMap<u32, Statement<'a>>,
    /// `None` for a name that is declared in several ways.
    declarations: HashMap<&'a str, Option<Declaration>>,
}

impl<'a> Source<'a> {
    pub fn parse(text: &'a str) -> Self {
        let tokens = stan_tokens(text);
        let pieces = Vec::from_iter(tokens.split_inclusive(|token| matches!(token.text, ";" | "{" | "}")));
        let words_of = |piece: &[StanToken<'a>]| Vec::from_iter(piece.iter().map(|token| token.text));
        let mut source = Self { statements: BTreeMap::new(), declarations: HashMap::new() };
        let (mut block, mut open_loop) = (Vec::new(), None);
        for (index, piece) in pieces.iter().enumerate() {
            let all_words = words_of(piece);
            let (mut words, mut own_loop) = (&all_words[..], open_loop.take());
            if pieces.get(index + 1).is_none_or(|next| next[0].text != "}") {
                own_loop = None;
            }
            if let ["for", rest @ ..] = words
                && let Some((head, body)) = bracketed(rest)
            {
                own_loop = Some((head.to_vec(), piece[0].line));
                words = body;
            }
            match words {
                ["{"] => open_loop = own_loop,
                [] | ["}"] => {}
                // A function's arguments may have the names of other variables, so nothing is known of any such name.
                [_, .., ")", "{"]
                    if block == ["functions", "{"] && !KEYWORDS.contains(&words[0]) && words[0] != "else" =>
                {
                    let arguments = words.windows(2).filter(|pair| matches!(pair[1], "," | ")"));
                    source.declarations.extend(arguments.map(|pair| (pair[0], None)));
                }
                [.., "functions" | "data" | "parameters" | "model" | "quantities", "{"] => block = words.to_vec(),
                _ => {
                    source.declare(words, &block);
                    let line = piece[piece.len() - words.len()].line;
                    source.statements.insert(line, Statement { words: words.to_vec(), own_loop });
                }
            }
        }
        source
    }

    fn declare(&mut self, words: &[&'a str], block: &[&str]) {
        let (array_size, rest) = match words {
            ["array", rest @ ..] => bracketed(rest).map_or((None, rest), |(size, rest)| (Some(size), rest)),
            _ => (None, words),
        };
        let [element, rest @ ..] = rest else { return };
        if !TYPES.contains(element) {
            return;
        }
        let after_bounds = rest.iter().position(|&word| word == ">").filter(|_| rest[0] == "<").map_or(0, |at| at + 1);
        let (size, rest) = bracketed(&rest[after_bounds..]).unwrap_or((&[], &rest[after_bounds..]));
        let kind = match (*element, array_size) {
            // Before Stan 2.33, an array's size could follow its name.
            _ if rest.get(1) == Some(&"[") => Kind::Other,
            (_, Some(size)) if size.contains(&",") => Kind::Other,
            ("int" | "real", None) => Kind::Scalar,
            ("vector", None) => Kind::Vector,
            ("matrix", None) => Kind::Matrix,
            ("int", Some(_)) => Kind::Integers,
            ("real", Some(_)) => Kind::Reals,
            _ => Kind::Other,
        };
        let declaration = Declaration {
            kind,
            size: array_size.unwrap_or(size).split(|&word| word == ",").next().unwrap_or_default().concat(),
            is_data: block == ["data", "{"],
            is_parameter: block == ["parameters", "{"],
        };
        if let Some(name) = rest.first() {
            let known = self.declarations.entry(name).or_insert_with(|| Some(declaration.clone()));
            known.take_if(|known| *known != declaration);
        }
    }

    pub fn at(&self, line: u32) -> Option<&Statement<'a>> {
        self.statements.get(&line)
    }

    pub fn declaration(&self, name: &str) -> Option<&Declaration> {
        self.declarations.get(name)?.as_ref()
    }
}
