//! The works of the Rust peers: the `sentinel-core` crate and `governor`.

pub mod governor;
pub mod sentinel;
mod timing;

const RESOURCE: &str = "GET:/api/orders";

/// Prints one figure as a line of JSON.
pub fn report(work: &str, peer: &str, value: f64, unit: &str) {
    println!(r#"{{"work":"{work}","peer":"{peer}","value":{value:.3},"unit":"{unit}"}}"#);
}
