//! Instances of Limitador that share one limit on Redis.

#[path = "../../../src/replay.rs"]
mod replay;
#[expect(dead_code, reason = "Rulecast's own works use the rest")]
#[path = "../../../src/timing.rs"]
mod timing;

use std::{env, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use limitador::{
    AsyncRateLimiter,
    limit::{Context, Limit, Namespace},
    storage::{
        AsyncCounterStorage,
        redis::{AsyncRedisStorage, CachedRedisStorageBuilder},
    },
};
use tokio::runtime::Builder;

struct Instance {
    limiter: AsyncRateLimiter,
    namespace: Namespace,
    context: Context<'static>,
}

impl Instance {
    /// With a flushing period it is in the cached mode, and otherwise in the plain one.
    async fn connect(url: &str, total: u64, flushing_period: Option<Duration>) -> Result<Self> {
        let storage: Box<dyn AsyncCounterStorage> = match flushing_period {
            Some(period) => {
                Box::new(CachedRedisStorageBuilder::new(url).flushing_period(period).build().await?)
            }
            None => Box::new(AsyncRedisStorage::new(url).await?),
        };
        let limiter = AsyncRateLimiter::new_with_storage(storage);
        // A limit with an id gets short binary keys, in place of JSON.
        limiter.add_limit(Limit::with_id("r", "bench", total, 1, [], []));
        Ok(Self { limiter, namespace: "bench".into(), context: Context::default() })
    }
}

impl replay::Limiter for Instance {
    async fn passes(&self) -> bool {
        let check = self.limiter.check_rate_limited_and_update(&self.namespace, &self.context, 1);
        !check.await.expect("Redis answers").limited
    }
}

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [work, address, total, instances, flush @ ..] = &*arguments else {
        bail!("usage: run WORK HOST:PORT TOTAL INSTANCES [FLUSH_MILLIS]");
    };
    let period =
        flush.first().map(|millis| millis.parse().map(Duration::from_millis)).transpose()?;
    // A plain call is quickest when its own thread drives the connection.
    let mut builder = match (work.as_str(), period) {
        ("time", None) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = builder.enable_all().build()?;
    let url = format!("redis://{address}");
    let connect =
        |_| Ok(Arc::new(runtime.block_on(Instance::connect(&url, total.parse()?, period))?));
    let instances = (0..instances.parse::<usize>()?).map(connect).collect::<Result<Vec<_>>>()?;
    replay::serve(work, &runtime, &instances)
}
