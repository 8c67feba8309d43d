//! The file store, and the sync loop on it, against a real file system.

mod data_source;
mod edits;
mod last_good;
mod logs;
mod presence;
mod shutdown;
mod start_up;
mod support;
mod unfinished;
mod writes;
