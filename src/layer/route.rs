//! What an axum router has found out about a request. Without the `axum` feature, that is nothing.

pub(super) use self::router::{is_unrouted, matched, parameters, peer, whole_path};

/// The names and the decoded values of a route's parameters.
pub(super) type Parameters = Vec<(String, String)>;

#[cfg(feature = "axum")]
mod router {
    use std::net::{IpAddr, SocketAddr};

    use axum::extract::{ConnectInfo, FromRequestParts, MatchedPath, OriginalUri, RawPathParams};
    use futures_util::FutureExt;
    use http::request::Parts;

    /// The route that the request matched, unless that stands for a whole gRPC service.
    pub fn matched(request: &Parts) -> Option<&str> {
        let route = request.extensions.get::<MatchedPath>()?.as_str();
        (!is_grpc_service(route)).then_some(route)
    }

    /// Whether a router has found no route for the request.
    pub fn is_unrouted(request: &Parts) -> bool {
        request.extensions.get::<OriginalUri>().is_some()
            && request.extensions.get::<MatchedPath>().is_none()
    }

    /// The path as it was sent, of which a nested router is given only the end.
    pub fn whole_path(request: &Parts) -> &str {
        request.extensions.get::<OriginalUri>().map_or(&request.uri, |whole| &whole.0).path()
    }

    /// The other end of the connection, if the server was made to tell.
    pub fn peer(request: &Parts) -> Option<IpAddr> {
        Some(request.extensions.get::<ConnectInfo<SocketAddr>>()?.ip())
    }

    pub fn parameters(request: &mut Parts) -> super::Parameters {
        let found = RawPathParams::from_request_parts(request, &()).now_or_never();
        let pairs = found.iter().flatten().flatten();
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// Whether this is how tonic mounts a whole service in a router: `/shop.Orders/{*rest}`. The
    /// route decides, not the content type, or a caller could pick the name that it is limited by.
    fn is_grpc_service(route: &str) -> bool {
        let mount = route.strip_suffix("/{*rest}");
        let service = mount.and_then(|mount| mount.rsplit(['/', '.']).next());
        service.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_uppercase()))
    }
}

#[cfg(not(feature = "axum"))]
mod router {
    use http::request::Parts;

    pub fn matched(_: &Parts) -> Option<&str> {
        None
    }

    pub fn is_unrouted(_: &Parts) -> bool {
        false
    }

    pub fn whole_path(request: &Parts) -> &str {
        request.uri.path()
    }

    pub fn peer(_: &Parts) -> Option<std::net::IpAddr> {
        None
    }

    pub fn parameters(_: &mut Parts) -> super::Parameters {
        Vec::new()
    }
}
