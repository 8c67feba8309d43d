use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

/// The SHA-256 of a document's exact bytes. It is stored as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "ts", derive(ts_rs::TS), ts(type = "string"))]
pub struct Digest(#[serde(with = "hex")] [u8; 32]);

impl Digest {
    /// The digest of `bytes`.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The first 6 bytes as a number, big-endian.
    pub fn prefix(&self) -> u64 {
        self.0[..6].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// The first 32 hex digits, which no two inputs share even by design.
    pub fn half(&self) -> String {
        hex::encode(&self.0[..16])
    }

    /// The first 12 hex digits, by which people and presence records name a version.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..6])
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.short())
    }
}
