//! A thread and a runtime for the tasks that follow one source.

use std::{io, sync::mpsc, thread};

use futures_channel::oneshot;
use parking_lot::Mutex;
use tokio::{runtime, sync::watch};

use super::{Feed, Following, Status, SyncOptions, switchboard::LOOK_EVERY, tasks::GOODBYE_TIME};
use crate::{rollout::FAREWELL, store::Store};

/// Keeps some keys of one store in sync. Dropping it ends its thread, tasks and connections.
pub struct Syncer<T> {
    status: watch::Receiver<Status<T>>,
    runtime: runtime::Handle,
    _thread: Thread,
}

/// Stops the thread when it is dropped.
struct Thread {
    stop: Option<oneshot::Sender<()>>,
    /// Closes when the thread has finished.
    stopped: Mutex<mpsc::Receiver<()>>,
}

impl<T: Send + Sync + 'static> Syncer<T> {
    /// Starts the thread and waits for the first load, or its timeout. It needs no runtime.
    pub async fn start(
        store: Store,
        feeds: Vec<Feed<T>>,
        options: SyncOptions<T>,
    ) -> io::Result<Self> {
        let (stop, mut stop_requested) = oneshot::channel();
        let (finished, stopped) = mpsc::channel();
        let (loaded, first_load) = oneshot::channel();
        let run = async move |loaded: oneshot::Sender<_>| {
            let following = match Following::start(store, feeds, options) {
                Ok(following) => following,
                Err(error) => return drop(loaded.send(Err(error))),
            };
            tokio::select! {
                () = following.first_load() => {
                    let _ = loaded.send(Ok((following.status(), runtime::Handle::current())));
                    if stop_requested.await.is_err() {
                        return;
                    }
                }
                _ = &mut stop_requested => {}
            }
            following.stop().await;
        };
        thread::Builder::new().name("rulecast-sync".into()).spawn(move || {
            let _finished = finished;
            match new_runtime() {
                Ok(runtime) => {
                    runtime.block_on(run(loaded));
                    runtime.shutdown_timeout(GOODBYE_TIME);
                }
                Err(error) => drop(loaded.send(Err(error))),
            }
        })?;
        let thread = Thread { stop: Some(stop), stopped: Mutex::new(stopped) };
        let (status, runtime) = first_load.await.map_err(io::Error::other)??;
        Ok(Self { status, runtime, _thread: thread })
    }

    /// The state of the connection and of each key.
    pub fn status(&self) -> Status<T> {
        self.status.borrow().clone()
    }

    /// Runs `task` on this syncer's runtime, which is where its store's connection lives.
    pub async fn run<R: Send + 'static>(
        &self,
        task: impl Future<Output = R> + Send + 'static,
    ) -> R {
        match self.runtime.spawn(task).await {
            Ok(result) => result,
            // The runtime outlives `self`, so the task was not cancelled.
            Err(error) => std::panic::resume_unwind(error.into_panic()),
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // A thread that panics says no goodbye, so that its fleet sees a crash.
        if let Some(stop) = self.stop.take().filter(|_| !thread::panicking()) {
            let _ = stop.send(());
        }
        // Bounded, since a listener of this very syncer may be the one that drops it.
        let _ = self.stopped.get_mut().recv_timeout(FAREWELL + 2 * GOODBYE_TIME);
    }
}

fn new_runtime() -> io::Result<runtime::Runtime> {
    runtime::Builder::new_current_thread()
        .enable_all()
        .thread_name("rulecast-apply")
        .thread_keep_alive(2 * LOOK_EVERY)
        .build()
}
