//! What is particular to Redis. `tests/behaviour` has what every store must do.

mod connections;

use std::sync::LazyLock;

use tokio::runtime::Runtime;

fn wait<F: Future>(future: F) -> F::Output {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}
