use std::io;

use tokio::signal;

/// Completes at Ctrl-C or SIGTERM. From this call on, neither ends the process by itself.
#[cfg(unix)]
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    use signal::unix::{SignalKind, signal};

    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Completes at Ctrl-C. From this call on, that does not end the process by itself.
#[cfg(windows)]
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
