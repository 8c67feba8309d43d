//! Random faults amid updates. `RULECAST_TEST_SEED` picks another schedule.

use std::{
    env,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use fastrand::Rng;
use rulecast_tests::{Center, Feature, Product, Proxy};

use crate::{
    instance::Instance,
    stage::{ALWAYS, Stage},
};

const FAULTS: usize = 100;
const UPDATES_PER_FAULT: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Kill,
    Delete,
    Malformed,
    /// The connection is closed, and the next one works.
    Reset,
    /// No connection works until the round ends.
    Outage,
    Stall,
    /// The connection drops everything, and the instance is left to find out.
    Silence,
}

/// Each fault, and how many of the hundred it makes up.
fn mix(product: Product) -> &'static [(Fault, usize)] {
    use Fault::*;
    if !product.has(Feature::Network) {
        return &[(Kill, 40), (Delete, 30), (Malformed, 30)];
    }
    &[
        (Kill, 8),
        (Delete, 15),
        (Malformed, 15),
        (Reset, 25),
        (Outage, 15),
        (Stall, 18),
        (Silence, 4),
    ]
}

pub fn a_hundred_faults_amid_a_thousand_updates(stage: &Stage) {
    let seed = env::var("RULECAST_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let center = Center::start(stage.product);
    let proxy = stage.product.has(Feature::Network).then(|| center.proxy());
    let instance = stage.running(&center, &proxy.as_ref().map_or(center.url(), Proxy::url));
    let mut run =
        Run { stage, center: &center, proxy, instance: &instance, rng: Rng::with_seed(seed) };

    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let instance = &instance;
        scope.spawn(move || {
            while finished.recv_timeout(Duration::from_millis(2)) == Err(RecvTimeoutError::Timeout)
            {
                assert!(instance.blocks(ALWAYS), "the instance lost its rules");
            }
        });
        run.all_rounds();
        drop(running);
    });

    assert!(instance.blocks(&format!("update-{}", FAULTS * UPDATES_PER_FAULT - 1)));
    stage.comes_to_list_one(&center);
}

struct Run<'a> {
    stage: &'a Stage,
    center: &'a Center,
    proxy: Option<Proxy>,
    instance: &'a Instance,
    rng: Rng,
}

impl Run<'_> {
    /// A round is ten updates with one fault before any of them, and ends with convergence.
    fn all_rounds(&mut self) {
        let mix = mix(self.stage.product).iter();
        let mut faults: Vec<_> = mix.flat_map(|&(fault, count)| vec![fault; count]).collect();
        assert_eq!(faults.len(), FAULTS);
        self.rng.shuffle(&mut faults);
        for (round, fault) in faults.into_iter().enumerate() {
            let strikes_at = self.rng.usize(..UPDATES_PER_FAULT);
            let mut resource = String::new();
            for step in 0..UPDATES_PER_FAULT {
                if step == strikes_at {
                    self.inflict(fault);
                }
                resource = format!("update-{}", round * UPDATES_PER_FAULT + step);
                self.stage.publish(self.center, &resource);
            }
            self.proxy.iter().for_each(Proxy::resume);
            let what = format!("converge after {fault:?} in round {round}");
            self.instance.comes_to(&what, |instance| instance.blocks(&resource));
        }
    }

    fn inflict(&mut self, fault: Fault) {
        let (center, key) = (self.center, self.stage.key.as_str());
        let proxy = || self.proxy.as_ref().expect("a networked center");
        match fault {
            Fault::Kill => center.kill(),
            Fault::Delete => center.delete(key),
            Fault::Malformed => center.write(key, r#"[{"resource":"#),
            Fault::Reset | Fault::Outage => proxy().refuse(),
            Fault::Stall => proxy().stall(Duration::from_millis(self.rng.u64(..800))),
            Fault::Silence => proxy().silence(),
        }
        thread::sleep(Duration::from_millis(self.rng.u64(..50)));
        match fault {
            Fault::Kill => center.restart(),
            Fault::Reset | Fault::Silence => proxy().resume(),
            _ => {}
        }
    }
}
