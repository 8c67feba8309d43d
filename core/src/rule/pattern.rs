//! Resource patterns, written in Java's regex dialect.

use fancy_regex::Regex;

use super::{Field, RuleError, require};

const MAX_PATTERN_BYTES: usize = 64 << 10;

/// Java's `\p{..}` classes that are POSIX classes, and so cover ASCII only.
const POSIX_CLASSES: [&str; 13] = [
    "Lower", "Upper", "ASCII", "Alpha", "Digit", "Alnum", "Punct", "Graph", "Print", "Blank",
    "Cntrl", "XDigit", "Space",
];

#[derive(Debug)]
pub(super) struct Pattern(Regex);

impl Pattern {
    pub fn compile(java: &str) -> Result<Self, RuleError> {
        require(java.len() <= MAX_PATTERN_BYTES, Field::Resource, "is a regex longer than 64 KiB")?;
        let pattern = translate(java);
        // Parsed alone first, so that a stray `)` cannot close the group that anchors it.
        fancy_regex::Expr::parse_tree(&pattern)
            .and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")))
            .map(Self)
            .map_err(|error| RuleError {
                field: Field::Resource,
                problem: format!("is not a valid regex: {error}"),
            })
    }

    /// A name that exhausts the backtracking budget matches, so that it cannot slip past a limit.
    pub fn matches(&self, name: &str) -> bool {
        self.0.is_match(name).unwrap_or(true)
    }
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
