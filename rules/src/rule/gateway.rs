//! Limits on the HTTP requests of a route or an API group.

use std::{fmt, net::IpAddr, sync::Arc};

use rulecast_base::text::excerpt;

use super::{
    ControlBehavior, Grade, Kind, Role, Rule, RuleError, Spec, Warn,
    common::{COUNT, warn_if_under_one_call},
    flow::{BY_CONCURRENCY, BY_RATE},
    matcher::{Patterns, Syntax},
    names::{has_full_width, has_strays, looks_like_regex},
    param::{CONTROL_BEHAVIOR, QUEUES, REJECTS},
};
use crate::{
    finding::Finding,
    table::{Clause, Content::Integer, Described, Field, Type, Unit, code_enum, record},
};

/// A checked limit on the HTTP requests of a route or an API group.
pub type GatewayFlowRule = Rule<GatewayFlowSpec>;

pub(crate) const PARAM_ITEM: &str = "paramItem";
pub(crate) const INTERVAL_SEC: &str = "intervalSec";
const HAS_A_NAME: Clause = Clause {
    field: "parseStrategy",
    codes: &[RequestPart::Header as i64, RequestPart::Query as i64, RequestPart::Cookie as i64],
};

code_enum! {
    /// What a gateway rule's `resource` names.
    ResourceMode = Route {
        /// A route.
        Route = 0 "route" ["route-id", "RESOURCE_MODE_ROUTE_ID"],
        /// An [`ApiGroup`](super::ApiGroup).
        ApiGroup = 1 "api-group" ["api", "api-name", "RESOURCE_MODE_CUSTOM_API_NAME"],
    }
}

code_enum! {
    /// The part of a request whose values are limited one by one.
    RequestPart = ClientIp {
        /// The client's address.
        ClientIp = 0 "client-ip" ["ip", "PARAM_PARSE_STRATEGY_CLIENT_IP"],
        /// The host that was asked for.
        Host = 1 "host" ["PARAM_PARSE_STRATEGY_HOST"],
        /// A header.
        Header = 2 "header" ["PARAM_PARSE_STRATEGY_HEADER"],
        /// A parameter of the query.
        Query = 3 "query" ["url-param", "PARAM_PARSE_STRATEGY_URL_PARAM"],
        /// A cookie.
        Cookie = 4 "cookie" ["PARAM_PARSE_STRATEGY_COOKIE"],
    }
}

code_enum! {
    /// How a value is compared with a pattern.
    ValueMatch = Exact {
        /// It is the pattern.
        Exact = 0 "exact" ["equals", "PARAM_MATCH_STRATEGY_EXACT"],
        /// It starts with the pattern.
        Prefix = 1 "prefix" ["PARAM_MATCH_STRATEGY_PREFIX"],
        /// The pattern is a regex that matches all of it.
        Regex = 2 "regex" ["PARAM_MATCH_STRATEGY_REGEX"],
        /// It holds the pattern.
        Contains = 3 "contains" ["PARAM_MATCH_STRATEGY_CONTAINS"],
    }
}

record! {
    /// Which values of a request a gateway rule limits, each by itself.
    #[derive(Eq, Hash)]
    pub struct GatewayParamItem {
        /// Where the value is.
        parse_strategy: RequestPart = Field::new("parseStrategy").shown_at_default(),
        /// The name of the header, the parameter or the cookie.
        field_name: Option<Arc<str>> = Field::new("fieldName")
            .required("the name of the header, the query parameter or the cookie")
            .when(&[HAS_A_NAME]),
        /// Only the values that match this are limited.
        pattern: Option<Arc<str>> =
            Field::new("pattern").holding(Type::Text).goes_with(&["parseStrategy", "matchStrategy"]),
        /// How they must match.
        match_strategy: ValueMatch = Field::new("matchStrategy"),
    }
}

