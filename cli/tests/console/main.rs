//! `rulecast console` and `rulecast demo --console` as commands. The page has its tests in the
//! console's own crate.

mod process;

use std::{
    fs,
    io::Read,
    process::{Command, Stdio},
};

use rulecast_tests::eventually;
use serde_json::Value;
use tempfile::TempDir;

use self::process::Process;

const TOKEN: &str = "a-token-for-this-test";

fn rulecast(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rulecast"));
    for variable in
        ["SOURCE", "APP", "ENV", "CONSOLE_TOKEN", "CONSOLE_READ_TOKEN", "USERNAME", "PASSWORD"]
    {
        command.env_remove(format!("RULECAST_{variable}"));
    }
    command.args(arguments.split_whitespace());
    command
}

/// The process, and the URL that it prints.
fn start(command: &mut Command) -> (Process, String) {
    Process::start(command, "The console is at ")
}

/// The answer, or the status of a refusal.
fn get(address: &str, path: &str, token: &str) -> Result<Value, u16> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let request = agent.get(format!("{address}api/{path}"));
    match request.header("authorization", format!("Bearer {token}")).call() {
        Ok(mut reply) => Ok(serde_json::from_reader(reply.body_mut().as_reader()).unwrap()),
        Err(ureq::Error::StatusCode(status)) => Err(status),
        Err(error) => panic!("{path}: {error}"),
    }
}

#[test]
fn without_a_token_it_makes_one_and_prints_the_address_with_it() {
    let source = TempDir::new().unwrap();
    let mut command =
        rulecast("console --listen 127.0.0.1:0 --app shop --key flow=legacy --source");
    let (_console, url) = start(command.arg(source.path()));
    let (address, token) = url.split_once("#token=").unwrap();
    assert_eq!(token.len(), 32);
    assert_eq!(get(address, "layers/shop/status", ""), Err(401));
    assert_eq!(get(address, "layers/shop/status", token).unwrap()["kinds"][0]["key"], "legacy");
}

#[test]
fn a_token_that_was_given_is_neither_printed_nor_logged() {
    let source = TempDir::new().unwrap();
    let mut command = rulecast("console --listen 127.0.0.1:0 --verbose --source");
    command.arg(source.path()).env("RULECAST_CONSOLE_TOKEN", TOKEN).stderr(Stdio::piped());
    let (mut console, url) = start(&mut command);
    assert_eq!(get(&url, "settings", "something else"), Err(401));
    assert!(get(&url, "settings", TOKEN).is_ok());

    let mut log = String::new();
    console.0.kill().unwrap();
    console.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert!(!log.contains(TOKEN) && !url.contains(TOKEN), "{log}");
}

#[test]
fn a_second_token_only_reads_and_a_users_header_needs_its_proxy() {
    let source = TempDir::new().unwrap();
    let mut command = rulecast("console --listen 127.0.0.1:0 --source");
    let (_console, url) =
        start(command.arg(source.path()).env("RULECAST_CONSOLE_READ_TOKEN", TOKEN));
    let (address, token) = url.split_once("#token=").unwrap();
    assert_eq!(get(address, "settings", TOKEN).unwrap()["restriction"]["code"], "read-only");
    assert_eq!(get(address, "settings", token).unwrap()["restriction"], Value::Null);

    let ran = rulecast("console --user-header X-User").output().unwrap();
    assert_eq!(ran.status.code(), Some(2));
    assert!(String::from_utf8(ran.stderr).unwrap().contains("--trusted-proxy"));
}

#[test]
fn a_poor_token_stops_the_start_and_is_not_repeated() {
    let ran = rulecast("console --listen 127.0.0.1:0 --token letmein").output().unwrap();
    let error = String::from_utf8(ran.stderr).unwrap();
    assert_eq!(ran.status.code(), Some(1));
    assert!(error.contains("the token must be 16") && !error.contains("letmein"), "{error}");
}

#[test]
fn the_demo_has_a_token_live_traffic_and_one_misspelt_rule() {
    let temporary = TempDir::new().unwrap();
    let (_demo, url) = start(rulecast("demo --console").env("TMPDIR", temporary.path()));
    let (address, token) = url.split_once("#token=").unwrap();
    assert_eq!(get(address, "settings", ""), Err(401));
    eventually("only the misspelt rule is not reached", || {
        let traffic = get(address, "layers/order-service/traffic?env=demo", token).unwrap();
        let unreached = traffic["unreached"]["items"].as_array().unwrap().iter();
        traffic["answered"] == 6
            && unreached.map(|one| &one["rule"]["resource"]).eq(["cancleOrder"])
    });
}

#[test]
fn the_demo_ends_in_time_and_leaves_nothing_behind() {
    let temporary = TempDir::new().unwrap();
    let mut command = rulecast("demo --console --listen 127.0.0.2:0 --seconds 1");
    let (mut demo, url) = start(command.env("TMPDIR", temporary.path()));
    assert!(url.starts_with("http://127.0.0.2:"), "{url}");
    eventually("it ends", || demo.0.try_wait().unwrap().is_some());
    assert!(demo.0.wait().unwrap().success());
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}
