//! Taking the arguments of hot-parameter rules from a request.

use std::{borrow::Cow, sync::Arc};

use http::request::Parts;

use super::route::Parameters;
use crate::Arg;

type Extract = Arc<dyn Fn(&Parts) -> Vec<Arg<'_>> + Send + Sync>;

/// Where a request's next argument comes from.
#[derive(Clone)]
pub(super) enum ArgSource {
    Header(&'static str),
    Query(&'static str),
    #[cfg_attr(not(feature = "axum"), expect(dead_code))]
    Path(&'static str),
    /// A function of the user's, which gives any number of arguments.
    Custom(Extract),
}

pub(super) fn extract<'a>(
    sources: &[ArgSource],
    request: &'a Parts,
    parameters: &'a Parameters,
) -> Vec<Arg<'a>> {
    let mut args = Vec::new();
    for source in sources {
        match source {
            ArgSource::Header(name) => {
                let values = request.headers.get_all(*name).into_iter();
                args.push(argument(values.map(|value| String::from_utf8_lossy(value.as_bytes()))));
            }
            ArgSource::Query(name) => {
                let query = request.uri.query().unwrap_or_default();
                args.push(named(name, form_urlencoded::parse(query.as_bytes())));
            }
            ArgSource::Path(name) => {
                let pairs = parameters.iter().map(|(name, value)| (name.into(), value.into()));
                args.push(named(name, pairs));
            }
            ArgSource::Custom(extract) => args.extend(extract(request)),
        }
    }
    args
}

fn named<'a>(wanted: &str, pairs: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>) -> Arg<'a> {
    argument(pairs.filter(|(name, _)| name == wanted).map(|(_, value)| value))
}

/// Several values make a list, each of which is limited, so a caller cannot hide one behind another.
fn argument<'a>(values: impl Iterator<Item = Cow<'a, str>>) -> Arg<'a> {
    let mut values = values.map(Arg::Text);
    match (values.next(), values.next()) {
        (Some(first), Some(second)) => {
            Arg::List([first, second].into_iter().chain(values).collect())
        }
        (only, _) => only.into(),
    }
}
