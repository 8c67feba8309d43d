//! What passes under overload.

use anyhow::{Context, Result};
use rulecast_benches::Row;
use rulecast_tests::{Center, Product};
use tokio::runtime::Runtime;

use crate::{
    fleet::Fleet,
    load::{OVERLOAD, Passes, SECOND, arrivals, coming_seconds, side_by_side},
    peers::{FLUSHING_PERIODS, Peer, limitador_name},
};

const TOTALS: [u64; 5] = [10, 100, 1000, 10_000, 100_000];
/// The first is the load's onset, and counts only toward the fullest second.
const SECONDS: u64 = 11;

/// Every total, on fleets of several sizes, evenly and with 90% of the calls on one instance.
pub fn overload(runtime: &Runtime, quick: bool) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for &size in if quick { &[10][..] } else { &[2, 10, 100] } {
        let redis = Center::start(Product::Redis);
        let fleet = Fleet::on(&redis.url(), &TOTALS, size)?;
        for spread in ["even", "uneven"] {
            let span = coming_seconds(SECONDS);
            let all = side_by_side(TOTALS, |total| {
                let calls = arrivals(&span, OVERLOAD * total, |_, random| match spread {
                    "even" => random.usize(..size),
                    _ if random.f64() < 0.9 => 0,
                    _ => random.usize(1..size),
                });
                let passes = Passes::new(total, &fleet.replay(runtime, total, &calls)?);
                Ok(passes.rows(&format!("{total}-on-{size}-{spread}"), &span))
            })?;
            rows.extend(all.concat());
        }
    }
    Ok(rows)
}

/// One even overload, on each of Rulecast's backends and on the peers.
pub fn backends(runtime: &Runtime, quick: bool) -> Result<Vec<Row>> {
    const TOTAL: u64 = 1000;
    const SIZE: usize = 10;
    let offer = || {
        let span = coming_seconds(SECONDS);
        (arrivals(&span, OVERLOAD * TOTAL, |_, random| random.usize(..SIZE)), span)
    };
    let (_server, address) = Peer::token_server(TOTAL)?;
    let (mut rows, mut least_overshoot) = (Vec::new(), None);
    if !quick {
        // Java's client goes first, as it warms the server up.
        let mut peers = vec![("java".into(), Peer::java("replay", &address, TOTAL, SIZE)?, None)];
        for period in [None].into_iter().chain(FLUSHING_PERIODS.map(Some)) {
            let redis = Center::start(Product::Redis);
            let peer = Peer::limitador("replay", &redis, TOTAL, SIZE, period)?;
            peers.push((limitador_name(period), peer, Some(redis)));
        }
        let (calls, span) = offer();
        let all = side_by_side(peers, |(name, peer, _redis): (String, _, _)| {
            let passes = Passes::new(TOTAL, &peer.decide(&calls)?);
            Ok(passes.rows(&name, &span).map(|row| Row::new(&row.work, row.ours, &row.unit)))
        })?;
        let cached =
            all.iter().map(|[_, fullest, _]| fullest).filter(|row| row.work.contains("cached"));
        least_overshoot = cached.min_by(|a, b| a.ours.total_cmp(&b.ours)).cloned();
        rows.extend(all.concat());
    }

    let redis = Center::start(Product::Redis);
    let fleets = [
        ("redis", Fleet::on(&redis.url(), &[TOTAL], SIZE)?),
        ("token-server", Fleet::on(&format!("sentinel://{address}"), &[TOTAL], SIZE)?),
        ("shares", Fleet::start(&[TOTAL], vec![None; SIZE])?),
    ];
    let (calls, span) = offer();
    let ours = side_by_side(&fleets, |(name, fleet)| {
        Ok(Passes::new(TOTAL, &fleet.replay(runtime, TOTAL, &calls)?).rows(name, &span))
    })?;
    let [_, fullest, _] = ours.first().context("no fleet")?;
    let overshoot = Row::new("limits-overshoot", fullest.ours, "%");
    rows.extend(ours.concat());
    rows.extend(least_overshoot.map(|peer| overshoot.below(&peer.work, peer.ours)));
    Ok(rows)
}

/// All the load moves to the next instance, five times, and each time at another point of a second.
pub fn moves(runtime: &Runtime, _: bool) -> Result<Vec<Row>> {
    const STAY: u64 = 2230 * SECOND / 1000;
    const SIZE: usize = 6;
    let redis = Center::start(Product::Redis);
    let fleet = Fleet::on(&redis.url(), &TOTALS, SIZE)?;
    let span = coming_seconds(14);
    let all = side_by_side(TOTALS, |total| {
        let holder = |at| (((at - span.start) / STAY) as usize).min(SIZE - 1);
        let calls = arrivals(&span, OVERLOAD * total, |at, _| holder(at));
        let passes = Passes::new(total, &fleet.replay(runtime, total, &calls)?);
        let (mut slowest, mut least) = (0, f64::MAX);
        for moved in (1..SIZE as u64).map(|number| span.start + number * STAY) {
            let second_after = |delay| passes.percent(moved + delay..moved + delay + SECOND);
            let delay = (0..STAY).step_by(1000).find(|&delay| second_after(delay) >= 95.0);
            (slowest, least) = (slowest.max(delay.unwrap_or(STAY)), least.min(second_after(0)));
        }
        let row =
            |what, value, unit| Row::new(&format!("limits-{total}-moves-{what}"), value, unit);
        Ok([
            row("back-at-95", slowest as f64 / 1e3, "ms").between(0.0, 1000.0),
            row("first-second", least, "%"),
        ])
    })?;
    Ok(all.concat())
}
