//! A stored value and its version.

use std::sync::Arc;

/// A value as a store holds it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stored {
    /// The exact bytes.
    pub bytes: Arc<[u8]>,
    /// The version to pass to a swap.
    pub version: Version,
}

/// What a store compares in a compare-and-swap.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Version {
    /// A number that rises with each write of any key.
    Revision(i64),
    /// A checksum of the content.
    Checksum(String),
    /// A checksum of the content, which is that of a gray release: the center serves it to only
    /// some of its readers.
    Gray(String),
    /// A checksum of the content, which is all that a swap compares, and the time of the write.
    Dated {
        /// The checksum.
        checksum: String,
        /// When the key was last written, in ms since 1970 on the store's clock.
        millis: u64,
    },
}

impl Version {
    /// The checksum, if it is one or has one.
    pub fn checksum(&self) -> Option<&str> {
        match self {
            Self::Checksum(checksum) | Self::Gray(checksum) | Self::Dated { checksum, .. } => {
                Some(checksum)
            }
            Self::Revision(_) => None,
        }
    }

    /// The write's place among the writes of all of a store's keys, if the store tells it. A later
    /// write never has a lower one.
    pub fn order(&self) -> Option<u64> {
        match self {
            Self::Revision(revision) => (*revision).try_into().ok(),
            Self::Dated { millis, .. } => Some(*millis),
            Self::Checksum(_) | Self::Gray(_) => None,
        }
    }

    /// Whether a swap takes the two for the same.
    pub fn matches(&self, other: &Self) -> bool {
        self == other || self.checksum().is_some_and(|own| other.checksum() == Some(own))
    }

    /// Whether a swap that expects `expected` may replace `found`. `None` is a missing key.
    pub fn is_expected(found: Option<&Self>, expected: Option<&Self>) -> bool {
        match (found, expected) {
            (Some(found), Some(expected)) => found.matches(expected),
            _ => found == expected,
        }
    }
}
