//! Hot-reloading a type of your own, with the same last-good and snapshot behaviour as rules.
//!
//! Run `cargo run --example own_config`, and edit `examples/rules/checkout.yaml`.

use std::{thread, time::Duration};

use rulecast::{SourceError, YamlConverter, file::FileDataSource};

#[derive(Debug, PartialEq, serde::Deserialize)]
struct Checkout {
    max_items: u32,
    gift_wrap: bool,
}

fn main() -> Result<(), SourceError> {
    tracing_subscriber::fmt().init();
    let source = FileDataSource::builder("examples/rules/checkout.yaml", YamlConverter)?
        .fallback(Checkout { max_items: 10, gift_wrap: false })
        .start()?;
    source.property().add_listener(|checkout: &Checkout| println!("now {checkout:?}"));
    thread::sleep(Duration::from_secs(60));
    Ok(())
}
