//! The examples, run as their comments say to.

use std::{
    env,
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use tempfile::TempDir;

use crate::{eventually, get, layer::grpc_codes};

/// An example running in a copy of its directory, since instances write beside their rules.
struct Example {
    child: Child,
    _directory: TempDir,
}

impl Example {
    /// Starts it, and gives the rest of its first line that has `marker`.
    fn run(name: &str, arguments: &[&str], marker: &str) -> (Self, String) {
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
        let child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().expect(name);
        let mut example = Self { child, _directory: directory };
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
    assert!(!Example::run("one_call", &[], "of 100 calls").1.is_empty());
    assert_eq!(Example::run("register2property", &[], "createOrder: ").1, "20 of 100 calls passed");
    assert!(Example::run("own_config", &[], "now ").1.contains("max_items: 25"));
}

#[test]
fn the_axum_example_limits_each_user_and_exports_it() {
    let (_example, address) = Example::run("axum", &["127.0.0.1:0"], "listening on ");
    let order = |user| get(&format!("http://{address}/orders/7"), &[("x-user", user)]);
    assert_eq!(get(&format!("http://{address}/ready"), &[]).0, 200);
    eventually(|| order("ada").0 == 429);
    assert_eq!(order("bob"), (200, "order 7\n".into()));
    eventually(|| {
        let metrics = get(&format!("http://{address}/metrics"), &[]).1;
        metrics.contains(r#"rulecast_blocked_total{app="order-service",resource="/orders/{id}",kind="param-flow"} 1"#)
    });
}

#[tokio::test]
async fn the_tonic_example_limits_its_method() {
    let (_example, address) = Example::run("tonic", &["127.0.0.1:0"], "listening on ");
    let codes = grpc_codes(format!("http://{address}"), &vec![String::new(); 50]).await;
    assert_eq!(codes[..5], [tonic::Code::Ok; 5]);
    assert!(codes.contains(&tonic::Code::ResourceExhausted));
}
