//! Offers calls to the instances that share a limit, and notes each decision.
//!
//! The Limitador peer compiles this file too, so that one loop drives it and Rulecast. Points in
//! time are microseconds of the wall clock, which all processes and Redis share.

use std::{
    io::{self, BufWriter, Write},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, Waker},
    thread,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context as _, Result, bail};
use tokio::runtime::Runtime;

use crate::timing::{median, nanos_per_call};

/// One instance's limiter.
pub trait Limiter: Send + Sync + 'static {
    /// Whether one call passes.
    fn passes(&self) -> impl Future<Output = bool> + Send;
}

/// A call that is to be made.
#[derive(Clone, Copy)]
pub struct Arrival {
    /// When it is due.
    pub at: u64,
    /// Which instance gets it.
    pub instance: usize,
}

/// How a call ended.
#[derive(Clone, Copy)]
pub struct Decision {
    /// When the answer came.
    pub at: u64,
    /// How long the answer took.
    pub nanos: u64,
    /// The answer.
    pub passed: bool,
}

/// The wall clock.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64
}

/// Returns at once if that time is past.
pub fn sleep_until(at: u64) {
    thread::sleep(Duration::from_micros(at.saturating_sub(now())));
}

async fn decide(limiter: &impl Limiter) -> Decision {
    let began = Instant::now();
    let passed = limiter.passes().await;
    let nanos = began.elapsed().as_nanos() as u64;
    Decision { at: now(), nanos, passed }
}

fn poll_once<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

/// Makes each call when it is due. One that has to wait moves to the runtime, and delays no other.
pub fn replay(
    runtime: &Runtime,
    instances: &[Arc<impl Limiter>],
    arrivals: &[Arrival],
) -> Result<Vec<Decision>> {
    let _context = runtime.enter();
    let start = |arrival: &Arrival| {
        sleep_until(arrival.at);
        let limiter = instances[arrival.instance].clone();
        let mut call = Box::pin(async move { decide(&*limiter).await });
        match poll_once(call.as_mut()) {
            Poll::Ready(decision) => Ok(decision),
            Poll::Pending => Err(runtime.spawn(call)),
        }
    };
    let calls: Vec<_> = arrivals.iter().map(start).collect();
    calls.into_iter().map(|call| Ok(call.or_else(|task| runtime.block_on(task))?)).collect()
}

/// Makes one call at a time, spinning until each is due, and leaves the cost of the clock out of
/// its time. A limiter that cannot keep up is stopped when the last call is due.
pub fn time(runtime: &Runtime, limiter: &impl Limiter, arrivals: &[Arrival]) -> Vec<Decision> {
    let readings = (0..10_000).map(|_| Instant::now().elapsed().as_nanos() as f64);
    let clock = median(readings.collect()) as u64;
    let end = arrivals.last().map_or(0, |last| last.at);
    runtime.block_on(async {
        let mut decisions = Vec::with_capacity(arrivals.len());
        for arrival in arrivals.iter().take_while(|_| now() < end) {
            while now() < arrival.at {}
            let decision = decide(limiter).await;
            decisions.push(Decision { nanos: decision.nanos.saturating_sub(clock), ..decision });
        }
        decisions
    })
}

/// The mean time, in ns, of calls that so many threads make without a pause. All must pass.
pub fn flood(runtime: &Runtime, limiter: &impl Limiter, threads: usize, span: Duration) -> f64 {
    nanos_per_call(threads, span, |_| {
        let mut call = pin!(limiter.passes());
        assert!(match poll_once(call.as_mut()) {
            Poll::Ready(passed) => passed,
            Poll::Pending => runtime.block_on(call),
        });
    })
}

/// Does a work for the program that started this one, as `benches/peers/README.md` describes.
pub fn serve(work: &str, runtime: &Runtime, instances: &[Arc<impl Limiter>]) -> Result<()> {
    let mut out = BufWriter::new(io::stdout());
    writeln!(out, "ready")?;
    out.flush()?;
    let pair = |line: io::Result<String>| {
        let line = line?;
        let (first, second) = line.split_once(' ').context("a line has two numbers")?;
        Ok((first.parse()?, second.parse()?))
    };
    let pairs: Vec<(u64, usize)> = io::stdin().lines().map(pair).collect::<Result<_>>()?;
    let arrivals =
        || pairs.iter().map(|&(at, instance)| Arrival { at, instance }).collect::<Vec<_>>();
    let decisions = match (work, &*pairs) {
        ("replay", _) => replay(runtime, instances, &arrivals())?,
        ("time", _) => time(runtime, &*instances[0], &arrivals()),
        ("flood", &[(millis, threads)]) => {
            let nanos = flood(runtime, &*instances[0], threads, Duration::from_millis(millis));
            vec![Decision { at: now(), nanos: nanos as u64, passed: true }]
        }
        _ => bail!("the works are replay, time and flood"),
    };
    for Decision { at, nanos, passed } in decisions {
        writeln!(out, "{at} {nanos} {passed}")?;
    }
    writeln!(out, "done")?;
    Ok(out.flush()?)
}
