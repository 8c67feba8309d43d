//! A running config center, whichever product it is.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use parking_lot::Mutex;
use rulecast::{
    open_store,
    store::{Ability, Store},
};
use tempfile::TempDir;

use crate::{
    ApolloApi, Feature, Login, NacosApi, PATIENCE, Product, Proxy, Setup, certificates,
    drivers::{self, Driver, ROOT, Site},
    process::Process,
};

/// An official Nacos takes minutes on a busy machine.
const START_WITHIN: Duration = Duration::from_secs(300);
const PRESENCE: &str = "presence";

/// A config center on loopback. Dropping it ends its processes and removes its data.
///
/// [`write`](Self::write), [`delete`](Self::delete) and [`read`](Self::read) use none of Rulecast's
/// code: they go through etcdctl, ZooKeeper's Java client, a plain Redis client, the center's
/// HTTP API or the file system.
pub struct Center {
    product: Product,
    nodes: Vec<Mutex<Node>>,
    driver: Box<dyn Driver>,
    /// Gives TLS to a server that has none.
    terminator: Option<Proxy>,
    site: Arc<Site>,
    has_served: AtomicBool,
}

#[derive(Default)]
struct Node {
    up: bool,
    paused: bool,
    process: Option<Process>,
}

/// A copy of a center's data.
pub struct Backup(TempDir);

impl Center {
    /// Starts one open server, and returns when it serves.
    pub fn start(product: Product) -> Self {
        Self::start_with(product, Setup::default())
    }

    /// Starts a cluster, or a server with authentication or TLS.
    pub fn start_with(product: Product, setup: Setup) -> Self {
        let site = Arc::new(Site::new(product, setup).expect("a directory for the center"));
        let driver = drivers::of(product, site.clone());
        let terminator = (setup.tls && driver.secure_port(0).is_none()).then(|| {
            let tls = certificates::acceptor(site.directory.path()).expect("our certificates");
            Proxy::start(site.ports[0].plain, Some(tls)).expect("a TLS proxy")
        });
        let nodes = site.ports.iter().map(|_| Mutex::default()).collect();
        fs::create_dir(site.file(PRESENCE)).expect("a directory for presence");
        let center = Self { product, nodes, driver, terminator, site, has_served: false.into() };
        center.restart();
        center.has_served.store(true, Relaxed);
        center.driver.prepare().unwrap_or_else(|error| center.fail("set up", &error));
        center
    }

    /// Which product this is.
    pub fn product(&self) -> Product {
        self.product
    }

    /// The source URL, with all that it takes to read and write.
    pub fn url(&self) -> String {
        self.url_as(self.full_login())
    }

    /// The source URL with other credentials.
    pub fn url_as(&self, login: Login) -> String {
        let named = (0..self.nodes.len()).filter(|&node| self.driver.is_in_url(node));
        let ports: Vec<_> = named.map(|node| self.port(node)).collect();
        self.url_at(&ports, login)
    }

    /// The source URL of node 0, 1 or 2 alone.
    pub fn url_of(&self, node: usize) -> String {
        self.url_at(&[self.port(node)], self.full_login())
    }

    /// The plain `host:port` of the first node, for another client.
    pub fn address(&self) -> String {
        self.site.address(0)
    }

    /// A new store, and so a new connection, for [`url`](Self::url) and [`presence`](Self::presence).
    pub fn store(&self) -> Store {
        let open = |url: String| open_store(&url).expect("a valid source URL");
        self.presence().into_iter().fold(open(self.url()), |store, url| {
            store.with_presence_in(&open(url)).expect("a directory has presence")
        })
    }

    /// A directory to list the instances in, if the center cannot.
    pub fn presence(&self) -> Option<String> {
        let lacks_it = !self.product.abilities().contains(&Ability::Presence);
        lacks_it.then(|| format!("file:{}", self.site.file(PRESENCE)))
    }

    /// A proxy in front of the first node. Files have none.
    pub fn proxy(&self) -> Proxy {
        assert!(self.product.has(Feature::Network), "it is not reached over a network");
        let mut proxy = Proxy::start(self.port(0), None).expect("a proxy");
        proxy.url = self.url_at(&[proxy.ports.plain], self.full_login());
        proxy
    }

