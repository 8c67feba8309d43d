//! Who this process is, from its settings, its environment and its host.

use std::{env, net::IpAddr};

use crate::{Identity, SetupError};

/// Fills in what `given` leaves open.
pub(crate) fn complete(mut given: Identity) -> Result<Identity, SetupError> {
    if given.id.is_empty() {
        given.id = variable("RULECAST_INSTANCE").unwrap_or_else(host_name);
    }
    for label in variable("RULECAST_LABELS").iter().flat_map(|labels| labels.split(',')) {
        match label.split_once('=') {
            Some((name, value)) => {
                given.labels.entry(name.trim().into()).or_insert_with(|| value.trim().into());
            }
            None if label.trim().is_empty() => {}
            None => return Err(SetupError::Variable("RULECAST_LABELS", "NAME=VALUE,NAME=VALUE")),
        }
    }
    if given.ip.is_none() {
        let named = variable("RULECAST_IP").map(|ip| ip.parse()).transpose();
        let named = named.map_err(|_| SetupError::Variable("RULECAST_IP", "an IP address"))?;
        given.ip = named.or_else(own_ip);
    }
    given.check()?;
    Ok(given)
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub(crate) fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

/// The first address of an interface that leads somewhere, IPv4 if there is one.
pub(crate) fn own_ip() -> Option<IpAddr> {
    let interfaces = if_addrs::get_if_addrs().ok()?;
    let usable = interfaces.iter().filter(|interface| !interface.is_link_local());
    let rank =
        |one: &&if_addrs::Interface| (one.is_loopback(), !one.is_oper_up(), one.ip().is_ipv6());
    usable.min_by_key(rank).map(if_addrs::Interface::ip)
}
