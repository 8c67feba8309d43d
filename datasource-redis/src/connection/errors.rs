//! The `redis` crate's errors, in words that name the cause.
//!
//! Some of the server's messages repeat the user name or a command's arguments, and a login's
//! arguments hold the password. Those parts are never passed on.

use redis::{Arg, Cmd, ErrorKind, RedisError};
use rulecast_core::store::{StoreError, connection::unreachable};

/// As [`store_error`], and names `keys` where one of them may be at fault.
pub fn error_about(keys: &str, error: RedisError) -> StoreError {
    let has_wrong_type = error.code() == Some("WRONGTYPE");
    match store_error(error) {
        other if keys.is_empty() => other,
        StoreError::Forbidden(denial) => StoreError::Forbidden(format!("{denial}, for {keys}")),
        StoreError::Refused(cause) if has_wrong_type => {
            StoreError::Refused(format!("{keys}: {cause}"))
        }
        other => other,
    }
}

/// The keys of a script, or the one key of any other command.
pub fn keys_of(command: &Cmd) -> String {
    let mut words = command.args_iter().map(|word| match word {
        Arg::Simple(bytes) => String::from_utf8_lossy(bytes),
        _ => "".into(),
    });
    let count = match words.next().as_deref() {
        Some("EVAL") => words.nth(1).and_then(|count| count.parse().ok()).unwrap_or(0),
        _ => 1,
    };
    words.take(count).collect::<Vec<_>>().join(" and ")
}

/// Names the cause of `error`, and holds no secret.
///
/// [`StoreError::Unreachable`] means that a new connection may do better.
pub fn store_error(error: RedisError) -> StoreError {
    use StoreError::*;
    // A pipeline's error keeps the server's words in its parts.
    let first = error.clone().into_server_errors().and_then(|all| Some(all.first()?.1.clone()));
    let error = first.map_or(error, RedisError::from);
    let detail = error.detail().unwrap_or_default();
    let detail = detail.split(", with args").next().unwrap_or_default();
    match (error.kind(), error.code().unwrap_or_default()) {
        (ErrorKind::Parse, _) => {
            Unreachable("it does not answer as Redis does; check the port, and TLS".into())
        }
        (ErrorKind::Io, _) if error.is_connection_dropped() && !error.is_connection_refusal() => {
            Unreachable("the connection was closed".into())
        }
        (ErrorKind::Io | ErrorKind::ClusterConnectionNotFound, _) => unreachable(&error),
        (ErrorKind::InvalidClientConfig, _) => Refused(format!("TLS: {error}")),
        (kind, code)
            if kind == ErrorKind::RESP3NotSupported
                || code == "NOPROTO"
                || detail.starts_with("unknown command 'HELLO'") =>
        {
            Refused("it does not speak RESP3, as Redis 6 and later do".into())
        }
        (_, "NOAUTH") => BadLogin("Redis wants a password".into()),
        (ErrorKind::AuthenticationFailed, _) | (_, "WRONGPASS") => {
            BadLogin("Redis refused the user name or password".into())
        }
        (_, code) if code == "NOPERM" || is_a_scripts_denial(detail) => {
            let what = detail.split_once("permissions to ").or(detail.split_once("script can't "));
            let what = what.and_then(|(_, what)| what.split(" script: ").next());
            let what = what.unwrap_or("use a command, key or channel that this takes");
            Forbidden(format!("Redis does not allow this user to {what}"))
        }
        (_, "READONLY") => Refused("this Redis is a replica; name its master".into()),
        (_, "OOM") => Refused("Redis is out of memory: it has reached its maxmemory".into()),
        (_, "WRONGTYPE") => Refused("the key holds another type of Redis value".into()),
        (_, "DENIED") => Refused("Redis is in protected mode, and serves only its host".into()),
        (_, "LOADING" | "BUSY" | "MASTERDOWN" | "CLUSTERDOWN" | "TRYAGAIN") => {
            Unreachable(detail.into())
        }
        (_, "MOVED" | "ASK") => Unreachable("the key's slot has moved".into()),
        _ if detail.contains("invalid bulk length") => {
            Refused("the value is over the limit that proto-max-bulk-len sets in Redis".into())
        }
        _ if detail.contains("max number of clients") => Unreachable(detail.into()),
        (ErrorKind::UnexpectedReturnType, _) => Refused("Redis gave an unexpected answer".into()),
        _ if detail.is_empty() => Refused(format!("Redis: {}", error.category())),
        _ => Refused(format!("Redis: {detail}")),
    }
}

/// Redis 7.0 and 7.2 word it differently, and neither gives it the code of a denial.
fn is_a_scripts_denial(detail: &str) -> bool {
    ["user executing the script", "ACL failure in script"].iter().any(|sign| detail.contains(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_no_user_and_no_argument() {
        for (answer, cause) in [
            ("NOPERM User wanda has no permissions to run the 'get' command", "run the 'get'"),
            ("ERR ACL failure in script: User wanda has no permissions to run 'set'", "run 'set'"),
            ("NOPERM No permissions to access a key", "to access a key"),
            ("ERR The user executing the script can't publish script: 1f, on @1", "to publish"),
            ("ERR unknown command 'HELLO', with args beginning with: 'wanda'", "Redis 6"),
            ("ERR unknown command `HELLO`, with args beginning with: `wanda`", "Redis"),
            ("ERR unknown command 'EVAL', with args beginning with: 'wanda'", "'EVAL'"),
        ] {
            let value = redis::parse_redis_value(format!("-{answer}\r\n").as_bytes()).unwrap();
            let shown = store_error(value.extract_error().unwrap_err()).to_string();
            assert!(shown.contains(cause) && !shown.contains("wanda"), "{shown}");
        }
    }
}
