//! The sync loop, written once for every store: first load, watch, retry, last-good, snapshots
//! and rollouts.
//!
//! One *link* keeps a watch open and wakes one *follower* for each document. A follower reads; its
//! *tracker*, which does no I/O, decides what to run; and its *keeper* puts that in force. A
//! [`Syncer`] gives them a thread, so reloads go on when the service's own runtime is saturated.

mod event;
mod feed;
mod follower;
mod keeper;
mod link;
mod peers;
mod presence;
mod retry;
mod shared;
mod snapshot_file;
mod status;
mod syncer;
mod tasks;
mod tracker;

pub use self::{
    event::SourceEvent,
    feed::{Apply, Companion, Feed, Layer, SyncOptions},
    presence::keep_announced,
    status::{Choice, KeyStatus, Refusal, Running, Status, Trial},
    syncer::Syncer,
    tasks::Following,
};
