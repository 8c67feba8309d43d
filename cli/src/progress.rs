//! Showing on a terminal that long work goes on.

use std::{fmt, time::Duration};

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// Work that is done sooner shows nothing.
const SHOWN_AFTER: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(100);

/// Says on stderr what is being done, and for how long, until the result is dropped.
#[must_use]
pub fn show(doing: &'static str) -> ProgressBar {
    let line = move |state: &ProgressState, to: &mut dyn fmt::Write| {
        if state.elapsed() >= SHOWN_AFTER {
            _ = write!(to, "{doing}: {:.1} s", state.elapsed().as_secs_f64());
        }
    };
    let style = ProgressStyle::with_template("{line}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner())
        .with_key("line", line);
    let live = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    if !live.is_hidden() {
        live.enable_steady_tick(TICK);
    }
    live
}

/// Does `work`, and [shows](show) it meanwhile.
pub async fn during<T>(doing: &'static str, work: impl Future<Output = T>) -> T {
    let _shown = show(doing);
    work.await
}
