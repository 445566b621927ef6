//! Where a Stan program declares the variables that it saves.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use ppamltracer_format::fact::Place;

/// A word, a number, a string or a single sign, with its line.
#[derive(Clone, Copy)]
struct Token<'a> {
    text: &'a str,
    line: u32,
}

/// Comments are left out.
fn tokens(mut rest: &str) -> Vec<Token<'_>> {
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
        tokens.extend(is_token.then_some(Token { text, line }));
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

/// A model's source. Without a file, it knows nothing.
#[derive(Default)]
pub struct StanSource {
    file: String,
    /// The first mention of each name at the top of a block whose variables are saved. For a variable, that declares it.
    mentions: HashMap<String, (Block, u32)>,
}

impl StanSource {
    /// A file that cannot be read gives one that knows nothing.
    pub fn read(file: &Path) -> Self {
        Self::parse(file.display().to_string(), &String::from_utf8_lossy(&fs::read(file).unwrap_or_default()))
    }

    fn parse(file: String, text: &str) -> Self {
        let (tokens, mut mentions) = (tokens(text), HashMap::new());
        let (mut depth, mut title, mut block) = (0_usize, Vec::new(), None);
        for (at, token) in tokens.iter().enumerate() {
            match (token.text, depth) {
                ("{", 0) => {
                    block = match std::mem::take(&mut title)[..] {
                        ["parameters"] => Some(Block::Parameters),
                        ["transformed", "parameters"] => Some(Block::TransformedParameters),
                        ["generated", "quantities"] => Some(Block::GeneratedQuantities),
                        _ => None,
                    };
                    depth = 1;
                }
                ("{", _) => depth += 1,
                ("}", _) => depth = depth.saturating_sub(1),
                (word, 0) => title.push(word),
                // A variable may have the name of a function.
                (word, 1) if tokens.get(at + 1).is_some_and(|next| next.text != "(") => {
                    if let Some(block) = block {
                        mentions.entry(word.to_owned()).or_insert((block, token.line));
                    }
                }
                _ => {}
            }
        }
        Self { file, mentions }
    }

    pub(super) fn block_of(&self, variable: &str) -> Option<Block> {
        self.mentions.get(variable).map(|&(block, _)| block)
    }

    pub(super) fn place_of(&self, variable: &str) -> Place {
        self.mentions.get(variable).map(|&(_, line)| (self.file.clone(), line))
    }
}
