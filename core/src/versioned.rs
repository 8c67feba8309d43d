//! The envelope of every document that Rulecast stores beside the rules: `"format": N`.

use rulecast_base::text::json;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// A struct that is stored. It reads every format from 1 up to the one that it writes.
pub trait Versioned: Serialize + DeserializeOwned {
    /// The format that it writes.
    const FORMAT: u32 = 1;
}

/// A stored document that cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// A later version of Rulecast wrote it.
    #[error("it has format {0}, which only a later version of Rulecast reads")]
    Unknown(u32),
    /// It is damaged.
    #[error("it is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

/// The JSON of `content`, with the format number first.
pub fn encode<T: Versioned>(content: &T) -> String {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        format: u32,
        #[serde(flatten)]
        content: &'a T,
    }
    json(&Envelope { format: T::FORMAT, content })
}

/// Opens a document. Fields that this version does not know are ignored.
pub fn decode<T: Versioned>(bytes: &[u8]) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    match serde_json::from_slice::<Header>(bytes)?.format {
        format if (1..=T::FORMAT).contains(&format) => Ok(serde_json::from_slice(bytes)?),
        later => Err(FormatError::Unknown(later)),
    }
}
