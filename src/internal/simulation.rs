//! An instance for a simulation, whose runtime has a clock of its own.

use rulecast_core::sync::{Following, SyncOptions};

use crate::{Builder, SetupError, rule::Rules};

/// Starts an instance on the current runtime and thread, and does not wait for its first load.
pub async fn follow_here(builder: Builder) -> Result<Following<Rules>, SetupError> {
    let start = async |store, feeds, options| {
        Following::start(store, feeds, SyncOptions { single_threaded: true, ..options })
    };
    Ok(builder.start_with(start).await?.1)
}
