//! The `resource` attribute.

use std::{fmt::Display, num::ParseIntError, sync::Arc, time::Duration};

use rulecast::{Blocked, BoxError, Engine, resource, rule::Kind};

use crate::{layer::refusing_engine, still_engine};

struct Shop {
    engine: Arc<Engine>,
    stock: Vec<u32>,
}

impl Shop {
    fn new(documents: &[(Kind, &str)]) -> Self {
        Self { engine: still_engine(documents).0.into(), stock: vec![4] }
    }

    #[resource(engine = self.engine)]
    fn parse(&self, text: &str) -> Result<u32, BoxError> {
        if text.is_empty() {
            return Ok(0);
        }
        Ok(text.parse()?)
    }

    #[resource("greet", engine = self.engine, args(user, level), origin = caller, inbound,
               block_handler = |blocked| format!("{user}: {}", blocked.cause()))]
    fn greet(&self, caller: &str, user: String, level: Option<u8>) -> String {
        user + "!"
    }

    #[resource(engine = self.engine, count = amount)]
    fn take(&mut self, amount: u32) -> Result<&mut u32, Blocked> {
        self.stock[0] -= amount;
        Ok(&mut self.stock[0])
    }

    #[resource(engine = self.engine, fallback = |_| Ok(self.stock[0]))]
    async fn fetch(&self, text: &str) -> Result<u32, BoxError> {
        tokio::task::yield_now().await;
        Ok(text.parse::<u32>()?)
    }

    #[resource(engine = self.engine, block_handler = async |_| Ok(7), fallback = recover)]
    async fn wait(&self, text: &str) -> Result<u64, ParseIntError> {
        let seconds = text.parse()?;
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        Ok(seconds)
    }
}

fn recover(_: ParseIntError) -> Result<u64, ParseIntError> {
    Ok(9)
}

#[resource(engine = engine)]
fn show<T: Display>(
    engine: &Engine,
    entry: T,
    result: T,
) -> Result<impl Display + use<T>, Blocked> {
    Ok(format!("{entry}{result}"))
}

#[resource(engine = engine, block_handler = drop)]
fn explode(engine: &Engine) {
    panic!("as the test wants");
}

fn breaker(resource: &str) -> String {
    format!("{{resource: {resource}, grade: 2, count: 1, timeWindow: 9, minRequestAmount: 1}}")
}

#[test]
fn errors_open_the_breaker_and_a_block_becomes_the_error() {
    let shop = Shop::new(&[(Kind::Degrade, &breaker("parse"))]);
    assert_eq!((shop.parse("").unwrap(), shop.parse("12").unwrap()), (0, 12));
    assert!(shop.parse("x").unwrap_err().is::<ParseIntError>());
    assert!(shop.parse("y").unwrap_err().is::<ParseIntError>());
    assert!(shop.parse("12").unwrap_err().is::<Blocked>());
}

#[test]
fn a_handler_sees_the_block_and_the_arguments() {
    let shop = Shop::new(&[
        (Kind::ParamFlow, "{resource: greet, paramIdx: 0, count: 1}"),
        (Kind::Authority, "{resource: greet, limitApp: web}"),
    ]);
    let calls = [("web", "ada"), ("web", "ada"), ("web", "bob"), ("cron", "eve")];
    let answers = calls.map(|(caller, user)| shop.greet(caller, user.into(), None));
    assert_eq!(answers, ["ada!", "ada: param-flow", "bob!", "eve: authority"]);
    assert_eq!(shop.engine.inbound_stats().total.passed, 2);
}

#[test]
fn borrows_generics_and_batches_work() {
    let mut shop = Shop::new(&[(Kind::Flow, "{resource: take, count: 3}")]);
    assert_eq!(*shop.take(2).unwrap(), 2);
    assert!(shop.take(2).is_err());
    assert_eq!(show(&shop.engine, 1, 2).unwrap().to_string(), "12");
}

#[test]
fn a_panic_is_an_error() {
    let (engine, _) = still_engine(&[]);
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| explode(&engine))).is_err());
    assert_eq!(engine.stats("explode").unwrap().all.total.errors, 1);
}

#[tokio::test]
async fn a_fallback_answers_for_errors_and_blocks_which_still_count() {
    let shop = Shop::new(&[(Kind::Degrade, &breaker("fetch"))]);
    let calls = tokio::spawn(async move {
        for (text, expected) in [("1", 1), ("x", 4), ("y", 4), ("1", 4)] {
            assert_eq!(shop.fetch(text).await.unwrap(), expected);
        }
        shop.engine.stats("fetch").unwrap().all.total
    });
    let total = calls.await.unwrap();
    assert_eq!((total.passed, total.errors, total.blocked), (3, 2, 1));
}

#[tokio::test]
async fn a_cancelled_call_gives_its_place_back() {
    let shop = Shop::new(&[(Kind::Flow, "{resource: wait, grade: 0, count: 1}")]);
    tokio::select! {
        biased;
        _ = shop.wait("600") => unreachable!(),
        second = shop.wait("0") => assert_eq!(second, Ok(7)),
    }
    assert_eq!((shop.wait("0").await, shop.wait("x").await), (Ok(0), Ok(9)));
}

#[tokio::test]
async fn timeouts_open_the_breaker() {
    let shop = Shop::new(&[(Kind::Degrade, &breaker("wait"))]);
    for _ in 0..2 {
        assert!(tokio::time::timeout(Duration::ZERO, shop.wait("600")).await.is_err());
    }
    assert_eq!(shop.wait("0").await, Ok(7));
}

#[tokio::test]
async fn a_call_that_may_be_cancelled_counts_only_its_own_errors() {
    #[resource(engine = engine, on_drop = cancelled)]
    async fn hedge(engine: &Engine, fails: bool) -> Result<(), BoxError> {
        if fails { Err("down".into()) } else { std::future::pending().await }
    }
    let engine = Engine::new();
    assert!(tokio::try_join!(hedge(&engine, false), hedge(&engine, true)).is_err());
    let total = engine.stats("hedge").unwrap().all.total;
    assert_eq!((total.passed, total.errors), (2, 1));
}

#[tokio::test]
async fn a_late_refusal_goes_to_the_block_handler() {
    let shop = Shop { engine: refusing_engine("wait").into(), stock: Vec::new() };
    assert_eq!((shop.wait("0").await, shop.fetch("1").await.ok()), (Ok(7), Some(1)));
    let shop = Shop { engine: refusing_engine("greet").into(), stock: Vec::new() };
    assert_eq!(shop.greet("web", "ada".into(), None), "ada: flow");
}

#[rulecast::store::async_trait]
trait Catalog {
    async fn price(&self, item: &str) -> Result<u32, BoxError>;
}

#[rulecast::store::async_trait]
impl Catalog for Shop {
    #[resource(engine = self.engine, args(item), block_handler = |_| Ok(self.stock[0]))]
    async fn price(&self, item: &str) -> Result<u32, BoxError> {
        assert_eq!(self.engine.stats("price").unwrap().all.in_flight, 1);
        Ok(item.parse()?)
    }
}

#[tokio::test]
async fn under_async_trait_the_call_lasts_as_long_as_its_future() {
    let shop = Shop::new(&[(Kind::ParamFlow, "{resource: price, paramIdx: 0, count: 1}")]);
    assert_eq!((shop.price("12").await.unwrap(), shop.price("12").await.unwrap()), (12, 4));
    assert!(shop.price("x").await.is_err());
    assert_eq!(shop.engine.stats("price").unwrap().all.total.errors, 1);
}