    /// What Nacos's console can do to this center.
    pub fn nacos(&self) -> NacosApi {
        assert!(self.product.has(Feature::NacosApi), "it is no Nacos");
        NacosApi(self.site.clone())
    }

    /// What Apollo's portal can do to the namespace of [`url`](Self::url).
    pub fn apollo(&self) -> ApolloApi {
        self.driver.apollo().expect("it is no Apollo")
    }

    /// Creates or overwrites a key.
    pub fn write(&self, key: &str, text: &str) {
        self.insist("write to", |node| self.driver.write(node, key, text));
    }

    /// Deletes a key, if it exists.
    pub fn delete(&self, key: &str) {
        self.insist("delete from", |node| self.driver.delete(node, key));
    }

    /// What a key holds. An official Nacos shows a write some 100 ms late.
    pub fn read(&self, key: &str) -> Option<String> {
        self.insist("read from", |node| self.driver.read(node, key))
    }

    /// Makes etcd forget all but the latest revision. The others keep no such history.
    pub fn compact(&self) {
        self.insist("compact", |node| self.driver.compact(node));
    }

    /// `kill -9` for every node. A directory of files is moved away.
    pub fn kill(&self) {
        (0..self.nodes.len()).for_each(|node| self.kill_node(node));
    }

    /// The node that takes the writes of `key` now, which only on Redis is not just any.
    pub fn master_of(&self, key: &str) -> usize {
        self.insist("find the master of", |node| self.driver.master(node, key))
    }

    /// Has a Redis node run a command, as its administrator.
    pub fn command(&self, node: usize, words: &[&str]) -> redis::Value {
        self.driver.command(node, words).unwrap_or_else(|error| self.fail("command", &error))
    }

    /// Has Consul answer a request such as `GET snapshot`, from its administrator.
    pub fn consul(&self, request: &str, body: &[u8]) -> Vec<u8> {
        self.insist("ask", |node| self.driver.request(node, request, body))
    }

    /// Stops a node where it is. Its sockets stay open, and it answers nothing.
    pub fn pause_node(&self, node: usize) {
        self.set_paused(node, true);
    }

    /// Lets a paused node go on.
    pub fn resume_node(&self, node: usize) {
        self.set_paused(node, false);
    }

    fn set_paused(&self, node: usize, paused: bool) {
        let mut node = self.nodes[node].lock();
        node.process.as_ref().expect("a process").signal(if paused { "STOP" } else { "CONT" });
        node.paused = paused;
    }

    /// `kill -9` for one node.
    pub fn kill_node(&self, node: usize) {
        if std::mem::take(&mut *self.nodes[node].lock()).up {
            self.driver.killed().unwrap_or_else(|error| self.fail("kill", &error));
        }
    }

    /// Starts the nodes that are down, on their old ports and data, and returns when all serve.
    pub fn restart(&self) {
        for (index, node) in self.nodes.iter().enumerate() {
            if !node.lock().up {
                let process = self.launch(index).unwrap_or_else(|error| self.fail("start", &error));
                *node.lock() = Node { up: true, paused: false, process };
            }
        }
        let began = Instant::now();
        for (index, node) in self.nodes.iter().enumerate() {
            while let Err(error) = self.driver.check(index) {
                let exited = node.lock().process.as_mut().is_some_and(Process::has_exited);
                if began.elapsed() > START_WITHIN {
                    self.fail("start", &error);
                } else if self.lost_its_startup_race(index) {
                    self.launch_again(index).unwrap_or_else(|error| self.fail("start", &error));
                } else if exited {
                    self.fail("start", &error);
                }
                thread::sleep(Duration::from_millis(25));
            }
        }
    }

    /// Copies the data of the center, which must have been killed.
    pub fn backup(&self) -> Backup {
        let backup = Backup(TempDir::new().expect("a directory for the backup"));
        self.copy(&self.site.data(), &backup.0.path().join("data"));
        backup
    }

