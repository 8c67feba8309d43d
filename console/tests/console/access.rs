//! Who is let in, and with how much.

use rulecast::{rule::Kind, source::Naming};
use rulecast_console::Access;
use rulecast_tests::{Center, Product};
use serde_json::json;

use crate::{
    browser::Browser,
    front::{Front, USER},
    stage::{Console, SHOP, Stage, at, limit, send},
};

const JSON: (&str, &str) = ("content-type", "application/json");
const TOKEN: &str = "a-token-for-this-test";

#[test]
fn another_site_can_neither_write_nor_read() {
    let stage = Stage::new(Some(&limit(1)), 0);
    let console = &stage.console;
    let change = json!({ "action": "publish", "edit": console.edit(SHOP, &limit(2)) });
    let approval = console.approval(SHOP, change).to_string();
    let (apply, status) =
        (format!("api/{}", at(SHOP, "flow/apply")), format!("api/{}", at(SHOP, "status")));
    let foreign: [&[_]; 5] = [
        &[("origin", "http://other.example")],
        &[("origin", "null")],
        &[("origin", "http://127.0.0.1:1")],
        &[("sec-fetch-site", "cross-site")],
        &[("sec-fetch-site", "same-site")],
    ];
    for headers in foreign {
        let write = console.request(&apply, &[headers, &[JSON]].concat(), Some(&approval));
        let read = console.request(&status, headers, None);
        assert_eq!((write.status, read.status), (403, 403), "{headers:?}");
    }
    // A site that points a name of its own at the console passes for its page, but lacks the token.
    let rebound = [JSON, ("host", "other.example"), ("origin", "http://other.example")];
    assert_eq!(
        send(&format!("{}{apply}", console.address()), &rebound, Some(&approval)).status,
        401
    );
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
    assert_eq!(console.request("api/layers/a/flow/check", &[JSON], Some(&too_large)).status, 413);
    let nested = console.post("layers/a/flow/check", &json!({ "text": "[".repeat(100_000) }));
    assert!(nested["error"]["message"].is_string(), "{nested}");
    for (path, status) in [
        ("api/layers/..%2Fx/status", 400),
        ("api/layers/a/status?env=..%2Fx", 400),
        ("api/layers/a/other/document", 400),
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
fn the_page_signs_in_from_its_address_and_nobody_else_is_let_in() {
    let stage = Stage::new(Some(&limit(5)), 0);
    let Stage { console, center, .. } = &stage;
    assert_ne!(
        Console::start(&center.url(), None).url.split('#').nth(1),
        console.url.split('#').nth(1)
    );
    for path in ["settings".into(), "places".into(), at(SHOP, "flow/document")] {
        assert_eq!(send(&format!("{}api/{path}", console.address()), &[], None).status, 401);
    }

    let page = stage.open();
    let hides_the_token = || {
        page.see("5 calls a second");
        assert!(!page.value("location.href").as_str().unwrap().contains("token"));
    };
    hides_the_token();
    page.reload();
    hides_the_token();
    // In a tab that is open already, the address changes only in its fragment.
    page.value("sessionStorage.clear()");
    page.reload().see("It is in the address that the console printed").go_to(&console.url);
    hides_the_token();
}

#[test]
fn a_token_that_was_given_is_asked_for() {
    let center = Center::start(Product::Files);
    let access = Access::with_token(TOKEN).unwrap();
    let console = Console::with(&center.url(), Some(SHOP), Naming::default(), access);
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
    page.fill("token", TOKEN).click("Sign in").see("shop-flow-prod").reload().see("shop-flow-prod");
}

#[test]
fn behind_a_login_proxy_with_tls_the_history_names_the_person() {
    let center = Center::start(Product::Files);
    center.write("shop-flow-prod", &limit(5));
    let access = Access::with_token(TOKEN).unwrap();
    let access = access.behind_proxy(USER.parse().unwrap(), vec!["127.0.0.1/32".parse().unwrap()]);
    let console = Console::with(&center.url(), Some(SHOP), Naming::default(), access);
    let front = Front::with_login(&console, "on-call@example.com");
    let page = Browser::open(&front.url);
    page.fill("token", TOKEN).click("Sign in").see("on-call@example.com");
    assert_eq!(page.value("location.protocol"), "https:");
    page.set_threshold("order", 6).click("Review…").click("Publish").click("Close");
    page.click("History").see("#2Published on-call@example.com");
    page.click("Sign out").see("Token").reload().see("Token").see_no("#2");

    // From the proxy's address, but without the name that it should have added.
    page.go_to(&console.url).fill("token", TOKEN).click("Sign in").see("did not name one person");
}

#[test]
fn the_second_token_sees_everything_and_changes_nothing() {
    let stage = Stage::new(Some(&limit(5)), 1);
    let access = Access::random().unwrap().with_read_token(TOKEN).unwrap();
    let console = Console::with(&stage.center.url(), Some(SHOP), Naming::default(), access);
    let change = json!({ "action": "publish", "edit": console.edit(SHOP, &limit(2)) });
    let switch = json!({ "change": { "off": true, "scope": {}, "time": "" }, "message": "" });
    for (path, body) in [("flow", console.approval(SHOP, change)), ("switches", switch)] {
        let url = format!("{}api/{}", console.address(), at(SHOP, &format!("{path}/apply")));
        let reply = send(&url, &[JSON, ("rulecast-token", TOKEN)], Some(&body.to_string()));
        assert_eq!(reply.status, 403, "{}", reply.text);
    }
    assert_eq!(stage.stored(Kind::Flow)[0]["count"], 5);

    let page = Browser::open(&format!("{}#token={TOKEN}", console.address()));
    page.see("this token only reads").see("5 calls a second").see_no("Edit").see_no("Add a rule");
    page.click("Switches").see("Nothing is switched off").see_no("Switch off…");
    page.click("Fleet").see("web-1");
}
