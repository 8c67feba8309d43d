//! The messages of Java Sentinel's token protocol. A frame is a 16-bit length and then a message,
//! and all numbers are big-endian.

use bytes::{Buf, BufMut, Bytes};
use rulecast_engine::Arg;
use rulecast_rules::rule::Kind;
use tokio_util::codec::LengthDelimitedCodec;

use super::server::Demand;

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
    BadRequest,
    Other(i8),
}

impl Status {
    const NAMED: [Self; 5] =
        [Self::Granted, Self::Blocked, Self::NoRule, Self::TooManyRequests, Self::BadRequest];

    fn code(self) -> i8 {
        match self {
            Self::Granted => 0,
            Self::Blocked => 1,
            Self::NoRule => 3,
            Self::TooManyRequests => -2,
            Self::BadRequest => -4,
            Self::Other(code) => code,
        }
    }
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
        let code = message.try_get_i8().ok()?;
        let named = Status::NAMED.into_iter().find(|status| status.code() == code);
        let status = named.unwrap_or(Status::Other(code));
        (kind <= 2).then(|| Self { xid, status, number: message.try_get_i32().unwrap_or(0) })
    }
}

/// A request, as a server reads it.
pub(super) struct Asked {
    pub head: Head,
    /// `None` for one that makes no sense.
    pub question: Option<Question>,
}

/// What a response repeats of its request: the id, and the type.
pub(super) struct Head(i32, u8);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Question {
    Ping,
    Tokens(Demand),
}

impl Asked {
    /// `None` if there is no way to answer it.
    pub fn decode(mut message: &[u8]) -> Option<Self> {
        let head = Head(message.try_get_i32().ok()?, message.try_get_u8().ok()?);
        let question = match head.1 {
            0 => Some(Question::Ping),
            1 => demand(Kind::Flow, message).map(Question::Tokens),
            2 => demand(Kind::ParamFlow, message).map(Question::Tokens),
            _ => return None,
        };
        Some(Self { head, question })
    }
}

fn demand(kind: Kind, mut message: &[u8]) -> Option<Demand> {
    let flow_id = message.try_get_i64().ok().filter(|&id| id > 0)?;
    let count = message.try_get_i32().ok().filter(|&count| count > 0)?.unsigned_abs();
    let values = if kind == Kind::ParamFlow { message.try_get_u32().ok()? } else { 0 };
    let values = (0..values).map(|_| decode_value(&mut message)).collect::<Option<_>>()?;
    Some(Demand { kind, flow_id, count, values })
}

fn decode_value(message: &mut &[u8]) -> Option<Arg<'static>> {
    Some(match message.try_get_u8().ok()? {
        0 => Arg::Int(message.try_get_i32().ok()?.into()),
        1 => Arg::Int(message.try_get_i64().ok()?),
        2 => Arg::Int(message.try_get_i8().ok()?.into()),
        3 => message.try_get_f64().ok()?.to_string().into(),
        4 => message.try_get_f32().ok()?.to_string().into(),
        5 => Arg::Int(message.try_get_i16().ok()?.into()),
        6 => (message.try_get_u8().ok()? != 0).to_string().into(),
        7 => {
            let length = message.try_get_u32().ok()?;
            String::from_utf8_lossy(message.split_off(..length as usize)?).into_owned().into()
        }
        _ => return None,
    })
}

impl Head {
    /// `number` is the clients of a ping's namespace, or the tokens that remain.
    pub fn answer(&self, status: Status, number: i32) -> Bytes {
        let mut message = Vec::new();
        message.put_i32(self.0);
        message.put_u8(self.1);
        message.put_i8(status.code());
        message.put_i32(number);
        if self.1 != 0 {
            // There is no time to wait.
            message.put_i32(0);
        }
        message.into()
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
    fn a_server_reads_what_java_sends_and_answers_as_java_does() {
        let read = |text: &str| Asked::decode(&hex::decode(text).unwrap());
        let ping = read("000000000000000003617070").unwrap();
        assert_eq!(hex::encode(ping.head.answer(Status::Granted, 1)), "00000000000000000001");

        let request = "00000001020000000000000005000000010000000207000000026162050007";
        let Asked { head, question } = read(request).unwrap();
        let values = vec!["ab".into(), Arg::Int(7)];
        let demand = Demand { kind: Kind::ParamFlow, flow_id: 5, count: 1, values };
        assert_eq!(question, Some(Question::Tokens(demand)));
        assert_eq!(hex::encode(head.answer(Status::Blocked, 0)), "0000000102010000000000000000");

        let cut_short = (10..request.len()).step_by(2).map(|end| &request[..end]);
        for request in cut_short.chain(["000000010100000000000000010000000000"]) {
            assert_eq!(read(request).unwrap().question, None, "{request}");
        }
        assert!(read("00000001").is_none() && read("0000000109").is_none());
    }

    #[test]
    fn a_response_that_is_cut_short_or_foreign_is_none() {
        let read = |text| Response::decode(&hex::decode(text).unwrap());
        let granted = Response { xid: 1, status: Status::Granted, number: 1 };
        assert_eq!(read("0000000101000000000100000000"), Some(granted));
        assert_eq!(read("0000000101fc0000000000000000").unwrap().status, Status::BadRequest);
        assert_eq!((read("0000000101"), read("485454502f312e31")), (None, None));
    }
}