    /// Replaces the data of the center, which must have been killed.
    pub fn restore(&self, backup: &Backup) {
        fs::remove_dir_all(self.site.data()).expect("removing the data");
        self.copy(&backup.0.path().join("data"), &self.site.data());
    }

    fn copy(&self, from: &Path, to: &Path) {
        assert!(self.nodes.iter().all(|node| !node.lock().up), "the center is running");
        let copied = Command::new("cp").arg("-a").args([from, to]).status();
        assert!(copied.is_ok_and(|status| status.success()), "cannot copy {from:?}");
    }

    fn full_login(&self) -> Login {
        if self.site.setup.auth { Login::Writer } else { Login::Anonymous }
    }

    /// The port that source URLs give for node 0, 1 or 2.
    pub fn port(&self, node: usize) -> u16 {
        match (&self.terminator, self.driver.secure_port(node)) {
            (Some(terminator), _) => terminator.ports.plain,
            (None, Some(port)) if self.site.setup.tls => port,
            _ => self.site.ports[node].plain,
        }
    }

    fn url_at(&self, ports: &[u16], login: Login) -> String {
        if self.product == Product::Files {
            return format!("file:{}", self.site.file(ROOT));
        }
        let servers: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        let mut user = login.credentials().map(|(name, password)| format!("{name}:{password}@"));
        let path =
            if self.product == Product::Nacos { String::new() } else { self.driver.url_path() };
        let mut options = self.driver.url_options();
        if self.product.has(Feature::Tokens) {
            user = None;
            options.extend(login.token().map(|token| format!("token={token}")));
        }
        if self.site.setup.tls {
            let files = [("ca", "ca.pem"), ("cert", "client.pem"), ("key", "client.key")];
            options.extend(files.map(|(name, file)| format!("{name}={}", self.site.file(file))));
        }
        let (user, servers, query) =
            (user.unwrap_or_default(), servers.join(","), options.join("&"));
        let url = format!("{}://{user}{servers}/{path}?{query}", self.product.scheme());
        url.trim_end_matches(['?', '/']).to_owned()
    }

    fn launch(&self, node: usize) -> Result<Option<Process>> {
        let home = self.site.home(node);
        fs::create_dir_all(&home)?;
        let Some(mut command) = self.driver.launch(node)? else { return Ok(None) };
        let log = File::options().create(true).append(true).open(self.log(node))?;
        command.current_dir(home).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(Some(Process::spawn(&mut command)))
    }

    fn lost_its_startup_race(&self, node: usize) -> bool {
        fs::read_to_string(self.log(node)).is_ok_and(|log| self.driver.is_stuck(&log))
    }

    fn launch_again(&self, node: usize) -> Result<()> {
        let mut running = self.nodes[node].lock();
        running.process = None;
        fs::remove_file(self.log(node))?;
        if !self.has_served.load(Relaxed) {
            fs::remove_dir_all(self.site.home(node))?;
        }
        running.process = self.launch(node)?;
        Ok(())
    }

    /// Tries the live nodes in turn, as a cluster may be choosing a leader.
    fn insist<T>(&self, action: &str, attempt: impl Fn(usize) -> Result<T>) -> T {
        let answers = |node: &Node| node.up && !node.paused;
        let live: Vec<_> =
            (0..self.nodes.len()).filter(|&node| answers(&self.nodes[node].lock())).collect();
        let began = Instant::now();
        for &node in live.iter().cycle() {
            match attempt(node) {
                Ok(value) => return value,
                Err(error) if began.elapsed() > PATIENCE => self.fail(action, &error),
                Err(_) => thread::sleep(Duration::from_millis(50)),
            }
        }
        panic!("cannot {action} {}: it is down", self.product)
    }

    fn log(&self, node: usize) -> PathBuf {
        self.site.file(&format!("{node}.log")).into()
    }

    fn fail(&self, action: &str, error: &anyhow::Error) -> ! {
        let log = fs::read_to_string(self.log(0)).unwrap_or_default();
        let tail = &log[log.floor_char_boundary(log.len().saturating_sub(2000))..];
        panic!("cannot {action} {}: {error:#}\nits log ends:\n{tail}", self.product)
    }
}
