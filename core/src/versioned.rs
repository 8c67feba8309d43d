//! The envelope of every document that Rulecast stores beside the rules: `"format": 1`.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A stored document that cannot be opened.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// A later version of Rulecast wrote it.
    #[error("it has format {0}, and this version of Rulecast reads only format {FORMAT}")]
    Unknown(u32),
    /// It is damaged.
    #[error("it is malformed: {0}")]
    Malformed(#[from] serde_json::Error),
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    #[serde(flatten)]
    content: T,
}

/// The JSON of `content`, which must be a struct, with the format number first.
pub fn encode(content: &impl Serialize) -> String {
    rulecast_base::text::json(&Envelope { format: FORMAT, content })
}

/// Opens a document. Fields that this version does not know are ignored.
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, FormatError> {
    #[derive(Deserialize)]
    struct Header {
        format: u32,
    }
    match serde_json::from_slice::<Header>(bytes)?.format {
        FORMAT => Ok(serde_json::from_slice(bytes)?),
        other => Err(FormatError::Unknown(other)),
    }
}
