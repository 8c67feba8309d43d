//! The envelope of every message: a type name, headers and a JSON body.

use std::{collections::HashMap, net::IpAddr};

use rulecast_core::store::StoreError;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::access_key::Headers;

/// `Payload` of Nacos's `nacos_grpc_service.proto`.
#[derive(Clone, prost::Message)]
pub struct Payload {
    #[prost(message, optional, tag = "2")]
    metadata: Option<Metadata>,
    #[prost(message, optional, tag = "3")]
    body: Option<Any>,
}

#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
struct Metadata {
    #[prost(string, tag = "3")]
    kind: String,
    #[prost(map = "string, string", tag = "7")]
    headers: HashMap<String, String>,
    #[prost(string, tag = "8")]
    client_ip: String,
}

/// Leaves out the headers, which hold credentials.
impl std::fmt::Debug for Metadata {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.kind)
    }
}

/// `google.protobuf.Any`, of which Nacos uses only the bytes.
#[derive(Clone, prost::Message)]
struct Any {
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

impl Payload {
    pub fn new(kind: &str, body: &Value, headers: Headers) -> Self {
        let headers = headers.into_iter().map(|(name, value)| (name.into(), value)).collect();
        Self {
            metadata: Some(Metadata { kind: kind.into(), headers, client_ip: String::new() }),
            body: Some(Any { value: body.to_string().into_bytes() }),
        }
    }

    /// Says where the client is, which Nacos does not take from the socket.
    pub fn sent_from(mut self, ip: Option<IpAddr>) -> Self {
        if let Some((metadata, ip)) = self.metadata.as_mut().zip(ip) {
            metadata.client_ip = ip.to_string();
        }
        self
    }

    /// The name of the message's Java class.
    pub fn kind(&self) -> &str {
        self.metadata.as_ref().map_or("", |metadata| &metadata.kind)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, StoreError> {
        serde_json::from_slice(self.body.as_ref().map_or(&[], |body| &body.value))
            .map_err(|error| StoreError::Refused(format!("unreadable {}: {error}", self.kind())))
    }
}
