//! The patterns of `--functions`.

use std::iter;
use std::path::MAIN_SEPARATOR;

use wildmatch::WildMatch;

/// What a pattern may match.
pub struct Function<'a> {
    /// Its names, and those of its module or library. A pattern matches one whole, or up to a `.` or `::`.
    pub names: &'a [&'a str],
    /// A pattern matches its name, or if it has a slash, any run of whole parts of this path.
    pub file: &'a str,
    /// It is not from a library, so it is chosen where no pattern says what to include.
    pub is_own: bool,
}

/// Chooses functions.
#[derive(Default)]
pub struct Filter {
    included: Vec<Pattern>,
    excluded: Vec<Pattern>,
}

struct Pattern {
    name: WildMatch,
    path: WildMatch,
    is_path: bool,
}

impl Pattern {
    fn new(text: &str) -> Self {
        let text = &text.replace(MAIN_SEPARATOR, "/");
        let path = text.strip_prefix("./").unwrap_or(text).trim_matches('/');
        Self { name: WildMatch::new(text), path: WildMatch::new(&format!("*/{path}/*")), is_path: text.contains('/') }
    }

    fn matches(&self, function: &Function<'_>) -> bool {
        let matches_a_scope = |name: &&str| {
            let ends = name.match_indices(['.', ':']).map(|(at, _)| at).chain(iter::once(name.len()));
            ends.into_iter().any(|end| self.name.matches(&name[..end]))
        };
        let path = &*function.file.replace(MAIN_SEPARATOR, "/");
        let file = if self.is_path { path } else { path.rsplit('/').next().unwrap_or_default() };
        function.names.iter().any(matches_a_scope) || self.path.matches(&format!("/{file}/"))
    }
}

impl Filter {
    /// From a pattern on each line. One that starts with `!` excludes.
    pub fn new(patterns: &str) -> Self {
        let mut filter = Self::default();
        for pattern in patterns.lines().filter(|line| !line.is_empty()) {
            match pattern.strip_prefix('!') {
                Some(pattern) => filter.excluded.push(Pattern::new(pattern)),
                None => filter.included.push(Pattern::new(pattern)),
            }
        }
        filter
    }

    /// Whether its calls are to be recorded.
    pub fn chooses(&self, function: &Function<'_>) -> bool {
        let any = |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.matches(function));
        (if self.included.is_empty() { function.is_own } else { any(&self.included) }) && !any(&self.excluded)
    }
}
