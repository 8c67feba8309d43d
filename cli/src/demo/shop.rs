//! `demo --console`: a shop with rules of every kind and uneven traffic, to try the console on.

use std::{
    net::{IpAddr, Ipv4Addr, SocketAddr},
    time::Duration,
};

use anyhow::Result;
use futures_util::future::join_all;
use rulecast::{
    Arg, Call, CommandPort, Engine, Rulecast,
    rule::{Kind, Rules},
};
use rulecast_console::Access;
use tokio::time::{Instant, sleep, sleep_until};

use super::fleet::{AUTHOR, Fleet};
use crate::{console, output::Output};

const INSTANCES: usize = 6;
/// A free port on loopback.
const ANY_PORT: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

/// What is published, in order and with its message. `cancleOrder` is misspelt on purpose.
const PUBLISHED: [(Kind, &str, &str); 6] = [
    (Kind::Flow, "first limits", "[{resource: createOrder, count: 20}]"),
    (
        Kind::Flow,
        "room for the sale",
        "[{resource: createOrder, count: 40},
          {resource: searchProducts, count: 60, controlBehavior: warm-up, warmUpPeriodSec: 5},
          {resource: exportReport, count: 2, grade: concurrency},
          {resource: cancleOrder, count: 5}]",
    ),
    (
        Kind::Degrade,
        "stop calling the bank while it fails",
        "[{resource: chargeCard, grade: error-ratio, count: 0.5, timeWindow: 3}]",
    ),
    (
        Kind::ParamFlow,
        "no product takes the whole cache",
        "[{resource: getProduct, paramIdx: 0, count: 10, paramFlowItemList: [{object: 0, count: 20}]}]",
    ),
    (Kind::System, "a ceiling for each instance", "[{qps: 2000, maxThread: 500}]"),
    (
        Kind::Authority,
        "keep the crawler out of reports",
        "[{resource: exportReport, limitApp: crawler, strategy: deny}]",
    ),
];

/// The calls of one resource on one instance.
#[derive(Clone, Copy)]
struct Load {
    resource: &'static str,
    calls_a_second: f64,
    usual_ms: u64,
    failing: f64,
}

const LOADS: [Load; 6] = [
    Load { resource: "createOrder", calls_a_second: 38.0, usual_ms: 24, failing: 0.0 },
    Load { resource: "cancelOrder", calls_a_second: 3.0, usual_ms: 15, failing: 0.0 },
    Load { resource: "searchProducts", calls_a_second: 30.0, usual_ms: 60, failing: 0.0 },
    Load { resource: "getProduct", calls_a_second: 45.0, usual_ms: 4, failing: 0.0 },
    Load { resource: "chargeCard", calls_a_second: 10.0, usual_ms: 120, failing: 0.2 },
    Load { resource: "exportReport", calls_a_second: 2.0, usual_ms: 700, failing: 0.0 },
];

pub async fn serve(address: Option<SocketAddr>, out: Output) -> Result<()> {
    let mut fleet = Fleet::new()?;
    for (kind, message, text) in PUBLISHED {
        let rules = Rules::read(kind, text.as_bytes())?.value;
        fleet.control.apply(&fleet.control.plan_publish(&rules).await?, message).await?;
    }
    let drive = async |instance| _ = join_all(LOADS.map(|load| load.drive(&instance))).await;
    fleet.start(INSTANCES, Some(CommandPort::new().listen(ANY_PORT)), drive).await?;
    out.narrate(format_args!(
        "{INSTANCES} instances of a shop are taking calls. Lower the limit of createOrder, roll it \
         out to two of them,\nand watch the chart. One rule is misspelt: Traffic shows which. \
         Ctrl-C ends the demo."
    ));
    let address = address.unwrap_or(ANY_PORT);
    console::serve(fleet.place.clone(), AUTHOR.into(), address, Access::random()?, out).await
}

impl Load {
    /// Makes calls at random times, for as long as it is awaited.
    async fn drive(self, instance: &Rulecast) {
        let mut next = Instant::now();
        loop {
            next += Duration::from_secs_f64(2.0 * fastrand::f64() / self.calls_a_second);
            sleep_until(next).await;
            tokio::spawn(self.call(Engine::clone(instance)));
        }
    }

    async fn call(self, engine: Engine) {
        let product = [Arg::from((fastrand::f64().powi(4) * 20.0) as i64)];
        let origin = if fastrand::u8(..5) == 0 { "crawler" } else { "storefront" };
        let call = Call::new(self.resource).origin(origin).args(&product).inbound();
        let Ok(mut entry) = engine.entry_async(call).await else { return };
        sleep(Duration::from_millis(fastrand::u64(self.usual_ms / 2..=self.usual_ms * 2))).await;
        if fastrand::f64() < self.failing {
            entry.set_error();
        }
    }
}
