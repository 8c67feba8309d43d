//! A child process that ends with its owner.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::mpsc,
    thread,
};

use rulecast_tests::PATIENCE;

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
