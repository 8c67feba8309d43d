//! The items of a namespace, and the ones that Rulecast adds to them.
//!
//! A rollout or a history can outgrow an item. Such a text is split into *parts*, and its own item
//! names them. The parts are named after the text's digest, so writing a new text overwrites none
//! of the old one's, and a release at any moment of the write holds one of the two whole.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use rulecast_base::Digest;

pub type Items = BTreeMap<String, String>;

/// How the names of [tickets](crate::turn) start.
pub const TICKET: &str = "rulecast.writer.";
/// How the names of parts start, and the value that lists a text's parts.
pub const PART: &str = "rulecast.part.";

/// Whether an item is one of Rulecast's means, and no key.
pub fn is_internal(name: &str) -> bool {
    name.starts_with(TICKET) || name.starts_with(PART)
}

/// The text of an item. One whose parts are not all there is as it is, and so malformed.
pub fn joined<'a>(items: &'a Items, name: &str) -> Option<Cow<'a, str>> {
    let value = items.get(name)?;
    let parts = parts_in(value).map(|part| items.get(part).map(String::as_str));
    let whole = parts.collect::<Option<String>>().filter(|whole| !whole.is_empty());
    Some(whole.map_or(value.into(), Cow::Owned))
}

/// The value that stands for `text`, and the parts that it names, each of `limit` characters at most.
pub fn split(text: &str, limit: usize) -> (String, Items) {
    let (mut pieces, mut length) = (vec![String::new()], 0);
    for character in text.chars() {
        length += character.len_utf16();
        if length > limit {
            pieces.push(String::new());
            length = character.len_utf16();
        }
        pieces.last_mut().into_iter().for_each(|piece| piece.push(character));
    }
    if pieces.len() == 1 {
        return (text.into(), Items::new());
    }
    let digest = Digest::of(text).short();
    let names: Vec<_> =
        (1..=pieces.len()).map(|number| format!("{PART}{digest}.{number}")).collect();
    (names.join(" "), names.into_iter().zip(pieces).collect())
}

/// Removes the parts that no item names.
pub fn drop_unused_parts(items: &mut Items) {
    let used: HashSet<String> =
        items.values().flat_map(|value| parts_in(value)).map(Into::into).collect();
    items.retain(|name, _| !name.starts_with(PART) || used.contains(name));
}

fn parts_in(value: &str) -> impl Iterator<Item = &str> {
    value.split(' ').take(if value.starts_with(PART) { MAX_NAMED } else { 0 })
}

/// Bounds the text that a value which was edited by hand can stand for.
const MAX_NAMED: usize = 2 * crate::MAX_PARTS;

/// The names whose values differ, but for tickets.
pub fn differing<'a>(one: &'a Items, other: &'a Items) -> Vec<&'a str> {
    let only_in_other = other.keys().filter(|name| !one.contains_key(*name));
    let changed = one.keys().filter(|name| one.get(*name) != other.get(*name));
    changed
        .chain(only_in_other)
        .map(String::as_str)
        .filter(|name| !name.starts_with(TICKET))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_split_text_comes_back_whole_and_its_parts_go_with_it() {
        for text in ["", "1234", "12345", "123🚦订单🚦🚦 x"] {
            let (value, mut items) = split(text, 4);
            assert!(items.values().all(|part| part.encode_utf16().count() <= 4));
            assert_eq!(items.is_empty(), text.len() <= 4);
            items.insert("k".into(), value);
            drop_unused_parts(&mut items);
            assert_eq!(joined(&items, "k").unwrap(), text);

            items.insert("k".into(), "[]".into());
            drop_unused_parts(&mut items);
            assert_eq!(items.len(), 1);
        }
    }

    #[test]
    fn a_text_that_lacks_a_part_is_not_taken_for_a_shorter_one() {
        let (value, mut items) = split("123456789", 4);
        items.pop_last();
        items.insert("k".into(), value.clone());
        assert_eq!(joined(&items, "k").unwrap(), value);
    }
}
