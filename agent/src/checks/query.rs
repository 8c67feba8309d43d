//! The query of `/check`.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use rulecast::Arg;
use smallvec::SmallVec;

use super::Malformed;

/// The call that a program asks about.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Question<'a> {
    pub resource: Cow<'a, str>,
    pub origin: Cow<'a, str>,
    pub args: SmallVec<[Arg<'a>; 4]>,
}

impl<'a> Question<'a> {
    /// A name that is mistyped, or given twice, is an error: the call would otherwise escape a rule.
    pub fn parse(query: &'a str) -> Result<Self, Malformed> {
        let (mut resource, mut origin, mut args) = (None, None, SmallVec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = decode(value).ok_or(Malformed::Encoding)?;
            let earlier = match name {
                "resource" => resource.replace(value),
                "origin" => origin.replace(value),
                "arg" => {
                    args.push(if value.is_empty() { Arg::Null } else { Arg::Text(value) });
                    None
                }
                _ => return Err(Malformed::UnknownParameter(format!("{name:.50}"))),
            };
            if earlier.is_some() {
                return Err(Malformed::Repeated(name.into()));
            }
        }
        let resource = resource.filter(|name| !name.trim().is_empty());
        let (resource, origin) =
            (resource.ok_or(Malformed::NoResource)?, origin.unwrap_or_default());
        Ok(Self { resource, origin, args })
    }
}

fn decode(value: &str) -> Option<Cow<'_, str>> {
    match value.contains('+') {
        true => Some(unescape(&value.replace('+', " "))?.into_owned().into()),
        false => unescape(value),
    }
}

/// `None` unless each `%` begins an escape, and the outcome is UTF-8.
pub(super) fn unescape(text: &str) -> Option<Cow<'_, str>> {
    let is_hex = |digits: &[u8]| digits.iter().all(u8::is_ascii_hexdigit);
    let is_whole = text.split('%').skip(1).all(|rest| rest.as_bytes().get(..2).is_some_and(is_hex));
    percent_decode_str(text).decode_utf8().ok().filter(|_| is_whole)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_decoded_and_an_empty_argument_keeps_its_place() {
        let question =
            Question::parse("arg=&resource=GET:/a%2Bb+c&arg=%E4%B8%AD&origin=web&").unwrap();
        assert_eq!((&*question.resource, &*question.origin), ("GET:/a+b c", "web"));
        assert_eq!(question.args[..], [Arg::Null, "中".into()]);
    }
}
