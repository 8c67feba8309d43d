//! `rulecast agent`, beside real Java services, nginx and Caddy.

mod checks;
mod fleet;
mod java;
mod proxies;
mod service;
mod stage;