impl GatewayParamItem {
    /// The reader has warned of a name with strays.
    fn doubt_of_name(&self) -> Option<Finding> {
        let name =
            self.field_name.as_deref().filter(|name| !has_strays(name) && !has_full_width(name))?;
        let is_allowed =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        (self.parse_strategy == RequestPart::Header && !name.bytes().all(is_allowed))
            .then(|| Finding::NotAHeaderName { name: excerpt(name).into() })
    }

    /// Why it may not match the values that its writer had in mind.
    fn doubt_of_pattern(&self) -> Option<Finding> {
        let text = self.pattern.as_deref()?;
        let (pattern, is_address) =
            (excerpt(text).into(), self.parse_strategy == RequestPart::ClientIp);
        Some(match self.match_strategy {
            _ if has_strays(text) => Finding::ExceptionWithStray { value: pattern },
            _ if has_full_width(text) => Finding::FullWidth,
            ValueMatch::Regex => return None,
            _ if looks_like_regex(text) => Finding::NeedsRegex { pattern },
            ValueMatch::Exact if is_address && text.parse::<IpAddr>().is_err() => {
                Finding::NotAnAddress { pattern }
            }
            ValueMatch::Prefix => Finding::PrefixNotInJava,
            _ => return None,
        })
    }
}

impl Default for GatewayParamItem {
    fn default() -> Self {
        Self::at_defaults()
    }
}

/// Where the value is, as `client-ip` or `header X-User`.
impl fmt::Display for GatewayParamItem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let code = Self::FIELDS[0].code(self.parse_strategy as i64);
        f.write_str(code.map_or("", |code| code.name))?;
        let name = self.field_name.as_ref().filter(|_| HAS_A_NAME.holds(self));
        name.map_or(Ok(()), |name| write!(f, " {name}"))
    }
}

record! {
    /// The fields of a [`GatewayFlowRule`], and its builder.
    #[must_use]
    pub struct GatewayFlowSpec {
        /// The name of a route or of an API group.
        resource: Arc<str> = Field::new("resource").required("a route or an API group").role(),
        /// Which of the two it is. Java needs to be told; to Rulecast the name is enough.
        resource_mode: ResourceMode = Field::new("resourceMode"),
        /// What `count` counts.
        grade: Grade = Field::new("grade").role(),
        /// The threshold; a fraction is dropped.
        count: f64 = COUNT
            .goes_with(&[PARAM_ITEM, INTERVAL_SEC])
            .means(&[
                Unit::Calls.at_least(0.0).when(&[BY_RATE]),
                Unit::CallsInFlight.at_least(0.0).when(&[BY_CONCURRENCY]),
            ]),
        /// The seconds over which `count` requests may pass.
        interval_sec: u32 = Field::new(INTERVAL_SEC)
            .default(Integer(1))
            .when(&[BY_RATE])
            .means(&[Unit::Seconds.at_least(1.0)]),
        /// [`ControlBehavior::Queue`] spaces requests evenly; any other value is a token bucket.
        control_behavior: ControlBehavior = CONTROL_BEHAVIOR,
        /// The requests that may pass in a burst beyond `count`.
        burst: u32 = Field::new("burst")
            .default(Integer(0))
            .when(&[BY_RATE, REJECTS])
            .means(&[Unit::Calls.at_least(0.0)]),
        /// A request waits less than this, or is blocked.
        max_queueing_timeout_ms: u32 = Field::new("maxQueueingTimeoutMs")
            .default(Integer(500))
            .when(&[BY_RATE, QUEUES])
            .means(&[Unit::Milliseconds.at_least(0.0)]),
        /// The values that have the threshold each. Without it, all requests share one.
        param_item: Option<Box<GatewayParamItem>> = Field::new(PARAM_ITEM).role(),
    }
}

impl GatewayFlowRule {
    /// At most `count` requests a second.
    pub fn qps(resource: &str, count: u32) -> GatewayFlowSpec {
        let (resource, count) = (resource.into(), count.into());
        GatewayFlowSpec { resource, count, ..GatewayFlowSpec::at_defaults() }
    }

