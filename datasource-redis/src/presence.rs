//! A fleet's records: a hash of their texts, and a sorted set of their deadlines.
//!
//! A hash's fields cannot expire before Redis 7.4. So readers pass over the records that are
//! overdue on the server's clock, each renewal removes some of those, and both keys expire once
//! nobody renews.

use std::{collections::HashMap, time::Duration};

use redis::{Cmd, cmd, pipe};
use rulecast_core::store::{Record, StoreError};
use tokio::time::timeout;

use crate::{
    beside,
    connection::{error_about, session::Open},
};

const LIFE_MILLIS: u64 = 15_000;
const RENEW_EVERY: Duration = Duration::from_secs(5);

/// Takes the field, its life, and its text unless that is as it was. Tells whether it is listed.
const RENEW: &str = "
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
redis.call('ZADD', KEYS[2], now + ARGV[2], ARGV[1])
if ARGV[3] then redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
for _, overdue in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], 0, now, 'LIMIT', 0, 100)) do
  redis.call('HDEL', KEYS[1], overdue)
  redis.call('ZREM', KEYS[2], overdue)
end
redis.call('PEXPIRE', KEYS[1], ARGV[2])
redis.call('PEXPIRE', KEYS[2], ARGV[2])
return redis.call('HEXISTS', KEYS[1], ARGV[1])";

const WITHDRAW: &str = "
redis.call('HDEL', KEYS[1], ARGV[1])
redis.call('ZREM', KEYS[2], ARGV[1])";

pub struct Fleet {
    texts: String,
    deadlines: String,
}

impl Fleet {
    pub fn new(name: &str) -> Self {
        Self { texts: name.into(), deadlines: beside(name, "deadlines") }
    }

    /// Keeps `record` in `field` until its sender is dropped.
    pub async fn hold(
        &self,
        connection: &Open,
        field: &str,
        mut record: Record,
    ) -> Result<(), StoreError> {
        let session = &connection.client;
        record.mark_changed();
        loop {
            let changed = tokio::select! {
                reason = connection.lifeline().broken() => return Err(reason),
                changed = timeout(RENEW_EVERY, record.changed()) => changed,
            };
            let text = match changed {
                Ok(Ok(())) => Some(record.borrow_and_update().clone()),
                Ok(Err(_closed)) => break,
                Err(_unchanged) => None,
            };
            let mut renew = self.script(RENEW, field);
            if !connection.request(session.ask(renew.arg(LIFE_MILLIS).arg(text))).await? {
                // It was flushed, evicted or overdue.
                record.mark_changed();
            }
        }
        connection.request(session.ask(&self.script(WITHDRAW, field))).await
    }

    pub async fn records(&self, connection: &Open) -> Result<Vec<String>, StoreError> {
        let mut texts: HashMap<String, String> =
            connection.client.ask(&Cmd::hgetall(&self.texts)).await?;
        // In a Cluster, the pipeline takes the question of the time to the master of the deadlines.
        let mut dated = pipe();
        dated.zrange_withscores(&self.deadlines, 0, -1).cmd("TIME");
        let (deadlines, (seconds, micros)): (Vec<(String, f64)>, (f64, f64)) = dated
            .query_async(&mut connection.client.route.clone())
            .await
            .map_err(|error| error_about(&self.deadlines, error))?;
        let now = seconds * 1e3 + micros / 1e3;
        let live = deadlines.into_iter().filter(|(_, deadline)| *deadline > now);
        Ok(live.filter_map(|(field, _)| texts.remove(&field)).collect())
    }

    fn script(&self, script: &str, field: &str) -> Cmd {
        cmd("EVAL").arg(script).arg(2).arg(&self.texts).arg(&self.deadlines).arg(field).take()
    }
}
