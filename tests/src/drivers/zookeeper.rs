//! ZooKeeper, and its Java client.

use std::{
    env,
    ffi::OsString,
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::TcpStream,
    process::{ChildStdout, Command, Stdio},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;

use super::{Driver, ROOT, Site};
use crate::{
    process::{Process, cached, java},
    setup::{MEMBER, READER, WRITER},
};

/// The first jar names the rest of what it needs, but for a logger and what TLS takes.
const DEBIAN_CLASS_PATH: &str = "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar:\
                                 /usr/share/java/netty-codec.jar";
const OUTDATED: &str = "zookeeper-3.4.14/lib";
const SHELL: &str = include_str!("ZkShell.java");

pub struct ZooKeeper {
    site: Arc<Site>,
    shell: Mutex<Option<(Process, BufReader<ChildStdout>)>>,
}

impl ZooKeeper {
    pub fn new(site: Arc<Site>) -> Self {
        Self { site, shell: Mutex::default() }
    }

    /// Has `ZkShell.java` run one command.
    fn ask(&self, node: usize, verb: &str, path: &str, text: &str) -> Result<Option<String>> {
        let mut shell = self.shell.lock();
        let (process, answers) = match &mut *shell {
            Some(shell) => shell,
            None => shell.insert(self.start_shell()?),
        };
        let (server, text) = (self.site.address(node), BASE64_STANDARD.encode(text));
        let command = format!("{server} {verb} {path} {text}\n");
        process.0.stdin.as_mut().context("no input")?.write_all(command.as_bytes())?;
        let mut answer = String::new();
        answers.read_line(&mut answer)?;
        match answer.trim_end().split_once(':') {
            Some(("ok", text)) => Ok(Some(String::from_utf8(BASE64_STANDARD.decode(text)?)?)),
            Some(("missing", _)) => Ok(None),
            _ => bail!("the Java client says {answer:?}"),
        }
    }

    fn start_shell(&self) -> Result<(Process, BufReader<ChildStdout>)> {
        let source = self.site.file("ZkShell.java");
        fs::write(&source, SHELL)?;
        let mut command = zookeeper_java("off", usual_class_path());
        command.args([source, format!("{}:{}", WRITER.0, WRITER.1)]);
        let mut process = Process::spawn(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let answers = process.0.stdout.take().context("no output")?;
        Ok((process, BufReader::new(answers)))
    }
}

impl Driver for ZooKeeper {
    fn launch(&self, node: usize) -> Result<Option<Command>> {
        let (site, home) = (&self.site, self.site.home(node));
        let mut config = format!(
            "dataDir={}\nclientPortAddress=127.0.0.1\nclientPort={}\ntickTime=2000\n\
             initLimit=10\nsyncLimit=5\nmaxClientCnxns=0\nadmin.enableServer=false\npreAllocSize=4096\n",
            home.display(),
            site.ports[node].plain,
        );
        if site.setup.cluster {
            fs::write(home.join("myid"), (node + 1).to_string())?;
            for (id, ports) in (1..).zip(&site.ports) {
                config += &format!("server.{id}=127.0.0.1:{}:{}\n", ports.peer, ports.election);
            }
        }
        if site.setup.tls {
            let pem = |name| fs::read_to_string(site.file(name));
            fs::write(home.join("identity.pem"), pem("server.key")? + &pem("server.pem")?)?;
            config += &format!(
                "secureClientPortAddress=127.0.0.1\nsecureClientPort={}\n\
                 serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory\n\
                 ssl.keyStore.location=identity.pem\nssl.trustStore.location={}\n",
                site.ports[node].secure,
                site.file("ca.pem"),
            );
        }
        fs::write(home.join("zoo.cfg"), config)?;
        let class_path = if site.setup.outdated {
            cached(OUTDATED).context("run scripts/install-servers")?.join("*").into()
        } else {
            usual_class_path()
        };
        let mut server = zookeeper_java("warn", class_path);
        server.arg("org.apache.zookeeper.server.quorum.QuorumPeerMain").arg(home.join("zoo.cfg"));
        Ok(Some(server))
    }

    fn check(&self, node: usize) -> Result<()> {
        let mut socket = TcpStream::connect(self.site.address(node))?;
        socket.set_read_timeout(Some(Duration::from_millis(500)))?;
        socket.write_all(b"srvr")?;
        let mut answer = String::new();
        socket.read_to_string(&mut answer)?;
        ensure!(answer.contains("Mode: "), "it says {answer:?}");
        Ok(())
    }

    fn prepare(&self) -> Result<()> {
        if self.site.setup.auth {
            let others = [READER, MEMBER].map(|(name, password)| format!("{name}:{password}"));
            self.ask(0, "guard", &format!("/{ROOT}"), &others.join(" "))?;
        }
        Ok(())
    }

    fn secure_port(&self, node: usize) -> Option<u16> {
        Some(self.site.ports[node].secure)
    }

    fn write(&self, node: usize, key: &str, text: &str) -> Result<()> {
        self.ask(node, "set", &path(key), text)?.map(drop).context("the node was deleted meanwhile")
    }

    fn delete(&self, node: usize, key: &str) -> Result<()> {
        self.ask(node, "delete", &path(key), "").map(drop)
    }

    fn read(&self, node: usize, key: &str) -> Result<Option<String>> {
        self.ask(node, "get", &path(key), "")
    }
}

fn usual_class_path() -> OsString {
    env::var_os("RULECAST_TEST_ZOOKEEPER").unwrap_or(DEBIAN_CLASS_PATH.into())
}

fn zookeeper_java(log_level: &str, class_path: OsString) -> Command {
    let mut java = java("384m");
    java.arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
    java.args(["-Dzookeeper.jmx.log4j.disable=true", "-cp"]).arg(class_path);
    java
}

fn path(key: &str) -> String {
    format!("/{ROOT}/{key}")
}
