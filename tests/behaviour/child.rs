//! Jobs that need a process of their own, for which this program runs itself.

use std::{env, io, process::Command};

use rulecast_tests::Product;

use crate::{access, leaks, stage::Stage};

const FLAG: &str = "--child";

pub fn command(job: &str, stage: &Stage, url: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args([FLAG, job, &stage.app, &stage.url(url)]);
    command
}

/// Does the job on the command line, if there is one.
pub fn run_if_asked() -> bool {
    let arguments: Vec<_> = env::args().collect();
    let [_, flag, job, app, url] = &arguments[..] else { return false };
    if flag != FLAG {
        return false;
    }
    let product = Product::ALL.into_iter().find(|product| url.starts_with(product.scheme()));
    let stage = Stage::new(product.unwrap(), Default::default(), app.clone());
    match job.as_str() {
        "instances" => leaks::cycle_instances(&stage, url),
        "stores" => leaks::cycle_stores(&stage, url),
        "abandoned-dials" => leaks::cycle_abandoned_dials(&stage, url),
        "log" => access::log_everything(&stage, url),
        "serve" => {
            let _instance = stage.instance(url);
            // Until the parent kills this process, or dies.
            io::read_to_string(io::stdin()).unwrap();
        }
        _ => panic!("no such job: {job}"),
    }
    true
}
