//! Reading and swapping one string.
//!
//! Redis keeps no version, so a swap compares the text's checksum. It also leaves a *stamp* beside
//! the string, with the new checksum and the time, which puts the writes of all keys in order. A
//! text that another program wrote does not match its stamp, and has no place in that order.

use futures_util::future::join;
use redis::{Cmd, cmd};
use rulecast_core::store::{StoreError, Stored, Version};
use sha1_smol::Sha1;

use crate::{beside, connection::session::Open};

/// Gives the server's time in ms, but never the same or an earlier one twice. One key holds it for
/// the whole store, since the clocks of a Cluster's masters differ.
const TICK: &str = "
local time = redis.call('TIME')
local last = tonumber(redis.call('GET', KEYS[1])) or 0
local now = math.max(time[1] * 1000 + math.floor(time[2] / 1000), last + 1)
redis.call('SET', KEYS[1], now)
return now";

/// A Cluster's client repeats a command whose answer was lost, and the stamp shows that it is the
/// same write. A script that fails is not undone, so the string is set last: a user who may not
/// publish changes nothing that Java's readers would miss.
const SWAP: &str = "
local text = redis.call('GET', KEYS[1])
local checksum = text and redis.sha1hex(text) or ''
if checksum ~= ARGV[1] then
  return redis.call('GET', KEYS[2]) == ARGV[3] and text == ARGV[2]
end
redis.call('SET', KEYS[2], ARGV[3])
redis.call('PUBLISH', KEYS[1], ARGV[2])
redis.call('SET', KEYS[1], ARGV[2])
return 1";

pub async fn read(connection: &Open, name: &str) -> Result<Option<Stored>, StoreError> {
    // Not a pipeline, of which only the first command would follow a slot that is moving.
    let [text, stamp] = [name, &stamp_of(name)].map(Cmd::get);
    let (bytes, stamp) =
        join(connection.client.ask::<Option<Vec<u8>>>(&text), connection.client.ask(&stamp)).await;
    let Some(bytes) = bytes? else { return Ok(None) };
    let checksum = checksum(&bytes);
    // A user who may read only the rules' own key goes without the stamp.
    let stamp: String = match stamp {
        Err(error @ StoreError::Unreachable(_)) => return Err(error),
        stamp => stamp.unwrap_or(None).unwrap_or_default(),
    };
    let version = match stamp.strip_prefix(&checksum).and_then(|time| time.trim().parse().ok()) {
        Some(millis) => Version::Dated { checksum, millis },
        None => Version::Checksum(checksum),
    };
    Ok(Some(Stored { bytes: bytes.into(), version }))
}

/// The time for the next write's stamp.
pub async fn tick(connection: &Open, clock: &str) -> Result<u64, StoreError> {
    connection.client.ask(cmd("EVAL").arg(TICK).arg(1).arg(clock)).await
}

/// Whether the string had the `expected` checksum, and so was replaced.
pub async fn swap(
    connection: &Open,
    name: &str,
    expected: Option<&str>,
    bytes: &[u8],
    millis: u64,
) -> Result<bool, StoreError> {
    let mut script = cmd("EVAL");
    script.arg(SWAP).arg(2).arg(name).arg(stamp_of(name));
    script.arg(expected.unwrap_or_default()).arg(bytes);
    connection.client.ask(script.arg(format!("{} {millis}", checksum(bytes)))).await
}

fn stamp_of(name: &str) -> String {
    beside(name, "stamp")
}

/// The only one that a script can compute.
fn checksum(bytes: &[u8]) -> String {
    Sha1::from(bytes).digest().to_string()
}
