//! A center, a console on it, and instances of the app `shop` in `prod`.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use rulecast::{Builder, CommandPort, Rulecast, rule::Kind};
use rulecast_tests::{Center, PATIENCE, Product, eventually};
use serde_json::{Value, json};

use crate::browser::Browser;

pub const SHOP: &str = "app=shop&env=prod";

/// A child process that ends with its owner.
pub struct Process(pub Child);

impl Process {
    /// Starts it, and gives what follows `marker` in the first line of its output that has it.
    pub fn start(command: &mut Command, marker: &'static str) -> (Self, String) {
        let spawned = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn();
        let mut process = Self(spawned.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        let output = BufReader::new(process.0.stdout.take().unwrap());
        let (sender, found) = mpsc::channel();
        thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                let _ = line.split_once(marker).map(|(_, rest)| sender.send(rest.to_owned()));
            }
        });
        (process, found.recv_timeout(PATIENCE).expect(marker))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn rulecast(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_rulecast"));
    for variable in ["SOURCE", "APP", "ENV", "CONSOLE_TOKEN", "USERNAME", "PASSWORD"] {
        command.env_remove(format!("RULECAST_{variable}"));
    }
    command.args(arguments.split_whitespace()).env("RULECAST_AUTHOR", "operator");
    command
}

pub struct Console {
    pub process: Process,
    pub url: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

impl Console {
    pub fn start(source: &str, options: &str) -> Self {
        Self::of(rulecast(&format!("console --listen 127.0.0.1:0 {options} --source")).arg(source))
    }

    pub fn of(command: &mut Command) -> Self {
        let (process, url) = Process::start(command, "The console is at ");
        Self { process, url }
    }

    pub fn request(&self, path: &str, headers: &[(&str, &str)], body: Option<&str>) -> Reply {
        send(&format!("{}{path}", self.url), headers, body)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        let Reply { status, text, .. } = self.request(&format!("api/{path}"), &[], None);
        assert_eq!(status, 200, "{path}: {text}");
        serde_json::from_str(&text).unwrap()
    }

    pub fn post(&self, path: &str, body: &Value) -> Value {
        let headers = [("content-type", "application/json")];
        let reply = self.request(&format!("api/{path}"), &headers, Some(&body.to_string()));
        serde_json::from_str(&reply.text).expect(&reply.text)
    }

    /// The request that applies what the console plans for a change of the flow rules.
    #[track_caller]
    pub fn approval(&self, place: &str, change: Value) -> Value {
        let proposal = self.post(&format!("flow/plan?{place}"), &change);
        assert!(proposal["fingerprint"].is_string(), "{proposal}");
        json!({ "change": change, "fingerprint": proposal["fingerprint"], "message": "" })
    }

    /// Plans and applies a change of the flow rules.
    #[track_caller]
    pub fn carry_out(&self, place: &str, change: Value) -> Value {
        self.post(&format!("flow/apply?{place}"), &self.approval(place, change))
    }

    /// An edit of the flow rules that are stored now.
    pub fn edit(&self, place: &str, text: &str) -> Value {
        json!({ "text": text, "base": self.get(&format!("flow/document?{place}"))["digest"] })
    }
}

/// A GET, or with a body a POST.
pub fn send(url: &str, headers: &[(&str, &str)], body: Option<&str>) -> Reply {
    let config = ureq::Agent::config_builder().http_status_as_error(false).proxy(None);
    let agent = config.timeout_global(Some(PATIENCE)).build().new_agent();
    let request = ureq::http::Request::builder().uri(url);
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let response = match body {
        Some(body) => agent.run(request.method("POST").body(body).unwrap()),
        None => agent.run(request.body(()).unwrap()),
    };
    let (head, mut body) = response.unwrap().into_parts();
    let text = body.read_to_string().unwrap();
    Reply { status: head.status.as_u16(), headers: head.headers, text }
}

pub struct Stage {
    pub instances: Vec<Rulecast>,
    pub console: Console,
    pub center: Center,
}

impl Stage {
    /// Files that hold these flow rules, if any, and this many instances.
    pub fn new(flow: Option<&str>, instances: usize) -> Self {
        Self::on(Product::Files, flow, instances)
    }

    pub fn on(product: Product, flow: Option<&str>, instances: usize) -> Self {
        let center = Center::start(product);
        let console = Console::start(&center.url(), "--app shop --env prod");
        let mut stage = Self { instances: Vec::new(), console, center };
        flow.inspect(|text| stage.write(Kind::Flow, text));
        for number in 1..=instances {
            stage.join(&format!("web-{number}"), |builder| builder.command_port(any_port()));
        }
        stage
    }

    /// Starts an instance, and waits until the console lists it.
    pub fn join(&mut self, id: &str, adjust: impl FnOnce(Builder) -> Builder) {
        let builder = Rulecast::builder(&self.center.url(), "shop").env("prod").state_dir(None);
        self.instances.push(adjust(builder.instance(id)).start().unwrap());
        eventually("the instance is listed", || {
            let status = self.console.get(&format!("status?{SHOP}"));
            status["instances"].as_array().unwrap().iter().any(|listed| listed["id"] == id)
        });
    }

    pub fn open(&self) -> Browser {
        Browser::open(&self.console.url)
    }

    /// Writes as someone does who has no console.
    pub fn write(&self, kind: Kind, text: &str) {
        self.center.write(&format!("shop-{kind}-prod"), text);
    }

    /// What the key holds, which must be plain JSON.
    pub fn stored(&self, kind: Kind) -> Value {
        serde_json::from_str(&self.center.read(&format!("shop-{kind}-prod")).unwrap()).unwrap()
    }

    /// Waits until the instances' first flow rules have these thresholds, in any order.
    #[track_caller]
    pub fn enforces(&self, expected: &[u32]) {
        eventually(&format!("the thresholds are {expected:?}"), || {
            let count = |one: &Rulecast| json!(one.rules(Kind::Flow))[0]["count"].as_f64();
            let mut counts: Vec<_> = self.instances.iter().filter_map(count).collect();
            counts.sort_by(f64::total_cmp);
            counts.into_iter().eq(expected.iter().map(|&count| f64::from(count)))
        });
    }

    /// Calls a resource on every instance up to 50 times a second, until the result is dropped.
    pub fn drive(&self, resource: &'static str) -> mpsc::Sender<()> {
        let (instances, (running, stopped)) = (self.instances.clone(), mpsc::channel());
        thread::spawn(move || {
            let pause = Duration::from_millis(20);
            while stopped.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                instances.iter().for_each(|instance| _ = instance.try_entry(resource));
            }
        });
        running
    }
}

pub fn any_port() -> CommandPort {
    CommandPort::new().listen(([127, 0, 0, 1], 0).into())
}

/// A flow document with one rule, on `order`.
pub fn limit(count: u32) -> String {
    json!([{ "resource": "order", "count": count }]).to_string()
}
