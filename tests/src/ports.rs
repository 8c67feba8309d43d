//! Loopback ports that stay ours while a server is down.

use std::{env, fs, fs::File, net::TcpListener};

/// Below the range from which the kernel picks the ports of outgoing connections.
const FIRST: u16 = 21_000;
const BLOCKS: u16 = 500;
/// Nacos serves gRPC this far above its HTTP port, and Raft this far below.
pub const NACOS_OFFSET: u16 = 1000;

/// The ports of one server. A lock file reserves them, against other test processes too.
pub struct Ports {
    /// For clients.
    pub plain: u16,
    /// For clients that use TLS.
    pub secure: u16,
    /// For the other nodes.
    pub peer: u16,
    /// For their elections.
    pub election: u16,
    _lock: File,
}

impl Ports {
    /// Four that are free.
    pub fn reserve() -> Self {
        let start = (std::process::id() % u32::from(BLOCKS)) as u16;
        let mut blocks = (0..BLOCKS).map(|block| FIRST + (start + block) % BLOCKS * 2);
        blocks.find_map(Self::try_reserve).expect("no block of ports is free")
    }

    fn try_reserve(plain: u16) -> Option<Self> {
        let locks = env::temp_dir().join("rulecast-test-ports");
        fs::create_dir_all(&locks).ok()?;
        let lock = File::create(locks.join(plain.to_string())).ok()?;
        lock.try_lock().ok()?;
        let peer = plain - NACOS_OFFSET;
        for port in [peer, plain, plain + NACOS_OFFSET].into_iter().flat_map(|p| [p, p + 1]) {
            TcpListener::bind(("127.0.0.1", port)).ok()?;
        }
        Some(Self { plain, secure: plain + 1, peer, election: peer + 1, _lock: lock })
    }
}
