//! The `rulecast` binary, on files.

mod apollo;
mod changes;
mod long_diffs;
mod recording;
mod replay;
mod switches;
mod tree;
mod usage;

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

/// A working directory, whose `rules` is the source of the app `shop` in `prod`.
struct Sandbox(TempDir, &'static [(&'static str, &'static str)]);

#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Sandbox {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        fs::create_dir(directory.path().join("rules")).unwrap();
        Self(directory, &[("RULECAST_APP", "shop"), ("RULECAST_ENV", "prod")])
    }

    /// With no app or environment given.
    fn for_every_app(self) -> Self {
        Self(self.0, &[])
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rulecast"));
        command.args(line.split_whitespace()).current_dir(&self.0).stdin(Stdio::null());
        command.env("RULECAST_SOURCE", "rules").envs(self.1.iter().copied());
        command.envs([("RULECAST_STATE_DIR", "state"), ("RULECAST_AUTHOR", "operator")]);
        command
    }

    fn run(&self, line: &str) -> Ran {
        Ran::of(&mut self.command(line))
    }

    #[track_caller]
    fn ok(&self, line: &str) -> String {
        let ran = self.run(line);
        assert_eq!(ran.code, 0, "{line}: {ran:?}");
        ran.out
    }

    #[track_caller]
    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --json"))).unwrap()
    }

    #[track_caller]
    fn fails(&self, line: &str, expected: &str) {
        let ran = self.run(line);
        assert!(ran.code == 1 && ran.err.contains(expected), "{line}: {ran:?}");
    }

    fn spawn(&self, line: &str) -> Running {
        let mut child =
            self.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (sender, lines) = mpsc::channel();
        let output = BufReader::new(child.stdout.take().unwrap());
        thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Running { child, lines }
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self { code: output.status.code().unwrap(), out, err }
    }
}

struct Running {
    child: Child,
    lines: mpsc::Receiver<String>,
}

impl Running {
    /// The next line that holds `text`.
    #[track_caller]
    fn line_with(&self, text: &str) -> String {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(30)).expect(text);
            if line.contains(text) {
                return line;
            }
        }
    }

    fn interrupt(&mut self) -> Option<i32> {
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -INT {}", self.child.id())])
                .status()
                .unwrap()
                .success()
        );
        self.child.wait().unwrap().code()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline, "it did not happen within 30 s");
        thread::sleep(Duration::from_millis(20));
    }
}
