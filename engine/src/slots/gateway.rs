//! Gateway rules: an allowance for all the requests of a route or an API group, or for each value of
//! one part of them.

use std::{
    borrow::Cow,
    net::IpAddr,
    sync::{Arc, Once},
};

use rulecast_rules::rule::{ApiGroupSpec, GatewayFlowRule, GatewayFlowSpec, RequestPart};

use super::{
    allowance::Allowance,
    check::{Attempt, Bound, Check, Draft, Services},
};
use crate::{
    call::Call,
    clock::{Nanos, SECOND},
    http::HttpRequest,
    panics::contain,
    rules::Loaded,
};

pub(crate) struct GatewayCheck {
    loaded: Arc<Loaded<GatewayFlowSpec>>,
    salt: u64,
    threshold: u64,
    allowance: Allowance,
}

impl Check for GatewayCheck {
    type Spec = GatewayFlowSpec;
    /// What keeps the rule's buckets apart from others in the table of values.
    type State = u64;

    /// A limit for each value comes first, so that a client over its own takes nothing from all.
    fn rank(rule: &GatewayFlowSpec) -> impl Ord + use<> {
        rule.param_item.is_none()
    }

    fn state(
        rule: &GatewayFlowSpec,
        before: Option<(&GatewayFlowSpec, &u64)>,
        services: &Services,
    ) -> u64 {
        // A bucket's stamp means nothing to a queue, nor a queue's to a bucket.
        let alike = before.filter(|(before, _)| before.queues() == rule.queues());
        alike.map_or_else(|| services.params.new_salt(), |(_, salt)| *salt)
    }

    fn memory(rule: &GatewayFlowSpec) -> Nanos {
        u64::from(rule.interval_sec) * SECOND
    }

    fn compile(rules: &[Bound<Self>], _: &mut Draft<'_>) -> Vec<Self> {
        let check = |(loaded, salt): &Bound<Self>| {
            let rule = &loaded.rule;
            let max_wait_ms = rule.queues().then_some(rule.max_queueing_timeout_ms);
            Self {
                loaded: loaded.clone(),
                salt: *salt,
                threshold: Allowance::threshold(rule.count),
                allowance: Allowance::new(
                    rule.grade,
                    rule.interval_sec,
                    rule.burst.into(),
                    max_wait_ms,
                ),
            }
        };
        rules.iter().map(check).collect()
    }

    fn loaded(&self) -> &Arc<Loaded<GatewayFlowSpec>> {
        &self.loaded
    }

    #[inline(never)]
    fn admits(&self, attempt: &mut Attempt<'_>) -> bool {
        let (rule, table) = (&self.loaded.rule, &attempt.services.params);
        let hash = match &rule.param_item {
            None => Some(0),
            // The usual rule needs no text of the address.
            Some(item)
                if item.parse_strategy == RequestPart::ClientIp && item.pattern.is_none() =>
            {
                attempt.call.request.and_then(client_ip).map(|ip| table.hash_of(ip))
            }
            Some(_) => limited_value(rule, attempt.call).map(|value| table.hash_of(value)),
        };
        hash.is_none_or(|hash| {
            self.loaded.mark_reached();
            self.allowance.admits(hash ^ self.salt, self.threshold, attempt)
        })
    }
}

/// The value of a call's request that a rule limits by itself, if it has one.
pub(crate) fn limited_value<'a>(rule: &GatewayFlowRule, call: &Call<'a>) -> Option<Cow<'a, str>> {
    let (item, request) = (rule.param_item.as_deref()?, call.request?);
    let name = item.field_name.as_deref().unwrap_or_default();
    let value = match item.parse_strategy {
        RequestPart::Header => request.header(name),
        RequestPart::Query => request.query(name),
        RequestPart::Cookie => request.cookie(name),
        RequestPart::Host => {
            // Letter case makes no other host, and so must not make another bucket.
            let sent = request.host()?;
            if sent.bytes().any(|byte| byte.is_ascii_uppercase()) {
                let host = sent.to_ascii_lowercase();
                return (rule.limits(&host) || rule.limits(&sent)).then_some(host.into());
            }
            Some(sent)
        }
        RequestPart::ClientIp => {
            let ip = client_ip(request)?;
            let text = ip.to_string();
            let is_limited =
                rule.limits(&text) || as_in_java(ip).is_some_and(|ip| rule.limits(&ip));
            return is_limited.then_some(text.into());
        }
    };
    value.filter(|value| rule.limits(value))
}

fn client_ip(request: &dyn HttpRequest) -> Option<IpAddr> {
    static WARNED: Once = Once::new();
    let ip = request.client_ip();
    if ip.is_none() {
        WARNED.call_once(|| {
            contain(|| {
                tracing::warn!("a gw-flow rule limits by client IP, but a request has none")
            });
        });
    }
    Some(ip?.to_canonical())
}

/// Java spells every group of an IPv6 address, so a pattern may.
fn as_in_java(ip: IpAddr) -> Option<String> {
    let IpAddr::V6(ip) = ip else { return None };
    Some(ip.segments().map(|group| format!("{group:x}")).join(":"))
}

/// An API group checks nothing. It only tells which resources a request enters.
pub(crate) enum ApiGroupCheck {}

impl Check for ApiGroupCheck {
    type Spec = ApiGroupSpec;
    type State = ();

    fn state(_: &ApiGroupSpec, _: Option<(&ApiGroupSpec, &())>, _: &Services) {}

    fn compile(groups: &[Bound<Self>], _: &mut Draft<'_>) -> Vec<Self> {
        groups.iter().for_each(|(loaded, ())| loaded.mark_reached());
        Vec::new()
    }

    fn loaded(&self) -> &Arc<Loaded<ApiGroupSpec>> {
        match *self {}
    }

    fn admits(&self, _: &mut Attempt<'_>) -> bool {
        match *self {}
    }
}
