//! A service under steady traffic, for which this program runs itself.

use std::{
    collections::VecDeque,
    env, fs, io,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rulecast::{Call, Rulecast};
use rulecast_tests::{Center, Process};
use serde::{Deserialize, Serialize};

const FLAG: &str = "--service";
const LONGEST_LIFE: Duration = Duration::from_secs(600);
const TICK: Duration = Duration::from_millis(20);

/// The calls of one resource from one origin.
#[derive(Clone, Serialize, Deserialize)]
pub struct Load {
    pub resource: String,
    pub origin: String,
    pub calls_a_second: u32,
    /// Calls fail while the downstream has had more than this many in the last second.
    pub capacity: usize,
}

pub fn load(resource: &str, calls_a_second: u32) -> Load {
    Load { resource: resource.into(), origin: String::new(), calls_a_second, capacity: usize::MAX }
}

/// Starts one. It keeps its first flow rule's threshold in the file `note`, and stops cleanly when
/// its input is closed.
pub fn start(center: &Center, app: &str, id: &str, loads: &[Load], note: &Path) -> Process {
    let mut command = Command::new(env::current_exe().unwrap());
    command.envs(center.presence().map(|url| ("RULECAST_PRESENCE", url)));
    command.args([FLAG, &center.url(), app, id, &serde_json::to_string(loads).unwrap()]).arg(note);
    Process::spawn(command.stdin(Stdio::piped()))
}

pub fn run_if_asked() -> bool {
    let arguments: Vec<_> = env::args().collect();
    let [_, flag, url, app, id, loads, note] = &arguments[..] else { return false };
    if flag != FLAG {
        return false;
    }
    let builder = Rulecast::builder(url, app).instance(id).label("zone", "a").state_dir(None);
    let rulecast = builder.first_load_timeout(LONGEST_LIFE).start().unwrap();
    let loads: Vec<Load> = serde_json::from_str(loads).unwrap();
    let mut downstreams = vec![(0, VecDeque::new()); loads.len()];
    let (input, began, mut noted) =
        (thread::spawn(|| io::read_to_string(io::stdin())), Instant::now(), None);
    while !input.is_finished() && began.elapsed() < LONGEST_LIFE {
        thread::sleep(TICK);
        for (load, (made, recent)) in loads.iter().zip(&mut downstreams) {
            let due = (began.elapsed().as_secs_f64() * f64::from(load.calls_a_second)) as u64;
            for _ in (std::mem::replace(made, due)..due).take(load.calls_a_second as usize) {
                let Ok(entry) = rulecast.entry(Call::new(&load.resource).origin(&load.origin))
                else {
                    continue;
                };
                recent.push_back(Instant::now());
                while recent.pop_front_if(|at| at.elapsed() > Duration::from_secs(1)).is_some() {}
                let _ = entry.run(|| if recent.len() > load.capacity { Err(()) } else { Ok(()) });
            }
        }
        let threshold = rulecast.flow().rules().first().map(|rule| rule.count);
        if std::mem::replace(&mut noted, threshold) != threshold {
            let draft = format!("{note}.new");
            fs::write(&draft, threshold.unwrap_or(-1.0).to_string())
                .and_then(|()| fs::rename(draft, note))
                .unwrap();
        }
    }
    true
}
