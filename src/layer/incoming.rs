//! A server's request as gateway rules see it. Nothing is looked up until a rule asks.

use std::{borrow::Cow, net::IpAddr};

use http::request::Parts;

use super::route;
use crate::gateway::{HttpRequest, RequestHead};

pub(super) type ClientIp = dyn Fn(&Parts) -> Option<IpAddr> + Send + Sync;

pub(super) struct Incoming<'a> {
    pub parts: &'a Parts,
    pub head: RequestHead<'a>,
    pub client_ip: &'a ClientIp,
}

impl HttpRequest for Incoming<'_> {
    fn path(&self) -> &str {
        route::whole_path(self.parts)
    }

    fn client_ip(&self) -> Option<IpAddr> {
        (self.client_ip)(self.parts)
    }

    fn host(&self) -> Option<Cow<'_, str>> {
        HttpRequest::host(&self.head)
    }

    fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        self.head.header(name)
    }

    fn query(&self, name: &str) -> Option<Cow<'_, str>> {
        self.head.query(name)
    }

    fn cookie(&self, name: &str) -> Option<Cow<'_, str>> {
        self.head.cookie(name)
    }
}
