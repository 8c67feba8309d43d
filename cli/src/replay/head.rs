//! The HTTP request that a line of traffic may describe.

use std::{borrow::Cow, collections::BTreeMap};

use axum::http::{HeaderMap, HeaderName, HeaderValue, Uri};
use serde::{Deserialize, Deserializer, de::Error};

pub fn path<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Box<Uri>>, D::Error> {
    let parse = |text: String| {
        let uri = text.parse::<Uri>().ok().filter(|uri| uri.path().starts_with('/')).map(Box::new);
        uri.ok_or_else(|| Error::custom("`path` must be as a client sends it, such as /a%20b?c=1"))
    };
    Option::deserialize(json)?.map(parse).transpose()
}

pub fn headers<'de, D: Deserializer<'de>>(json: D) -> Result<Option<Box<HeaderMap>>, D::Error> {
    let parse = |(name, value): (Cow<'_, str>, Cow<'_, str>)| {
        let header =
            name.parse::<HeaderName>().ok().zip(HeaderValue::from_bytes(value.as_bytes()).ok());
        header.ok_or_else(|| Error::custom(format!("the header {name:?} cannot be sent in HTTP")))
    };
    let Some(given) = Option::<BTreeMap<_, _>>::deserialize(json)? else { return Ok(None) };
    let mut headers = Box::<HeaderMap>::default();
    for header in given {
        let (name, value) = parse(header)?;
        headers.try_append(name, value).map_err(|_| Error::custom("there are too many headers"))?;
    }
    Ok(Some(headers))
}
