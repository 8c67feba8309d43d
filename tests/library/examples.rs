//! The examples, run as their comments say to.

use std::{
    env,
    io::{BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    process::{Child, Command, Stdio},
    thread,
};

use rulecast::{Layout, control::Control};
use tempfile::TempDir;

use crate::{answer, eventually, get, grpc, http};

// Its own tests run on the manual clock.
#[expect(dead_code, reason = "`main` runs as the example")]
#[path = "../../examples/axum.rs"]
mod axum_example;

/// An example running in a copy of its directory, since instances write beside their rules.
struct Example {
    child: Child,
    directory: TempDir,
}

impl Example {
    /// Starts it, and gives the rest of its first line that has `marker`.
    fn run(
        name: &str,
        arguments: &[&str],
        variables: &[(&str, &str)],
        marker: &str,
    ) -> (Self, String) {
        let directory = TempDir::new().unwrap();
        let rules = directory.path().join("examples/rules");
        std::fs::create_dir_all(&rules).unwrap();
        for file in std::fs::read_dir("examples/rules")
            .unwrap()
            .flatten()
            .filter(|file| file.path().is_file())
        {
            std::fs::copy(file.path(), rules.join(file.file_name())).unwrap();
        }
        // `cargo test` builds the examples beside the directory of the test programs.
        let program = env::current_exe().unwrap().with_file_name(format!("../examples/{name}"));
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&directory).env("RULECAST_STATE_DIR", directory.path());
        command.env("RULECAST_SOURCE", "examples/rules");
        command.env("RULECAST_APP", "order-service").env("RULECAST_ENV", "prod");
        let child = command
            .envs(variables.iter().copied())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect(name);
        let mut example = Self { child, directory };
        let mut lines = BufReader::new(example.child.stdout.as_mut().unwrap()).lines();
        let found = lines.find_map(|line| Some(line.ok()?.split_once(marker)?.1.to_owned()));
        (example, found.expect(marker))
    }
}

impl Drop for Example {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_plain_examples_load_their_files() {
    assert!(!Example::run("one_call", &[], &[], "of 100 calls").1.is_empty());
    assert_eq!(
        Example::run("register2property", &[], &[], "createOrder: ").1,
        "20 of 100 calls passed"
    );
    assert!(Example::run("own_config", &[], &[], "now ").1.contains("max_items: 25"));
}

#[test]
fn the_axum_example_limits_each_user_and_exports_it() {
    let (_example, address) = Example::run("axum", &["127.0.0.1:0"], &[], "listening on ");
    let order = |user| get(&format!("http://{address}/orders/7"), &[("x-user", user)]);
    assert_eq!(get(&format!("http://{address}/ready"), &[]).0, 200);
    eventually(|| order("ada").0 == 429);
    assert_eq!(order("bob"), (200, "order 7\n".into()));
    eventually(|| {
        let metrics = get(&format!("http://{address}/metrics"), &[]).1;
        metrics.contains(r#"rulecast_blocked_total{app="order-service",resource="/orders/{id}",kind="param-flow"} 1"#)
    });
}

#[cfg(unix)]
#[tokio::test(flavor = "multi_thread")]
async fn the_axum_example_finishes_its_requests_and_leaves_its_fleet_on_sigterm() {
    let payments = TcpListener::bind("127.0.0.1:0").unwrap();
    let payments_url = format!("http://{}", payments.local_addr().unwrap());
    let (mut example, address) =
        Example::run("axum", &["127.0.0.1:0"], &[("PAYMENTS_URL", &payments_url)], "listening on ");
    let rules = example.directory.path().join("examples/rules");
    let store = rulecast::open_store(rules.to_str().unwrap()).unwrap();
    let layout = Layout::new("order-service", Some("prod")).unwrap();
    let control = Control::new(store, layout, "test");
    let members = || futures_executor::block_on(control.instances()).unwrap().len();
    eventually(|| members() == 1);

    let url = format!("http://{address}/orders/7/payment");
    let paying = thread::spawn(move || answer(http().post(url).send_empty()));
    let (mut charge, _) = payments.accept().unwrap();
    assert!(Command::new("kill").arg(example.child.id().to_string()).status().unwrap().success());
    eventually(|| TcpStream::connect(&address).is_err());
    BufReader::new(&charge).lines().find(|line| line.as_ref().unwrap().is_empty());
    charge.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\n\r\n").unwrap();

    assert_eq!(paying.join().unwrap(), (200, "paid\n".into()));
    assert!(example.child.wait().unwrap().success());
    assert_eq!(members(), 0);
}

#[tokio::test]
async fn the_tonic_example_limits_its_method() {
    let (_example, address) = Example::run("tonic", &["127.0.0.1:0"], &[], "listening on ");
    let channel = grpc::connect(format!("http://{address}"));
    let codes = grpc::codes(channel, "Create", &["0"; 50]).await;
    assert_eq!(codes[..5], [tonic::Code::Ok; 5]);
    assert!(codes.contains(&tonic::Code::ResourceExhausted));
}
