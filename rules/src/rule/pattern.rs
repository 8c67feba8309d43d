//! Resource patterns, written in Java's regex dialect.

use fancy_regex::{CompileError, Error, Expr, Regex};

use super::{Spec, regexes};
use crate::finding::Finding;

const MAX_PATTERN_BYTES: usize = 64 << 10;
const MAX_WEIGHT: u64 = 500_000;
/// The most that the patterns of one document may weigh.
pub(crate) const MAX_DOCUMENT_WEIGHT: u64 = 5_000_000;

/// Java's `\p{..}` classes that are POSIX classes, and so cover ASCII only.
pub(super) const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
    "Cntrl", "XDigit", "Space",
];

#[derive(Debug)]
pub(crate) struct Pattern {
    regex: Regex,
    pub weight: u64,
}

impl Pattern {
    pub fn compile(java: &str) -> Result<Self, Finding> {
        // Weighing parses it alone, so a stray `)` cannot close the group that anchors it.
        let weight = weigh(java)?;
        let regex = Regex::new(&format!(r"\A(?:{})\z", translate(java))).map_err(invalid)?;
        Ok(Self { regex, weight })
    }

    /// A name that exhausts the backtracking budget matches, so that it cannot slip past a limit.
    pub fn matches(&self, name: &str) -> bool {
        self.regex.is_match(name).unwrap_or(true)
    }
}

fn invalid(error: Error) -> Finding {
    match &error {
        Error::CompileError(cause) if matches!(&**cause, CompileError::InnerError(inner) if inner.size_limit().is_some()) => {
            Finding::PatternTooLarge
        }
        _ => Finding::InvalidPattern { detail: error.to_string() },
    }
}

/// What compiling a pattern costs, in time and in memory, where a plain character costs 1.
///
/// It is told from the syntax alone, so that every instance accepts the same documents.
pub(crate) fn weigh(java: &str) -> Result<u64, Finding> {
    if java.len() > MAX_PATTERN_BYTES {
        return Err(Finding::PatternTooLong);
    }
    let tree = Expr::parse_tree(&translate(java)).map_err(invalid)?;
    let weight = weight_of(&tree.expr).saturating_add(AUTOMATON);
    if weight <= MAX_WEIGHT {
        Ok(weight)
    } else {
        Err(Finding::PatternTooHeavy { limit: MAX_WEIGHT })
    }
}

/// What the regexes of a rule weigh. What is wrong with one is told when it is compiled.
pub(crate) fn weigh_all(spec: &impl Spec) -> u64 {
    regexes(spec).map(|(_, regex)| weigh(&regex).unwrap_or(0)).sum()
}

const AUTOMATON: u64 = 100;
const CLASS: u64 = 20;
const UNICODE_CLASS: u64 = 2_000;
/// Ignoring case walks through every character of a class.
const CASELESS_WIDE_CLASS: u64 = 20_000;

fn weight_of(part: &Expr) -> u64 {
    let inner = part.children_iter().map(weight_of).fold(0, u64::saturating_add);
    match part {
        Expr::Literal { val, casei } => val.len() as u64 * if *casei { 5 } else { 1 },
        Expr::Any { .. } => CLASS,
        Expr::Delegate { inner: class, casei } => weight_of_class(class, *casei),
        Expr::Repeat { lo, hi, .. } => {
            let copies = if *hi == usize::MAX { *lo } else { *hi };
            inner.saturating_add(1).saturating_mul(copies.max(1) as u64)
        }
        Expr::Empty | Expr::Concat(_) | Expr::Alt(_) | Expr::Group(_) => inner.saturating_add(1),
        // Java has no such calls, and nested ones multiply.
        Expr::SubroutineCall(_) => u64::MAX,
        // A look-around, a boundary or a back-reference splits a pattern into several automata.
        _ => inner.saturating_add(2 * AUTOMATON),
    }
}

fn weight_of_class(class: &str, ignores_case: bool) -> u64 {
    let count = |marks: &[&str]| marks.iter().flat_map(|mark| class.matches(*mark)).count() as u64;
    let named = count(&[r"\p", r"\P"]);
    let weight = CLASS + class.len() as u64 + named * UNICODE_CLASS;
    if !ignores_case {
        return weight;
    }
    let non_ascii = class.chars().filter(|c| !c.is_ascii()).count() as u64;
    let wide = named + non_ascii + count(&[r"\x", r"\u", r"\U"]);
    let inner_negations = count(&["[^", "[:^"]) - u64::from(class.starts_with("[^"));
    weight + wide * CASELESS_WIDE_CLASS + inner_negations * UNICODE_CLASS
}

/// Rewrites the escapes that mean something else in Rust's dialect.
fn translate(java: &str) -> String {
    let mut out = String::with_capacity(java.len());
    let mut rest = java;
    while let Some((before, after)) = rest.split_once('\\') {
        out.push_str(before);
        let mut chars = after.chars();
        let escape = chars.next();
        rest = chars.as_str();
        let posix = rest.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let class = match (escape, posix) {
            (Some('d' | 'D'), _) => "digit",
            (Some('w' | 'W'), _) => "word",
            (Some('s' | 'S'), _) => "space",
            (Some('h' | 'H'), _) => "blank",
            (Some('p' | 'P'), Some((name, tail))) if POSIX_CLASSES.contains(&name) => {
                rest = tail;
                name
            }
            (Some('Q'), _) => {
                let (literal, tail) = rest.split_once(r"\E").unwrap_or((rest, ""));
                out.push_str(&fancy_regex::escape(literal));
                rest = tail;
                continue;
            }
            (Some(literal @ ('<' | '>')), _) => {
                out.push(literal);
                continue;
            }
            _ => {
                out.push('\\');
                out.extend(escape);
                continue;
            }
        };
        let negation = if escape.is_some_and(char::is_uppercase) { "^" } else { "" };
        out.push_str(&format!("[[:{negation}{}:]]", class.to_ascii_lowercase()));
    }
    out + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_as_java_does() {
        for (pattern, name, expected) in [
            (r"/orders/\d+", "/orders/42", true),
            (r"/orders/\d+", "/orders/42/items", false),
            (r"/orders/\d+", "/orders/٤٢", false),
            (r"[\w-]+", "a-b_1", true),
            (r"\w+", "订单", false),
            (r"[^\d]\D", "ab", true),
            (r"a|b", "ab", false),
            (r"\Qa.b(\E.*", "a.b(c)", true),
            (r"\Qa.b\E", "axb", false),
            (r"\p{Alpha}+\P{Digit}", "ab-", true),
            (r"(?!/health).*", "/health", false),
            (r"(?!/health).*", "/orders", true),
            (r"List\<T\>\\d", r"List<T>\d", true),
        ] {
            assert_eq!(Pattern::compile(pattern).unwrap().matches(name), expected, "{pattern}");
        }
    }

    #[test]
    fn refuses_what_java_refuses() {
        for pattern in ["(", "a)|(b", "[a", "*a", "a\\"] {
            assert!(Pattern::compile(pattern).is_err(), "{pattern}");
        }
    }
}
