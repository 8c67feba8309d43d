//! The sync loop, written once for every store: first load, watch, retry, last-good, snapshots
//! and rollouts.
//!
//! One *link* keeps a watch open and wakes one *follower* for each document. A follower reads; its
//! *tracker*, which does no I/O, decides what to run; and its *keeper* puts that in force. The
//! *switchboard* does the same for the switches, which also depend on the time and on local files. A
//! [`Syncer`] gives them a thread, so reloads go on when the service's own runtime is saturated.

mod event;
mod feed;
mod follower;
mod hearing;
mod keeper;
mod link;
mod peers;
mod presence;
mod retry;
mod shared;
mod snapshot_file;
mod status;
mod switch_status;
mod switchboard;
mod syncer;
mod tasks;
mod tracker;

pub use self::{
    event::SourceEvent,
    feed::{
        Apply, ApplySwitches, Companion, Feed, Layer, SwitchOptions, SyncOptions, until_closed,
    },
    presence::keep_announced,
    snapshot_file::default_state_dir,
    status::{Choice, KeyStatus, Refusal, Running, Status, Trial},
    switch_status::{LayerSwitches, SwitchInForce},
    syncer::Syncer,
    tasks::Following,
};
