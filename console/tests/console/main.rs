//! The console, in headless Chromium and over HTTP, on real stores with real instances.
//!
//! It needs `chromedriver` on the PATH, with its Chromium, and `scripts/install-servers`.

mod access;
mod browser;
mod chromium;
mod conflicts;
mod editing;
mod front;
mod guarded;
mod incidents;
mod layers;
mod outages;
mod releases;
mod reviews;
mod scale;
mod slips;
mod stage;
mod states;
mod stores;
mod traffic;
mod widths;
