//! The console, in headless Chromium and over HTTP, on real stores with real instances.
//!
//! It needs `chromedriver` on the PATH, with its Chromium, and `scripts/install-servers`.

mod browser;
mod conflicts;
mod editing;
mod guards;
mod process;
mod releases;
mod stage;
mod states;
mod stores;
mod traffic;