    /// At most `count` requests in flight.
    pub fn concurrency(resource: &str, count: u32) -> GatewayFlowSpec {
        GatewayFlowSpec { grade: Grade::Concurrency, ..Self::qps(resource, count) }
    }

    /// Whether the rule limits this value of its part of a request.
    pub fn limits(&self, value: &str) -> bool {
        self.matchers().iter().all(|matcher| matcher.matches(value))
    }
}

impl GatewayFlowSpec {
    /// Says that the resource is an API group.
    pub fn api_group(self) -> Self {
        Self { resource_mode: ResourceMode::ApiGroup, ..self }
    }

    /// Counts over `seconds` in place of one.
    pub fn interval(self, seconds: u32) -> Self {
        Self { interval_sec: seconds, ..self }
    }

    /// Allows a burst of `requests` beyond the threshold.
    pub fn burst(self, requests: u32) -> Self {
        Self { burst: requests, ..self }
    }

    /// Spaces requests evenly, making them wait less than `max_wait_ms`.
    pub fn queue(self, max_wait_ms: u32) -> Self {
        let control_behavior = ControlBehavior::Queue;
        Self { control_behavior, max_queueing_timeout_ms: max_wait_ms, ..self }
    }

    /// Gives each value of `part` the threshold. A header, a parameter or a cookie needs its `name`.
    pub fn for_each<'a>(mut self, part: RequestPart, name: impl Into<Option<&'a str>>) -> Self {
        let item = self.param_item.get_or_insert_default();
        (item.parse_strategy, item.field_name) = (part, name.into().map(Into::into));
        self
    }

    /// Limits only the values that match `pattern`.
    pub fn matching(mut self, how: ValueMatch, pattern: &str) -> Self {
        let item = self.param_item.get_or_insert_default();
        (item.match_strategy, item.pattern) = (how, Some(pattern.into()));
        self
    }

    /// Checks the fields.
    pub fn build(self) -> Result<GatewayFlowRule, RuleError> {
        Rule::new(self)
    }

    /// Whether requests wait for their turn.
    pub fn queues(&self) -> bool {
        self.grade == Grade::Qps && self.control_behavior == ControlBehavior::Queue
    }
}

impl Spec for GatewayFlowSpec {
    const KIND: Kind = Kind::GwFlow;

    fn role(&self) -> Role<'_> {
        let (codes, item) = ([self.grade as i32, 0], self.param_item.as_deref());
        Role { codes, item, ..Role::of(&self.resource, false) }
    }

    fn threshold(&self) -> f64 {
        self.count
    }

    fn patterns(&self) -> Patterns<'_> {
        let pattern = self.param_item.as_ref().and_then(|item| {
            let syntax = match item.match_strategy {
                ValueMatch::Exact => Syntax::Exact,
                ValueMatch::Prefix => Syntax::Prefix,
                ValueMatch::Regex => Syntax::Regex,
                ValueMatch::Contains => Syntax::Contains,
            };
            Some((syntax, item.pattern.as_deref().filter(|pattern| !pattern.is_empty())?))
        });
        pattern.into_iter().collect()
    }

    fn review(&mut self, warn: Warn<'_>) {
        warn_if_under_one_call(COUNT.name, self.count, warn);
        if self.resource.contains('*') && !self.resource.contains("{*") {
            warn("resource", Finding::NeedsApiGroup);
        }
        if let Some(item) = &mut self.param_item {
            item.pattern.take_if(|pattern| pattern.is_empty());
            let doubts = item.doubt_of_name().into_iter().chain(item.doubt_of_pattern());
            doubts.for_each(|finding| warn(PARAM_ITEM, finding));
        }
    }

    fn overrides(&self, other: &Self) -> bool {
        self.count.trunc() < other.count.trunc()
            && self.burst <= other.burst
            && (self.role(), self.interval_sec) == (other.role(), other.interval_sec)
            && !(self.queues() || other.queues())
    }
}
