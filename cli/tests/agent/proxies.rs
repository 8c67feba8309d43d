//! Real proxies, with the configs that the manual prints.

use std::{
    fs,
    net::{Ipv4Addr, SocketAddr, TcpStream},
    process::Command,
};

use axum::Router;
use rulecast_tests::{Ports, Process, cached, eventually};
use tokio::{net::TcpListener, runtime};

use crate::stage::{Stage, ask};

const MANUAL: &str = include_str!("../../../docs/proxies.md");

/// The manual's block in this language.
fn printed(language: &str) -> &'static str {
    let (_, rest) = MANUAL.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

fn program(name: &str, path: &str) -> Command {
    Command::new(cached(&format!("{name}/{path}")).unwrap_or(name.into()))
}

#[test]
fn nginx() {
    enforces("nginx", |stage, config| {
        let config = config.replace("listen ", "listen 127.0.0.1:");
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {name};"))
            .concat();
        let main = "daemon off; master_process off; pid nginx.pid; events {}";
        let file = stage.path("nginx.conf");
        fs::write(&file, format!("{main} http {{ access_log off; {temporary} {config} }}"))
            .unwrap();
        let mut nginx = program("nginx", "usr/sbin/nginx");
        nginx.args(["-e", "stderr", "-p"]).arg(stage.path("")).arg("-c").arg(file);
        nginx
    });
}

#[test]
fn caddy() {
    enforces("caddyfile", |stage, config| {
        let config = config.replacen("{\n", "{\nbind 127.0.0.1\n", 1);
        fs::write(stage.path("Caddyfile"), format!("{{\nadmin off\nauto_https off\n}}\n{config}"))
            .unwrap();
        let mut caddy = program("caddy", "usr/bin/caddy");
        caddy.arg("run").current_dir(stage.path("")).env_clear().env("HOME", stage.path(""));
        caddy
    });
}

#[test]
fn traefik() {
    enforces("yaml", |stage, config| {
        let config = config.replace("\":", "\"127.0.0.1:");
        let offline = "global: {checkNewVersion: false, sendAnonymousUsage: false}";
        fs::write(stage.path("traefik.yaml"), format!("{offline}\n{config}")).unwrap();
        let mut traefik = program("traefik", "bin/traefik");
        traefik.arg("--configFile=traefik.yaml").current_dir(stage.path(""));
        traefik
    });
}

fn enforces(language: &str, proxy: impl FnOnce(&Stage, &str) -> Command) {
    let (stage, ports) = (Stage::new(), Ports::reserve());
    stage.publish("flow", "{resource: /shut, count: 0}, {resource: 'POST:/login', count: 0}");
    stage.publish("authority", "{resource: /admin, limitApp: ops}");
    stage.publish(
        "gw-api-group",
        "{apiName: orders, predicateItems: [{pattern: '/orders/**', matchStrategy: 1}]}",
    );
    let each_client = "resourceMode: 1, count: 2, intervalSec: 3600, paramItem: {parseStrategy: 0}";
    stage.publish("gw-flow", &format!("{{resource: orders, {each_client}}}"));
    let options =
        format!("--listen {} --trust-proxy 127.0.0.1 --origin-header X-Caller", ports.secure);
    let agent = stage.agent("proxy-1", &options);

    let runtime =
        runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
    let backend = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, ports.peer))).unwrap();
    runtime.spawn(async { axum::serve(backend, Router::new().fallback(async || "served")).await });
    let usual =
        [(8080, ports.plain), (8718, ports.secure), (9001, ports.peer), (8716, ports.election)];
    let config = usual.iter().fold(printed(language).to_owned(), |config, (usual, own)| {
        config
            .replace(&format!(":{usual}"), &format!(":{own}"))
            .replace(&format!(" {usual};"), &format!(" {own};"))
    });
    let _proxy = Process::spawn(
        proxy(&stage, &config).stderr(fs::File::create(stage.path("proxy.log")).unwrap()),
    );
    let front: SocketAddr = (Ipv4Addr::LOCALHOST, ports.plain).into();
    eventually("the proxy listens", || TcpStream::connect(front).is_ok());
    eventually("it has its routes", || ask(front, "GET /open", &[]).status != 404);

    let requests: [(&str, &[&str], u16); 14] = [
        ("GET /open?q=%zz&status=403", &[], 200),
        ("GET /shut", &[], 429),
        ("GET //a/../%73hut?resource=open", &[], 429),
        ("GET /shut", &["X-Forwarded-Uri: /open"], 429),
        ("GET /login", &[], 200),
        ("POST /login", &["Content-Length: 0", "X-Forwarded-Method: GET"], 429),
        ("POST /open", &["Content-Length: 0"], 200),
        ("GET /admin", &["X-Caller: ops"], 200),
        ("GET /admin", &["X-Caller: web"], 429),
        ("GET /orders/1", &[], 200),
        ("GET /orders/2", &[], 200),
        ("GET /orders/3", &[], 429),
        ("GET //orders/3", &[], 429),
        ("GET /订单", &[], 200),
    ];
    for (line, headers, status) in requests {
        let answer = ask(front, line, headers);
        let sign = if status == 200 { "served" } else { "retry-after: " };
        assert!(answer.status == status && answer.text.contains(sign), "{line}: {answer:?}");
    }
    agent.process.signal("STOP");
    assert!(ask(front, "GET /shut", &[]).text.ends_with("served"));
    drop(agent);
    assert!(ask(front, "GET /shut", &[]).text.ends_with("served"));
}
