//! Fleet-wide limits: by shares, on Redis in its three forms, and on Java's token server.
//!
//! Most rules here count over ten minutes, so that what passes does not depend on the machine's
//! speed. `scripts/bench limits` measures the usual window of a second.

mod fleet;
mod java;
mod on_redis;
mod outages;
mod rollouts;
mod shares;
