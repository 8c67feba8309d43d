//! An axum server that does nothing else, with and without the layer, under wrk.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use axum::{Router, routing::get};
use rulecast::{Engine, layer::RulecastLayer, rule::Kind};
use rulecast_benches::{
    Row,
    documents::{OPEN, load},
    timing::median,
};
use tokio::{net::TcpListener, runtime};

use crate::{Effort, output};

/// The two differ by less than the machine drifts, so they take many short turns.
const TURNS_A_ROUND: usize = 7;

pub fn under_wrk(effort: Effort) -> Result<Vec<Row>> {
    let engine = Engine::new();
    load(&engine, Kind::Flow, &format!("{{resource: '/orders/{{id}}', count: {OPEN}}}"));
    let plain = Router::new().route("/orders/{id}", get(async || "ok"));
    let layered = plain.clone().layer(RulecastLayer::new(&engine));
    // axum boxes each layer's service and future, whatever the layer does.
    let empty = plain.clone().layer(());

    // One core serves, and one runs wrk.
    let runtime = runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let serve = |app: Router| -> Result<String> {
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0"))?;
        let url = format!("http://{}/orders/7", listener.local_addr()?);
        runtime.spawn(async { axum::serve(listener, app).await });
        Ok(url)
    };
    let urls = [serve(layered)?, serve(plain)?, serve(empty)?];
    nanos_per_request(&urls[0], &[])?;
    let mut times = [const { Vec::new() }; 3];
    for _ in 0..effort.rounds * TURNS_A_ROUND {
        for (url, times) in urls.iter().zip(&mut times) {
            times.push(nanos_per_request(url, &[])?);
        }
    }
    ensure!(engine.flow().unreached().is_empty(), "the rule saw no request");
    let [layered, plain, empty] = times.map(median);
    let ours = Row::new("axum", layered, "ns a request");
    Ok(vec![
        ours.clone().beside("no layer", plain, 0.97),
        ours.beside("an empty layer", empty, 0.97),
    ])
}

/// What a request takes of a server that wrk keeps busy for a second.
pub fn nanos_per_request(url: &str, headers: &[&str]) -> Result<f64> {
    let headers = headers.iter().flat_map(|header| ["-H", header]);
    let report = output(Command::new("wrk").args(["-t1", "-c32", "-d1s", url]).args(headers))?;
    ensure!(!report.contains("Non-2xx"), "{report}");
    let rate = report.lines().find_map(|line| line.strip_prefix("Requests/sec:"));
    Ok(1e9 / rate.context("wrk gave no rate")?.trim().parse::<f64>()?)
}
