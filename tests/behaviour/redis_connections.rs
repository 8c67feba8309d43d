//! The connections that the Redis store and the fleet-wide counters share.

use std::time::Duration;

use redis::{AsyncCommands, Script};
use rulecast::store::StoreError;
use rulecast_datasource_redis::connection::{Connection, Connector, store_error};
use rulecast_tests::{Center, Login, PATIENCE, Product, Setup, eventually};
use tokio::time::timeout;

use crate::stage::{Stage, wait};

const KEY: &str = "count";

fn connect(url: &str) -> Result<Connection, StoreError> {
    wait(Connector::new(url).unwrap().connect())
}

/// Adds one to [`KEY`], or gives `None` if there is no answer within `limit`.
fn count(connection: &mut Connection, limit: Duration) -> Option<Result<u32, StoreError>> {
    let counted = wait(async { timeout(limit, connection.incr(format!("rules:{KEY}"), 1)).await });
    Some(counted.ok()?.map_err(store_error))
}

pub fn scripts_run_with_a_login_over_tls(stage: &Stage) {
    let form = stage.product;
    let center = Center::start_with(form, Setup { auth: true, tls: true, ..Setup::default() });
    let mut connection = connect(&center.url().replace("redis:", "rediss:")).unwrap();
    assert_eq!(connection.is_cluster(), form == Product::RedisCluster);
    let script = Script::new("return redis.call('SET', KEYS[1], 'set')");
    for key in ["a", "b", "c", "d"] {
        let call = script.key(format!("rules:{key}"));
        wait(call.invoke_async::<()>(&mut connection)).unwrap();
        assert_eq!(center.read(key).as_deref(), Some("set"));
    }
    for login in [Login::Wrong, Login::Anonymous] {
        let refusal = connect(&center.url_as(login)).unwrap_err();
        assert!(matches!(refusal, StoreError::BadLogin(_)), "{form}: {refusal}");
    }
}

pub fn a_new_one_finds_the_successor_of_a_hung_or_dead_master(stage: &Stage) {
    let form = stage.product;
    let center = Center::start_with(form, Setup { failover: true, ..Setup::default() });
    for fail in [Center::pause_node, Center::kill_node] {
        let (mut old, master) = (connect(&center.url()).unwrap(), center.master_of(KEY));
        count(&mut old, PATIENCE).unwrap().unwrap();
        fail(&center, master);
        if form == Product::RedisSentinel {
            count(&mut old, PATIENCE).expect("a failover ends the wait").unwrap_err();
        }
        eventually("another master counts", || {
            let counted = connect(&center.url()).ok();
            let counted = counted.and_then(|mut new| count(&mut new, Duration::from_secs(1)));
            counted.is_some_and(|counted| counted.is_ok())
        });
        eventually("it is known as the master", || center.master_of(KEY) != master);
        center.kill_node(master);
        center.restart();
    }
}
