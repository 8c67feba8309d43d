//! An app, its agents, and the command.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpStream},
    path::PathBuf,
    process::{Command, Stdio},
    thread::sleep,
    time::Duration,
};

use rulecast_tests::{PATIENCE, Process, wait_until};
use serde_json::Value;
use tempfile::TempDir;

pub struct Stage {
    pub source: String,
    directory: TempDir,
}

pub struct Agent {
    pub process: Process,
    pub address: SocketAddr,
}

/// The answer to an HTTP request.
#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// All of it, with the names of its headers in lower case.
    pub text: String,
}

impl Stage {
    /// The app `shop`, in a directory.
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let source = directory.path().join("center");
        fs::create_dir(&source).unwrap();
        Self { source: source.display().to_string(), directory }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The command. `RULES` in `arguments` is a file with these rules.
    pub fn command(&self, arguments: &str, rules: &str) -> Command {
        let file = format!("{}.yaml", fastrand::u64(..));
        fs::write(self.path(&file), format!("[{rules}]")).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_rulecast"));
        command.args(arguments.replace("RULES", &file).split_whitespace()).env_clear();
        command.env("RULECAST_SOURCE", &self.source).env("RULECAST_APP", "shop");
        command.current_dir(&self.directory).stdin(Stdio::null());
        command
    }

    /// Runs the command, checks its exit status and that it said each of these, and gives its output.
    #[track_caller]
    pub fn run(&self, arguments: &str, rules: &str, code: i32, said: &[&str]) -> String {
        let ended = self.command(arguments, rules).output().unwrap();
        let text = String::from_utf8([ended.stdout, ended.stderr].concat()).unwrap();
        let is_expected = said.iter().all(|part| text.contains(part));
        assert!(ended.status.code() == Some(code) && is_expected, "{arguments}: {text}");
        text
    }

    #[track_caller]
    pub fn publish(&self, kind: &str, rules: &str) -> String {
        self.run(&format!("publish {kind} RULES --wait 60s"), rules, 0, &[])
    }

    /// Gives `status --json`, once it is as wanted.
    #[track_caller]
    pub fn until(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let mut status = Value::Null;
        let came = wait_until(PATIENCE, || {
            sleep(Duration::from_millis(100));
            let printed = self.command("status --json", "").output().unwrap().stdout;
            status = serde_json::from_slice(&printed).unwrap_or_default();
            !status.is_null() && is_wanted(&status)
        });
        assert!(came.is_some(), "{status}");
        status
    }

    #[track_caller]
    pub fn until_listed(&self, instances: usize) -> Value {
        self.until(|status| status["instances"].as_array().unwrap().len() == instances)
    }

    /// Starts an agent on a free port, and waits until it answers.
    pub fn agent(&self, id: &str, options: &str) -> Agent {
        let listen = if options.contains("--listen") { "" } else { "--listen 0" };
        let line =
            format!("agent --json --instance {id} --state-dir {id}.state {listen} {options}");
        let log = self.path(&format!("{id}.log"));
        let mut command = self.command(&line, "");
        let mut process =
            Process::spawn(command.stdout(Stdio::piped()).stderr(fs::File::create(&log).unwrap()));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let started: Value =
            serde_json::from_str(&line).unwrap_or_else(|_| panic!("{:?}", fs::read_to_string(log)));
        Agent { process, address: started["listen"].as_str().unwrap().parse().unwrap() }
    }
}

impl Agent {
    pub fn get(&self, target: &str) -> Answer {
        ask(self.address, &format!("GET {target}"), &[])
    }

    /// How many of so many checks pass.
    pub fn passes(&self, times: usize, query: &str) -> usize {
        (0..times).filter(|_| self.get(&format!("/check?{query}")).status == 200).count()
    }
}

/// Sends a request as it is written: `line` is its method and its target.
pub fn ask(address: SocketAddr, line: &str, headers: &[&str]) -> Answer {
    let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    // A server may refuse, and close, before it has read everything.
    let request = format!("{line} HTTP/1.0\r\nHost: shop.example\r\n{headers}\r\n");
    let (_, mut text) = (socket.write_all(request.as_bytes()), String::new());
    _ = socket.read_to_string(&mut text);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("{line}: {text}"));
    Answer {
        status: head[9..12].parse().unwrap(),
        text: format!("{}\n\n{body}", head.to_lowercase()),
    }
}
