//! A request's path, and the API groups that have it.

use percent_encoding::percent_decode_str;
use rulecast_rules::rule::ApiGroup;
use smallvec::SmallVec;

use crate::rules::PatternIndex;

/// A path as it was sent, and as a server would understand it. A group has the path if it has
/// either, so that a client cannot leave a group by spelling `/api` as `/%61pi` or `/x/../api`.
pub(crate) struct Path<'a> {
    sent: &'a str,
    /// `None` where it is the same.
    plain: Option<String>,
}

impl<'a> Path<'a> {
    pub fn new(sent: &'a str) -> Self {
        Self { sent, plain: plain_path(sent) }
    }

    fn spellings(&self) -> impl Iterator<Item = &str> {
        [self.sent].into_iter().chain(self.plain.as_deref())
    }
}

/// A path as a server would understand it, unless it has nothing to be tidied.
pub fn plain_path(sent: &str) -> Option<String> {
    let is_odd = |pair: &[u8]| matches!(pair, [_, b'%' | b';'] | [b'/', b'/' | b'.']);
    sent.as_bytes().windows(2).any(is_odd).then(|| plain(sent))
}

/// Decodes a path, and resolves `.`, `..`, doubled slashes and the `;parameters` of its parts.
fn plain(path: &str) -> String {
    let decoded = percent_decode_str(path).decode_utf8_lossy();
    let (mut parts, mut is_directory) = (Vec::new(), false);
    for part in decoded.split('/') {
        let part = part.split_once(';').map_or(part, |(name, _)| name);
        is_directory = matches!(part, "" | "." | "..");
        match part {
            ".." => _ = parts.pop(),
            "" | "." => {}
            _ => parts.push(part),
        }
    }
    parts.extend(is_directory.then_some(""));
    format!("/{}", parts.join("/"))
}

/// Finds the few of many groups that have a path.
#[derive(Default)]
pub(crate) struct GroupIndex {
    groups: Vec<ApiGroup>,
    patterns: PatternIndex,
    /// The place of the group that each of `patterns` belongs to.
    owners: Vec<usize>,
}

impl GroupIndex {
    pub fn new(groups: Vec<ApiGroup>) -> Self {
        let numbered = groups.iter().enumerate();
        let (owners, clues): (_, Vec<_>) = numbered
            .flat_map(|(place, group)| group.clues().map(move |clue| (place, clue)))
            .unzip();
        Self { groups, patterns: PatternIndex::new(clues.iter().map(String::as_str)), owners }
    }

    /// The groups that have `path`, each with its place, in order.
    pub fn matching(&self, path: &Path<'_>) -> impl Iterator<Item = (usize, &ApiGroup)> + use<'_> {
        let candidates = path.spellings().flat_map(|path| self.patterns.candidates(path));
        let mut places: SmallVec<[_; 8]> = candidates.map(|pattern| self.owners[pattern]).collect();
        places.sort_unstable();
        places.dedup();
        places.retain(|place| path.spellings().any(|path| self.groups[*place].has_path(path)));
        places.into_iter().map(|place| (place, &self.groups[place]))
    }
}
