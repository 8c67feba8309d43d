//! A center, a console on it, and instances of the app `shop` in `prod`.

use std::{sync::mpsc, thread, time::Duration};

use rulecast::{Builder, CommandPort, Layout, Rulecast, rule::Kind, source::Naming, store::Store};
use rulecast_console::{Access, Places};
use rulecast_tests::{Center, PATIENCE, Product, eventually};
use serde_json::{Value, json};
use tokio::{runtime::Runtime, sync::watch};

use crate::browser::Browser;

/// An app and its environment.
pub type Place = (&'static str, &'static str);

pub const SHOP: Place = ("shop", "prod");

/// The path of a request about a place.
pub fn at((app, env): Place, path: &str) -> String {
    format!("layers/{app}/{path}?env={env}")
}

/// A console that is served until it is dropped.
pub struct Console {
    /// What the command would print.
    pub url: String,
    _runtime: Runtime,
}

pub struct Reply {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

impl Console {
    pub fn start(source: &str, home: Option<Place>) -> Self {
        Self::with(source, home, Naming::default(), Access::random().unwrap())
    }

    pub fn with(source: &str, home: Option<Place>, naming: Naming, access: Access) -> Self {
        let runtime = Runtime::new().unwrap();
        let (app, env) = home.map(|(app, env)| (app.into(), env.into())).unzip();
        let console = runtime.block_on(async {
            let store = rulecast::open_store(source).unwrap();
            let places = Places::new(store, naming, app, env, "operator".into()).unwrap();
            rulecast_console::Console::bind(([127, 0, 0, 1], 0).into(), places, access).await
        });
        let console = console.unwrap();
        let url = console.url();
        runtime.spawn(console.serve());
        Self { url, _runtime: runtime }
    }

    /// The address of a page about a place.
    pub fn page(&self, page: &str, (app, env): Place) -> String {
        format!("{}#/{page}?app={app}&env={env}", self.address())
    }

    /// The URL without the token.
    pub fn address(&self) -> &str {
        self.url.split('#').next().unwrap()
    }

    /// A request that gives the token in the URL, if that has one.
    pub fn request(&self, path: &str, headers: &[(&str, &str)], body: Option<&str>) -> Reply {
        let bearer = self.url.split_once("#token=").map(|(_, token)| format!("Bearer {token}"));
        let mut headers = headers.to_vec();
        headers.extend(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        send(&format!("{}{path}", self.address()), &headers, body)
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
    pub fn approval(&self, place: Place, change: Value) -> Value {
        let proposal = self.post(&at(place, "flow/plan"), &change);
        assert!(proposal["fingerprint"].is_string(), "{proposal}");
        json!({ "change": change, "fingerprint": proposal["fingerprint"], "message": "" })
    }

    /// Plans and applies a change of the flow rules.
    #[track_caller]
    pub fn carry_out(&self, place: Place, change: Value) -> Value {
        self.post(&at(place, "flow/apply"), &self.approval(place, change))
    }

    /// Publishes flow rules.
    #[track_caller]
    pub fn publish(&self, place: Place, text: &str) {
        let change = json!({ "action": "publish", "edit": self.edit(place, text) });
        let outcome = self.carry_out(place, change);
        assert!(outcome["version"].is_string(), "{outcome}");
    }

    /// An edit of the flow rules that are stored now.
    pub fn edit(&self, place: Place, text: &str) -> Value {
        json!({ "text": text, "base": self.get(&at(place, "flow/document"))["digest"] })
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
        Self::at(Center::start(product), flow, instances)
    }

    pub fn at(center: Center, flow: Option<&str>, instances: usize) -> Self {
        let console = Console::start(&center.url(), Some(SHOP));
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
            let fleet = self.console.get(&at(SHOP, "fleet"));
            let listed = fleet["instances"]["items"].as_array().unwrap();
            listed.iter().any(|one| one["instance"]["id"] == id)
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

/// Lists a record in the fleet of a place, for as long as the result is kept.
pub fn announce(
    runtime: &Runtime,
    store: &Store,
    (app, env): (&str, &str),
    record: &Value,
) -> watch::Sender<String> {
    let (sender, kept) = watch::channel(record.to_string());
    let (store, layout) = (store.clone(), Layout::new(app, Some(env)).unwrap());
    let id = record["id"].as_str().unwrap().to_owned();
    runtime.spawn(async move { store.announce(layout.fleet(), &id, kept).await });
    sender
}

pub fn any_port() -> CommandPort {
    CommandPort::new().listen(([127, 0, 0, 1], 0).into())
}

/// A flow document with one rule, on `order`.
pub fn limit(count: u32) -> String {
    json!([{ "resource": "order", "count": count }]).to_string()
}
