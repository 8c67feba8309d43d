//! Who this process is, from its settings, its environment and its host.

use std::{env, io, net::IpAddr, sync::Arc};

use rulecast_core::sync::Layer;

use crate::{
    Layout, SetupError,
    status::{Digest, Identity},
    store::Key,
};

/// How many processes of one fleet on one host get default ids that differ.
const MOST_ON_A_HOST: usize = 4096;

/// Keeps other processes on this host from taking a default id. The system ends it with the process.
pub(crate) struct Claim {
    #[cfg(target_os = "linux")]
    _held: std::os::unix::net::UnixDatagram,
    #[cfg(not(target_os = "linux"))]
    _held: std::fs::File,
}

impl Claim {
    /// An abstract socket is seen by every user, and by containers that share the host's name.
    #[cfg(target_os = "linux")]
    fn take(name: &str) -> io::Result<Self> {
        use std::os::{linux::net::SocketAddrExt, unix::net};
        let address = net::SocketAddr::from_abstract_name(name)?;
        Ok(Self { _held: net::UnixDatagram::bind_addr(&address)? })
    }

    #[cfg(not(target_os = "linux"))]
    fn take(name: &str) -> io::Result<Self> {
        let file = std::fs::File::create(env::temp_dir().join(name))?;
        file.try_lock()?;
        Ok(Self { _held: file })
    }
}

/// The first of `HOST`, `HOST:2`, `HOST:3` and so on that no other process of `fleet` has. A process
/// that restarts therefore gets its id back.
fn default_id(fleet: &Key) -> (String, Option<Claim>) {
    let host = host_name();
    let ids =
        (1..=MOST_ON_A_HOST).map(|n| if n == 1 { host.clone() } else { format!("{host}:{n}") });
    let mut claimed = ids.filter_map(|id| {
        let name = format!("rulecast-{}", Digest::of(format!("{fleet}\n{id}")).short());
        Some((id, Some(Claim::take(&name).ok()?)))
    });
    claimed.next().unwrap_or_else(|| (host.clone(), None))
}

/// Fills in what `given` leaves open.
pub(crate) fn complete(
    mut given: Identity,
    fleet: &Key,
) -> Result<(Identity, Option<Claim>), SetupError> {
    let mut claim = None;
    if given.id.is_empty() {
        (given.id, claim) =
            variable("RULECAST_INSTANCE").map_or_else(|| default_id(fleet), |id| (id, None));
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
    Ok((given, claim))
}

/// Who the instance is in the fleet of each layer, of which the first is its own app.
pub(crate) fn in_each_layer(
    own: Option<&Identity>,
    layouts: &[Layout],
) -> Result<Vec<Layer>, SetupError> {
    let inheriting = own.map(|own| own.inheriting(layouts[0].app()));
    let layer = |(rank, layout): (usize, &Layout)| {
        let identity = if rank == 0 { own } else { inheriting.as_ref() };
        identity.map(Identity::check).transpose()?;
        Ok(Layer { layout: layout.clone(), identity: identity.cloned().map(Arc::new) })
    };
    layouts.iter().enumerate().map(layer).collect()
}

pub(crate) fn variable(name: &str) -> Option<String> {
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
