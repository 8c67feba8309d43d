//! `watch`: a real instance that prints its events.

use std::{collections::BTreeMap, time::SystemTime};

use anyhow::Result;
use rulecast::{
    Event,
    diff::{Printable, diff},
    rule::{Kind, Rules},
    status::{BackendStatus, DocumentName, LayerSwitches, Provenance, SwitchInForce},
};
use serde_json::json;
use tokio::sync::mpsc;

use crate::{
    instance::Options,
    listing,
    options::Place,
    output::{self, Output, counted},
    signals,
};

pub async fn run(place: &Place, options: Options, out: Output) -> Result<()> {
    let (sender, mut events) = mpsc::channel(64);
    let joins_fleet = options.id.is_some();
    let builder = (options.builder(place)?.join_fleet(joins_fleet))
        .on_event(move |event| _ = sender.blocking_send(event.clone()));
    // Events come during the first load, too. The instance lives until another branch ends.
    let following = async {
        let _instance = builder.start_async().await?;
        std::future::pending().await
    };
    let printing = async {
        let (app, mut shown) = (place.app()?, BTreeMap::new());
        while let Some(event) = events.recv().await {
            print(&event, app, &mut shown, out)?;
        }
        std::future::pending().await
    };
    tokio::select! {
        () = signals::interruption()? => Ok(()),
        failed = following => failed,
        failed = printing => failed,
    }
}

fn print(
    event: &Event,
    app: &str,
    shown: &mut BTreeMap<DocumentName, Rules>,
    out: Output,
) -> Result<()> {
    // `flow` for the app's own document, and `platform/flow` for an inherited one.
    let name = |document: &DocumentName| match *document.layer == *app {
        true => document.kind.to_string(),
        false => document.to_string(),
    };
    let line = |text: String| {
        format!("{}  {}", humantime::format_rfc3339_millis(SystemTime::now()), Printable(&text))
    };
    match event {
        Event::Connected => {
            out.result(&json!({ "event": "connected" }), || line("connected".into()))
        }
        Event::Disconnected(error) => out
            .result(&json!({ "event": "disconnected", "error": error.to_string() }), || {
                line(format!("disconnected, keeping the last good rules: {error}"))
            }),
        Event::Missing(document @ DocumentName { layer, kind }, key) => out
            .result(&json!({ "event": "missing", "layer": layer, "kind": kind, "key": key }), || {
                line(format!("{}: {key} does not exist", name(document)))
            }),
        Event::Behind(document @ DocumentName { layer, kind }, key) => out.result(&json!({ "event": "behind", "layer": layer, "kind": kind, "key": key }), || {
            line(format!("{}: not ready: {key} is deleted or broken, and other instances enforce rules that its history lacks", name(document)))
        }),
        Event::Rejected(document @ DocumentName { layer, kind }, refusal) => {
            let (key, error) = (&refusal.key, &refusal.reason);
            out.result(
                &json!({ "event": "rejected", "layer": layer, "kind": kind, "key": key, "error": error }),
                || line(format!("{}: rejected {key}, keeping the last good rules: {error}", name(document))),
            )
        }
        Event::Applied(document @ DocumentName { layer, kind }, running) => {
            let name = name(document);
            running
                .warnings
                .iter()
                .for_each(|warning| output::remark("warning", format_args!("{name}: {warning}")));
            let (rules, channel, from) = (&*running.value, running.channel, running.from);
            let version = running.digest.map(|digest| digest.short()).unwrap_or_default();
            let before = shown.insert(document.clone(), rules.clone()).unwrap_or_else(|| Rules::empty(*kind));
            out.result(&Applied { layer, kind: *kind, channel, from, version: &version, rules }, || {
                let from = if from == Provenance::Center {
                    String::new()
                } else {
                    format!(", from the {from}")
                };
                let found = counted(rules.len(), "rule");
                let headline =
                    line(format!("{name}: applied {version} ({found}, {channel}{from})"));
                [vec![headline], listing::lines(&diff(&before, rules), "    ", out)].concat().join("\n")
            })
        }
        Event::Switched(LayerSwitches { layer, key, refusal, in_force, .. }) => {
            let error = refusal.as_ref().map(|refusal| &refusal.reason);
            let switches: Vec<_> = in_force.iter().map(|one| json!({ "switch": one.switch, "local": one.local })).collect();
            let json = json!({ "event": "switched", "layer": layer, "key": key, "switches": switches, "error": error });
            out.result(&json, || {
                let rejected = error.map(|error| format!("rejected {key}, keeping the last good switches: {error}"));
                let off = in_force.iter().map(|SwitchInForce { switch, local, .. }| {
                    let until = switch.until.map(|until| format!(" until {}", output::time(until)));
                    let place = if *local { " here" } else { "" };
                    format!("{layer}: disabled{place}{}: {switch}", until.unwrap_or_default())
                });
                let lines = rejected.into_iter().chain(off).map(line);
                lines.reduce(|all, one| format!("{all}\n{one}")).unwrap_or_else(|| line(format!("{layer}: every rule is enabled")))
            })
        }
        Event::Backend(BackendStatus { address, state, error, .. }) => {
            let error = error.as_ref().map(ToString::to_string);
            let json = json!({ "event": "backend", "address": address, "state": state, "error": error });
            let cause = error.map(|error| format!("; going by this instance's share: {error}"));
            out.result(&json, || line(format!("{address} is {state}{}", cause.unwrap_or_default())))
        }
        _ => Ok(()),
    }
}

/// Not built with `json!`, which would copy every rule.
#[derive(serde::Serialize)]
#[serde(tag = "event", rename = "applied")]
struct Applied<'a> {
    kind: Kind,
    channel: rulecast::status::Channel,
    from: Provenance,
    layer: &'a str,
    version: &'a str,
    rules: &'a Rules,
}
