//! One call keeps every kind of rule in sync, with no async runtime.
//!
//! Run `cargo run --example one_call`, and edit `examples/rules/order-service-flow-prod.yaml`.

use std::{env, thread, time::Duration};

use rulecast::{Rulecast, SetupError};

fn main() -> Result<(), SetupError> {
    tracing_subscriber::fmt().init();
    let source = env::args().nth(1).unwrap_or_else(|| "examples/rules".into());
    let rulecast = Rulecast::start(&source, "order-service", Some("prod"))?;

    for _ in 0..60 {
        let mut passed = 0;
        for _ in 0..100 {
            if let Ok(_entry) = rulecast.entry("createOrder") {
                passed += 1;
            }
            thread::sleep(Duration::from_millis(10));
        }
        println!("{passed} of 100 calls passed");
    }
    Ok(())
}
