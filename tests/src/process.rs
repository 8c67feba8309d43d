//! Child processes that end with their owner, and where their programs are.

use std::{
    env,
    path::PathBuf,
    process::{Child, Command},
};

/// A child process. Dropping it is `kill -9`.
pub struct Process(pub Child);

impl Process {
    /// Starts `command`, or panics.
    pub fn spawn(command: &mut Command) -> Self {
        Self(command.spawn().unwrap_or_else(|error| {
            panic!("cannot run {:?}: {error}; run scripts/install-servers", command.get_program())
        }))
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        let sent =
            Command::new("sh").arg("-c").arg(format!("kill -{name} {}", self.0.id())).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot send {name}");
    }

    /// Whether it has ended.
    pub fn has_exited(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The path in an environment variable, made absolute.
pub fn path_from(variable: &str) -> Option<PathBuf> {
    std::path::absolute(env::var_os(variable)?).ok()
}

/// What `scripts/install-servers` has put at `path` in its cache, if anything.
pub fn cached(path: &str) -> Option<PathBuf> {
    let caches = path_from("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(caches.join("rulecast").join(path)).filter(|path| path.exists())
}

/// A JVM that starts quickly and leaves the cores to the tests.
pub fn java(heap: &str) -> Command {
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"]);
    java.arg(format!("-Xmx{heap}")).arg("-Djava.net.preferIPv4Stack=true");
    java
}
