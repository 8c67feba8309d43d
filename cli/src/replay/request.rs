//! One line of recorded traffic.

use std::{borrow::Cow, collections::BTreeSet, fmt, net::IpAddr, time::Duration};

use axum::http::{HeaderMap, Uri};
use rulecast::{
    Arg, Blocked, Call, Engine, Entry,
    gateway::{HttpCall, RequestHead},
};
use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};

use super::head;

/// Room for times since 1970, well into this century.
const MAX_MILLIS: f64 = 2.5e12;
const MAX_UNKNOWN_FIELDS: usize = 10;

#[derive(Deserialize)]
pub struct Request<'a> {
    pub at: Millis,
    #[serde(borrow)]
    resource: Option<Text<'a>>,
    #[serde(borrow)]
    origin: Option<Text<'a>>,
    #[serde(borrow)]
    context: Option<Text<'a>>,
    #[serde(borrow)]
    instance: Option<Text<'a>>,
    #[serde(borrow, default, deserialize_with = "arguments")]
    args: Vec<Arg<'a>>,
    count: Option<u32>,
    inbound: Option<bool>,
    prioritized: Option<bool>,
    #[serde(default, deserialize_with = "head::path")]
    path: Option<Box<Uri>>,
    ip: Option<IpAddr>,
    #[serde(default, deserialize_with = "head::headers")]
    headers: Option<Box<HeaderMap>>,
    pub rt: Option<Millis>,
    pub error: Option<bool>,
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(try_from = "f64")]
pub struct Millis(pub Duration);

impl TryFrom<f64> for Millis {
    type Error = String;

    fn try_from(millis: f64) -> Result<Self, String> {
        if !(0.0..=MAX_MILLIS).contains(&millis) {
            return Err(format!("{millis} is not a time in milliseconds"));
        }
        let whole = millis as u64;
        let nanos = ((millis - whole as f64) * 1e6) as u64;
        Ok(Self(Duration::from_nanos(whole * 1_000_000 + nanos)))
    }
}

impl Request<'_> {
    /// Empty for an HTTP request that has no route.
    pub fn resource(&self) -> &str {
        self.resource.as_ref().map_or("", |resource| &resource.0)
    }

    /// What a summary lists it under.
    pub fn name(&self) -> &str {
        let path = self.path.as_deref().filter(|_| self.resource.is_none());
        path.map_or(self.resource(), Uri::path)
    }

    /// Never empty: on some processors, comparing two empty strings costs as much as deciding a call.
    pub fn instance(&self) -> &str {
        self.instance.as_ref().map(|it| &*it.0).filter(|name| !name.is_empty()).unwrap_or("(any)")
    }

    pub fn call(&self) -> Call<'_> {
        let call = Call::new(self.resource())
            .origin(self.origin.as_ref().map_or("", |origin| &origin.0))
            .context(self.context.as_ref().map_or("", |context| &context.0))
            .args(&self.args)
            .count(self.count.unwrap_or(1));
        let call = if self.prioritized == Some(true) { call.prioritized() } else { call };
        if self.inbound == Some(true) { call.inbound() } else { call }
    }

    pub fn enter(&self, engine: &Engine) -> Result<Entry, Blocked> {
        let call = self.call();
        let Some(uri) = &self.path else { return engine.entry(call) };
        let none = HeaderMap::new();
        let head =
            RequestHead::new(uri, self.headers.as_deref().unwrap_or(&none)).client_ip(self.ip);
        engine.http_entry(
            HttpCall::new(&head).route(call.resource).origin(call.origin).args(call.args),
        )
    }

    /// What would otherwise be ignored in silence.
    fn contradiction(&self) -> Option<&'static str> {
        let call = self.call();
        let is_special = call.count != 1 || call.prioritized || !call.context.is_empty();
        match self.path {
            None if self.resource.is_none() => Some("missing field `resource`, or `path`"),
            None if self.ip.is_some() || self.headers.is_some() => {
                Some("`ip` and `headers` need a `path`")
            }
            Some(_) if is_special => {
                Some("a request with a `path` has no `count`, `context` or `prioritized`")
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Reader {
    latest: Duration,
    /// A misspelt field would otherwise change the result in silence.
    pub unknown_fields: BTreeSet<String>,
}

impl Reader {
    /// The request on this line, unless it is blank.
    pub fn read<'a>(&mut self, line: &'a str) -> Result<Option<Request<'a>>, String> {
        // Files that were joined keep their byte order marks.
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        if !line.starts_with('{') {
            return Err("each line must be one JSON object".into());
        }
        let mut json = serde_json::Deserializer::from_str(line);
        let request = serde_ignored::deserialize(&mut json, |field| {
            if self.unknown_fields.len() < MAX_UNKNOWN_FIELDS {
                self.unknown_fields.insert(field.to_string());
            }
        });
        let request: Request<'_> = (request.and_then(|request| json.end().map(|()| request)))
            .map_err(|error| error.to_string().replace(" at line 1 column ", " at column "))?;
        if let Some(contradiction) = request.contradiction() {
            return Err(contradiction.into());
        }
        if request.at.0 < self.latest {
            return Err("`at` is earlier than on the line before; sort the traffic by it".into());
        }
        self.latest = request.at.0;
        Ok(Some(request))
    }
}

fn arguments<'de: 'a, 'a, D: Deserializer<'de>>(json: D) -> Result<Vec<Arg<'a>>, D::Error> {
    Ok(match json.deserialize_any(ArgVisitor)? {
        Arg::List(args) => args,
        Arg::Null => Vec::new(),
        only => vec![only],
    })
}

struct Element<'a>(Arg<'a>);

impl<'de> Deserialize<'de> for Element<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(ArgVisitor).map(Self)
    }
}

struct ArgVisitor;

macro_rules! converted {
    ($($visit:ident($type:ty)),+) => {$(
        fn $visit<E>(self, value: $type) -> Result<Arg<'de>, E> {
            Ok(value.into())
        }
    )+};
}

impl<'de> Visitor<'de> for ArgVisitor {
    type Value = Arg<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string, a number, null or a list of those")
    }

    converted!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_borrowed_str(&'de str)
    );

    fn visit_str<E>(self, text: &str) -> Result<Arg<'de>, E> {
        Ok(text.to_owned().into())
    }

    fn visit_unit<E>(self) -> Result<Arg<'de>, E> {
        Ok(Arg::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Arg<'de>, A::Error> {
        let mut items = Vec::new();
        while let Some(Element(item)) = list.next_element()? {
            items.push(item);
        }
        Ok(Arg::List(items))
    }
}
