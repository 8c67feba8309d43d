//! `demo`: real instances on a temporary directory, with a story to watch or a console to try.

mod fleet;
mod shop;
mod story;

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use clap::Args;
use tokio::time::timeout;

use crate::{output::Output, signals};

const USUAL_STORY: Duration = Duration::from_secs(40);

#[derive(Args)]
pub struct Options {
    /// About how long to take; the story needs 20 [default: 40, or with --console until Ctrl-C]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    seconds: Option<u32>,
    /// Serve the web console on the instances, in place of the story
    #[arg(long)]
    console: bool,
    /// The console's IP address and port [default: a free port on loopback]
    #[arg(long, value_name = "ADDR", requires = "console")]
    listen: Option<SocketAddr>,
}

pub async fn run(options: &Options, out: Output) -> Result<()> {
    let interruption = signals::interruption()?;
    let length = options.seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let demo = async {
        match length {
            _ if !options.console => story::tell(length.unwrap_or(USUAL_STORY), out).await,
            Some(length) => {
                timeout(length, shop::serve(options.listen, out)).await.unwrap_or(Ok(()))
            }
            None => shop::serve(options.listen, out).await,
        }
    };
    tokio::select! {
        ended = demo => ended,
        () = interruption => Ok(()),
    }
}
