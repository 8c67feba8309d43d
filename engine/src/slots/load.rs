//! How busy the machine, or the container, is.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use sysinfo::System;

use super::cgroup::Cgroup;

const SAMPLE_EVERY: Duration = Duration::from_secs(1);

/// A reading for the system rules. What is unknown blocks nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// The one-minute load average.
    pub average: Option<f64>,
    /// The share of the available CPU time that is in use, from 0 to 1.
    pub cpu: Option<f64>,
}

/// Tells the system rules how busy the machine is. A closure that returns a [`Load`] is one.
pub trait LoadProbe: Send + Sync + 'static {
    /// The latest reading. It is called on the request path, so it should only look one up.
    fn read(&self) -> Load;

    /// Is told whether any rule needs readings.
    fn set_needed(&self, needed: bool) {
        let _ = needed;
    }
}

impl<F: Fn() -> Load + Send + Sync + 'static> LoadProbe for F {
    fn read(&self) -> Load {
        self()
    }
}

/// Samples once a second, on a thread that runs only while a rule needs it.
#[derive(Default)]
pub(crate) struct HostProbe {
    latest: Arc<[Reading; 2]>,
    /// The thread ends when this is dropped.
    sampler: Mutex<Option<mpsc::Sender<()>>>,
}

/// An optional `f64`, whose bits are inverted so that 0 is `None`.
#[derive(Default)]
struct Reading(AtomicU64);

impl Reading {
    fn set(&self, value: Option<f64>) {
        self.0.store(value.map_or(0, |value| !value.to_bits()), Relaxed);
    }

    fn get(&self) -> Option<f64> {
        Some(f64::from_bits(!self.0.load(Relaxed))).filter(|value| !value.is_nan())
    }
}

impl LoadProbe for HostProbe {
    fn read(&self) -> Load {
        let [average, cpu] = &*self.latest;
        Load { average: average.get(), cpu: cpu.get() }
    }

    fn set_needed(&self, needed: bool) {
        let mut sampler = self.sampler.lock();
        if !needed {
            *sampler = None;
        } else if sampler.is_none() {
            let (stop, stopped) = mpsc::channel();
            let latest = self.latest.clone();
            let thread = thread::Builder::new().name("rulecast-load".into());
            match thread.spawn(move || sample(&latest, &stopped)) {
                Ok(_) => *sampler = Some(stop),
                Err(error) => tracing::error!(%error, "load and CPU rules are not enforced"),
            }
        }
    }
}

fn sample([average, cpu]: &[Reading; 2], stopped: &mpsc::Receiver<()>) {
    let mut host = System::new()
        .inspect_err(|error| tracing::error!(%error, "cannot read the host's CPU usage"))
        .ok();
    let mut before: Option<(Instant, Option<Cgroup>)> = None;
    loop {
        let (now, cgroup) = (Instant::now(), Cgroup::read(Path::new("/")));
        let host_usage = host.as_mut().map(|host| {
            host.refresh_cpu_usage();
            f64::from(host.global_cpu_usage()) / 100.0
        });
        if let Some((then, earlier)) = before {
            let host_cpus = host.as_ref().map_or(0, |host| host.cpus().len());
            let own = cgroup
                .zip(earlier)
                .and_then(|(c, earlier)| c.usage(&earlier, now - then, host_cpus));
            cpu.set(own.or(host_usage));
        }
        average.set(System::load_average().ok().map(|load| load.one));
        before = Some((now, cgroup));
        if stopped.recv_timeout(SAMPLE_EVERY) != Err(mpsc::RecvTimeoutError::Timeout) {
            average.set(None);
            return cpu.set(None);
        }
    }
}
