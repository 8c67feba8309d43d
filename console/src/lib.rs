//! Rulecast's web console: a page, built into the binary, over
//! [`Control`](rulecast::control::Control). All that it shows and saves is in the config center;
//! between requests the server keeps only the guards that it runs.
//!
//! `rulecast console` is the usual way to run it.

mod access;
mod api;
mod change;
mod editor;
mod error;
mod guards;
mod history;
mod overview;
mod page;
mod places;
mod removals;
mod status;
mod switches;
mod traffic;
mod typed;
#[cfg(test)]
mod types;
mod unchanged;
mod window;

use std::{convert::Infallible, io, net::SocketAddr};

use rulecast::internal::http_server;
use tokio::net::TcpListener;

pub use self::{
    access::{Access, AccessError},
    places::Places,
};

const MAX_CONNECTIONS: usize = 256;

/// A console that listens, and is yet to be served.
pub struct Console {
    listener: TcpListener,
    address: SocketAddr,
    places: Places,
    access: Access,
}

impl Console {
    /// Listens on `address`, where port 0 takes a free one.
    pub async fn bind(address: SocketAddr, places: Places, access: Access) -> io::Result<Self> {
        let listener = TcpListener::bind(address).await?;
        Ok(Self { address: listener.local_addr()?, listener, places, access })
    }

    /// What to open in a browser. It holds the token, if that was made and not given.
    pub fn url(&self) -> String {
        format!("http://{}/{}", self.address, self.access.fragment())
    }

    /// Answers requests for as long as it is awaited.
    pub async fn serve(self) -> Infallible {
        let router = api::router(self.places, self.access);
        http_server::serve(self.listener, router, MAX_CONNECTIONS).await
    }
}
