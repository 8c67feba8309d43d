//! The messages of Java Sentinel's token protocol. A frame is a 16-bit length and then a message,
//! and all numbers are big-endian.

use bytes::{Buf, BufMut, Bytes};
use tokio_util::codec::LengthDelimitedCodec;

/// Java drops the connection over a longer frame. This is without the length itself.
const LONGEST_MESSAGE: usize = 1022;
/// What a request for a value has before the value.
const PARAM_HEAD: usize = 21;

pub(super) fn codec() -> LengthDelimitedCodec {
    LengthDelimitedCodec::builder()
        .length_field_type::<u16>()
        .max_frame_length(LONGEST_MESSAGE)
        .new_codec()
}

pub(super) enum Request<'a> {
    /// Counts this connection as a client of the namespace.
    Ping(&'a str),
    Flow {
        id: i64,
        count: i32,
    },
    /// `value` is one that [`encode_value`] made.
    Param {
        id: i64,
        count: i32,
        value: &'a [u8],
    },
}

impl Request<'_> {
    pub fn encode(&self, xid: i32) -> Bytes {
        let mut message = Vec::new();
        message.put_i32(xid);
        match *self {
            Self::Ping(namespace) => {
                message.put_u8(0);
                put_text(&mut message, namespace);
            }
            Self::Flow { id, count } => {
                message.put_u8(1);
                message.put_i64(id);
                message.put_i32(count);
                // It is not prioritized.
                message.put_u8(0);
            }
            Self::Param { id, count, value } => {
                message.put_u8(2);
                message.put_i64(id);
                message.put_i32(count);
                message.put_i32(1);
                message.put_slice(value);
            }
        }
        message.into()
    }
}

fn put_text(message: &mut Vec<u8>, text: &str) {
    message.put_i32(text.len() as i32);
    message.put_slice(text.as_bytes());
}

/// A value as the Java `class` of this name has it, else as a string. The server counts the same
/// value apart for each class. `None` if it does not fit a frame.
pub(super) fn encode_value(text: &str, class: &str) -> Option<Box<[u8]>> {
    fn tagged<const N: usize>(tag: u8, bytes: [u8; N]) -> Vec<u8> {
        [&[tag], &bytes[..]].concat()
    }
    let typed = match class.strip_prefix("java.lang.").unwrap_or(class) {
        "int" | "Integer" => text.parse().ok().map(|n: i32| tagged(0, n.to_be_bytes())),
        "long" | "Long" => text.parse().ok().map(|n: i64| tagged(1, n.to_be_bytes())),
        "byte" | "Byte" => text.parse().ok().map(|n: i8| tagged(2, n.to_be_bytes())),
        "double" | "Double" => text.parse().ok().map(|n: f64| tagged(3, n.to_be_bytes())),
        "float" | "Float" => text.parse().ok().map(|n: f32| tagged(4, n.to_be_bytes())),
        "short" | "Short" => text.parse().ok().map(|n: i16| tagged(5, n.to_be_bytes())),
        "boolean" | "Boolean" => text.parse().ok().map(|flag: bool| tagged(6, [flag.into()])),
        _ => None,
    };
    let value = typed.unwrap_or_else(|| {
        let mut value = vec![7];
        put_text(&mut value, text);
        value
    });
    (PARAM_HEAD + value.len() <= LONGEST_MESSAGE).then(|| value.into())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Granted,
    Blocked,
    NoRule,
    /// The namespace has made more requests than the server allows in a second.
    TooManyRequests,
    Other(i8),
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Response {
    pub xid: i32,
    pub status: Status,
    /// The clients of a ping's namespace, or the tokens that remain.
    pub number: i32,
}

impl Response {
    pub fn decode(mut message: &[u8]) -> Option<Self> {
        let (xid, kind) = (message.try_get_i32().ok()?, message.try_get_u8().ok()?);
        let status = match message.try_get_i8().ok()? {
            0 => Status::Granted,
            1 => Status::Blocked,
            3 => Status::NoRule,
            -2 => Status::TooManyRequests,
            other => Status::Other(other),
        };
        (kind <= 2).then(|| Self { xid, status, number: message.try_get_i32().unwrap_or(0) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_the_bytes_that_java_sends() {
        let sent = |request: Request<'_>, xid| hex::encode(request.encode(xid));
        assert_eq!(sent(Request::Ping("app"), 0), "000000000000000003617070");
        assert_eq!(
            sent(Request::Flow { id: 1, count: 1 }, 1),
            "000000010100000000000000010000000100"
        );
        let value = &encode_value("ab", "").unwrap();
        assert_eq!(
            sent(Request::Param { id: 5, count: 1, value }, 1),
            "00000001020000000000000005000000010000000107000000026162"
        );
    }

    #[test]
    fn a_value_takes_its_class_if_it_fits_that_and_a_frame() {
        let sent = |text: &str, class| encode_value(text, class).map(hex::encode);
        assert_eq!(sent("7", "java.lang.Integer").unwrap(), "0000000007");
        assert_eq!(sent("7", "long").unwrap(), "010000000000000007");
        assert_eq!(sent("x", "int").unwrap(), "070000000178");
        assert!(sent(&"x".repeat(996), "").is_some() && sent(&"x".repeat(997), "").is_none());
    }

    #[test]
    fn a_response_that_is_cut_short_or_foreign_is_none() {
        let read = |text| Response::decode(&hex::decode(text).unwrap());
        let granted = Response { xid: 1, status: Status::Granted, number: 1 };
        assert_eq!(read("0000000101000000000100000000"), Some(granted));
        assert_eq!(read("0000000101fc0000000000000000").unwrap().status, Status::Other(-4));
        assert_eq!((read("0000000101"), read("485454502f312e31")), (None, None));
    }
}
