//! Real instances under simulated traffic, and the real guard, on one paused runtime.

use std::{
    cell::{Cell, RefCell},
    time::Duration,
};

use fastrand::Rng;
use rulecast::{
    Builder, Layout,
    control::{Control, ControlError, Failure, FleetStatus, Guard, Progress},
    rule::{Kind, Rules},
    status::{Channel, Status},
};
use rulecast_core::sync::Following;
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

use crate::{
    center::Center,
    traffic::{Bursts, FLEET_BURSTS, Host, Stream},
};

const TICK: Duration = Duration::from_millis(100);

pub fn rules(text: &str) -> Rules {
    Rules::read(Kind::Flow, format!("[{text}]").as_bytes()).unwrap().value
}

/// Runs a simulation that its seed decides.
pub fn simulate<F: Future>(seed: u64, simulation: impl FnOnce(Rng) -> F) -> F::Output {
    fastrand::seed(seed);
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.unwrap().block_on(simulation(Rng::with_seed(seed)))
}

pub struct Instance {
    pub id: String,
    pub host: Host,
    connection: Center,
    status: watch::Receiver<Status<Rules>>,
    following: Following<Rules>,
}

impl Instance {
    pub fn channel(&self) -> Channel {
        self.status.borrow().keys[0].choice.channel()
    }

    /// Ends it as dropping a `Rulecast` does.
    pub async fn stop(self) {
        self.following.stop().await;
    }

    /// Crashes on a center that takes this long to notice.
    pub async fn crash_and_stay_listed(self, time: Duration) {
        self.connection.freeze();
        sleep(time).await;
        self.crash();
    }

    pub fn crash(self) {
        self.connection.cut();
    }
}

pub struct World {
    pub center: Center,
    pub control: Control,
    pub instances: RefCell<Vec<Instance>>,
    /// How many real calls have been refused.
    pub blocked: Cell<u64>,
    streams: Vec<Stream>,
    random: RefCell<Rng>,
    started: Cell<usize>,
    began: Instant,
}

/// How a guarded rollout went.
#[derive(Debug)]
pub struct Outcome {
    pub result: Result<(), ControlError>,
    /// The shares of the steps that were watched.
    pub steps: Vec<String>,
    /// From the start of the last of those to the end.
    pub last_step_took: Duration,
    pub progress: Vec<Progress>,
}

impl Outcome {
    #[track_caller]
    pub fn failure(&self) -> &Failure {
        match &self.result {
            Err(ControlError::Aborted(failure)) => failure,
            other => panic!("{other:?} after {:?}", self.steps),
        }
    }
}

impl World {
    pub async fn new(random: Rng, size: usize, stable: &Rules, streams: Vec<Stream>) -> Self {
        let center = Center::new();
        let control = Control::new(center.store(), Layout::new("shop", None).unwrap(), "operator");
        control.apply(&control.plan_publish(stable).await.unwrap(), "").await.unwrap();
        let (instances, blocked, started) = Default::default();
        let world = Self {
            center,
            control,
            instances,
            blocked,
            streams,
            random: random.into(),
            started,
            began: Instant::now(),
        };
        for _ in 0..size {
            world.add_instance().await;
        }
        sleep(Duration::from_secs(1)).await;
        world
    }

    pub async fn add_instance(&self) {
        let id = format!("web-{}", self.started.replace(self.started.get() + 1));
        let host = Host::new(self.random.borrow_mut().fork(), self.began.elapsed().as_secs_f64());
        let connection = self.center.connect();
        let builder = Builder::on_store(connection.store(), "shop").state_dir(None).instance(&id);
        let builder = builder.ip([192, 0, 2, 1].into()).engine(host.engine.clone());
        let following = rulecast::internal::follow_here(builder).await.unwrap();
        let status = following.status();
        self.instances.borrow_mut().push(Instance { id, host, connection, status, following });
    }

    /// Takes the first instance that `wanted` accepts out of the traffic.
    pub fn take(&self, wanted: impl Fn(&Instance) -> bool) -> Option<Instance> {
        let mut instances = self.instances.borrow_mut();
        instances.iter().position(wanted).map(|place| instances.remove(place))
    }

    pub fn count(&self, channel: Channel) -> usize {
        self.instances.borrow().iter().filter(|instance| instance.channel() == channel).count()
    }

    pub async fn until(&self, is_so: impl Fn(&Self) -> bool) {
        for _ in 0..100_000 {
            if is_so(self) {
                return;
            }
            sleep(TICK).await;
        }
        panic!("it never came to be so");
    }

    pub async fn status(&self) -> FleetStatus {
        self.control.status().await.unwrap()
    }

    /// Makes calls for as long as `work` takes.
    pub async fn under_traffic<T>(&self, work: impl Future<Output = T>) -> T {
        let add = |sum: &mut f64, stream: &Stream| Some((*sum += stream.calls_a_second, *sum).1);
        let totals: Vec<_> = self.streams.iter().scan(0.0, add).collect();
        let traffic = async {
            let mut bursts = Bursts::default();
            loop {
                sleep(TICK).await;
                let now = self.began.elapsed().as_secs_f64();
                let burst = bursts.is_on(&mut self.random.borrow_mut(), FLEET_BURSTS, now);
                let has_canaries = self.count(Channel::Candidate) > 0;
                for instance in self.instances.borrow_mut().iter_mut() {
                    let is_canary = instance.channel() == Channel::Candidate;
                    let blocked = instance.host.serve(
                        &self.streams,
                        &totals,
                        now,
                        burst,
                        [is_canary, has_canaries],
                    );
                    self.blocked.set(self.blocked.get() + blocked);
                }
            }
        };
        tokio::select! {
            biased;
            done = work => done,
            _ = traffic => unreachable!(),
        }
    }

    pub async fn run(&self, candidate: &Rules, guard: &Guard) -> Outcome {
        let (mut steps, mut progress, mut step_began) = (Vec::new(), Vec::new(), Instant::now());
        let note = |event: Progress| {
            if let Progress::Step { share, skipped: false, .. } = &event {
                steps.push(share.clone());
                step_began = Instant::now();
            }
            progress.extend(Some(event).filter(|event| !matches!(event, Progress::Baking { .. })));
        };
        let run = async {
            let plan = self.control.plan_run(candidate, guard).await?;
            self.control.run(&plan, guard, "", std::future::pending(), note).await.map(drop)
        };
        let result = run.await;
        Outcome { result, steps, last_step_took: step_began.elapsed(), progress }
    }
}
