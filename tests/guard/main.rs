//! The real guard, instances and engines, on simulated time and traffic.

mod center;
mod rates;
mod traffic;
mod troubles;
mod world;
