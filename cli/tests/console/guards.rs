//! Who is let in, and with how much. The rule about addresses is tested in `access.rs`, where no
//! socket is bound.

use std::{io::Read, process::Stdio};

use rulecast::rule::Kind;
use rulecast_tests::{Center, Product};
use serde_json::json;

use crate::{
    browser::Browser,
    stage::{Console, SHOP, Stage, limit, rulecast},
};

const JSON: (&str, &str) = ("content-type", "application/json");
const TOKEN: &str = "a-token-for-this-test";

#[test]
fn another_site_can_neither_write_nor_read() {
    let stage = Stage::new(Some(&limit(1)), 0);
    let console = &stage.console;
    let change = json!({ "action": "publish", "edit": console.edit(SHOP, &limit(2)) });
    let approval = console.approval(SHOP, change).to_string();
    let (apply, status) = (format!("api/flow/apply?{SHOP}"), format!("api/status?{SHOP}"));
    let foreign: [&[_]; 7] = [
        &[("origin", "http://other.example")],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site")],
        &[("host", "other.example"), ("origin", "http://other.example")],
        &[("host", "localhost.other.example")],
    ];
    for headers in foreign {
        let write = console.request(&apply, &[headers, &[JSON]].concat(), Some(&approval));
        let read = console.request(&status, headers, None);
        assert_eq!((write.status, read.status), (403, 403), "{headers:?}");
    }
    assert_eq!(console.request("", &[("host", "other.example")], None).status, 403);
    // What an HTML form can send.
    let plain = [("content-type", "text/plain")];
    assert_eq!(console.request(&apply, &plain, Some(&approval)).status, 415);
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 1);

    let tunnelled = [JSON, ("host", "localhost:9000"), ("origin", "http://localhost:9000")];
    assert_eq!(console.request(&apply, &tunnelled, Some(&approval)).status, 200);
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 2.0);
}

#[test]
fn requests_are_bounded_and_the_page_has_its_policy() {
    let stage = Stage::new(None, 0);
    let console = &stage.console;
    let too_large = " ".repeat((32 << 20) + 1);
    assert_eq!(console.request("api/flow/check", &[JSON], Some(&too_large)).status, 413);
    let nested = console.post("flow/check", &json!({ "text": "[".repeat(100_000) }));
    assert!(nested["error"]["message"].is_string(), "{nested}");
    for (path, status) in [
        ("api/status?app=..%2Fx", 400),
        ("api/status", 400),
        ("api/other/document?app=a", 400),
        ("../page.rs", 404),
        ("absent.js", 404),
    ] {
        assert_eq!(console.request(path, &[], None).status, status, "{path}");
    }
    let headers = console.request("", &[], None).headers;
    let policy = headers["content-security-policy"].to_str().unwrap();
    assert!(policy.contains("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
    assert!(!policy.contains("unsafe"), "{policy}");
}

#[test]
fn a_poor_token_stops_the_start_and_is_not_repeated() {
    let ran = rulecast("console --listen 127.0.0.1:0 --token letmein").output().unwrap();
    let error = String::from_utf8(ran.stderr).unwrap();
    assert_eq!(ran.status.code(), Some(1));
    assert!(error.contains("the token must be 16") && !error.contains("letmein"), "{error}");
}

#[test]
fn a_token_is_asked_for_and_never_logged() {
    let center = Center::start(Product::Files);
    let mut command = rulecast("console --listen 127.0.0.1:0 --verbose --app shop --source");
    command.arg(center.url()).env("RULECAST_CONSOLE_TOKEN", TOKEN).stderr(Stdio::piped());
    let mut console = Console::of(&mut command);
    let status = |headers: &[(&str, &str)]| console.request("api/settings", headers, None).status;
    let bearer = format!("Bearer {TOKEN}");
    assert_eq!(status(&[]), 401);
    for wrong in ["Bearer ", TOKEN, &bearer[..bearer.len() - 1], &format!("{bearer}x")] {
        assert_eq!(status(&[("authorization", wrong)]), 401, "{wrong}");
    }
    let proxied =
        |origin| [("authorization", &*bearer), ("host", "rules.example"), ("origin", origin)];
    assert_eq!(status(&proxied("https://rules.example")), 200);
    assert_eq!(status(&proxied("https://other.example")), 403);

    let page = Browser::open(&console.url);
    page.fill("token", "something else").click("Sign in").see("That is not the token.");
    page.fill("token", TOKEN)
        .click("Sign in")
        .see("shop-flow-rules")
        .reload()
        .see("shop-flow-rules");

    let mut log = String::new();
    console.process.0.kill().unwrap();
    console.process.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(!log.contains(TOKEN) && !console.url.contains(TOKEN), "{log}");
}
