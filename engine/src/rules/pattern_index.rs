//! Narrows many patterns down to the few that may match a name.
//!
//! Most patterns have some plain text that every match must contain, such as `/orders/` in
//! `/orders/\d+`. Each is filed under its rarest such text, and one pass over a name finds them.

use aho_corasick::AhoCorasick;
use fancy_regex::Expr;
use foldhash::HashMap;
use smallvec::SmallVec;

/// Texts in lower case, of which every match contains at least one.
type Clue = Vec<String>;

/// An index of resource patterns, which it knows by their position.
#[derive(Debug, Default)]
pub struct PatternIndex {
    texts: Option<AhoCorasick>,
    /// The pattern that each of `texts` belongs to.
    owners: Vec<usize>,
    /// The patterns that have no clue, and so may match any name.
    unindexed: Vec<usize>,
}

impl PatternIndex {
    /// Indexes patterns in Java's dialect.
    pub fn new<'a>(patterns: impl IntoIterator<Item = &'a str>) -> Self {
        let patterns: Vec<_> = patterns.into_iter().map(clues_of).collect();
        let mut uses = HashMap::<&str, usize>::default();
        patterns.iter().flatten().flatten().for_each(|text| *uses.entry(text).or_default() += 1);
        let commonness = |clue: &&Clue| {
            (clue.iter().map(|text| uses[&**text]).sum::<usize>(), usize::MAX - shortest(clue))
        };

        let (mut index, mut texts) = (Self::default(), Vec::new());
        for (pattern, clues) in patterns.iter().enumerate() {
            match clues.iter().min_by_key(commonness) {
                Some(clue) => texts.extend(clue),
                None => index.unindexed.push(pattern),
            }
            index.owners.resize(texts.len(), pattern);
        }
        match AhoCorasick::builder().ascii_case_insensitive(true).build(texts) {
            Ok(texts) => index.texts = Some(texts),
            Err(_) => index.unindexed = (0..patterns.len()).collect(),
        }
        index
    }

    /// The positions, in order, of all the patterns that match `name` and of some that do not.
    pub fn candidates(&self, name: &str) -> impl IntoIterator<Item = usize> + use<> {
        let mut found = SmallVec::<[usize; 8]>::from_slice(&self.unindexed);
        if let Some(texts) = &self.texts {
            found.extend(texts.find_overlapping_iter(name).map(|text| self.owners[text.pattern()]));
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

fn shortest(clue: &Clue) -> usize {
    clue.iter().map(String::len).min().unwrap_or(0)
}

fn clues_of(pattern: &str) -> Vec<Clue> {
    Expr::parse_tree(&unquote(pattern)).map_or_else(|_| Vec::new(), |tree| clues(&tree.expr))
}

/// Escapes what stands between `\Q` and `\E`, the only plain text of Java's that the parser lacks.
fn unquote(pattern: &str) -> String {
    let (mut done, mut rest) = (String::new(), pattern);
    while let Some(at) = rest.find('\\') {
        if let Some(quote) = rest[at..].strip_prefix(r"\Q") {
            let (text, after) = quote.split_once(r"\E").unwrap_or((quote, ""));
            done.extend([&rest[..at], &fancy_regex::escape(text)]);
            rest = after;
        } else {
            let (escape, after) = rest.split_at(rest.ceil_char_boundary(at + 2));
            done.push_str(escape);
            rest = after;
        }
    }
    done + rest
}

fn clues(part: &Expr) -> Vec<Clue> {
    match part {
        Expr::Concat(parts) => {
            let runs = parts.chunk_by(|a, b| plain_text(a).and(plain_text(b)).is_some());
            let of_run = |run: &[Expr]| match run {
                [part] => clues(part),
                _ => vec![vec![
                    run.iter().filter_map(plain_text).collect::<String>().to_ascii_lowercase(),
                ]],
            };
            runs.flat_map(of_run).collect()
        }
        Expr::Alt(branches) => {
            let best = branches.iter().map(|branch| clues(branch).into_iter().max_by_key(shortest));
            Vec::from_iter(best.collect::<Option<Vec<_>>>().map(|clues| clues.concat()))
        }
        Expr::Group(inner) => clues(inner),
        Expr::Repeat { child, lo: 1.., .. } => clues(child),
        _ => Vec::from_iter(plain_text(part).map(|text| vec![text.to_ascii_lowercase()])),
    }
}

/// The text of a literal, if whatever matches it is that text but for ASCII case.
fn plain_text(part: &Expr) -> Option<&str> {
    let Expr::Literal { val, casei } = part else { return None };
    // Ignoring case, `k` also matches the Kelvin sign and `s` the long s. Some escapes of control
    // characters, such as `\v`, are classes to Java.
    let folds_widely = |c: char| !c.is_ascii() || "kKsS".contains(c);
    let is_plain = !val.contains(|c: char| c.is_control() || *casei && folds_widely(c));
    (is_plain && !val.is_empty()).then_some(val)
}
