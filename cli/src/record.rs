//! `record`.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use rulecast::control::{
    Control,
    traffic::{Limits, MAX_SPAN, Recording},
};

use crate::{
    options,
    output::{self, Output, counted, names, printable_json, write_error},
    signals,
};

#[derive(Args)]
pub struct Options {
    /// How long to record, up to 1h; Ctrl-C ends it sooner
    #[arg(long = "for", value_name = "TIME", default_value = "1m", value_parser = span)]
    span: Duration,
    /// End it at this size
    #[arg(long, value_name = "MB", default_value_t = 200, value_parser = value_parser!(u16).range(1..=2000))]
    max_mb: u16,
}

fn span(text: &str) -> Result<Duration> {
    let span = options::duration(text)?;
    ensure!(!span.is_zero() && span <= MAX_SPAN, "it must be above 0, and at most 1h");
    Ok(span)
}

pub async fn run(control: &Control, options: &Options, out: Output) -> Result<()> {
    let limits = Limits { span: options.span, bytes: usize::from(options.max_mb) * 1_000_000 };
    let stop = signals::interruption()?;
    if !out.json {
        let span = humantime::format_duration(limits.span);
        output::remark("note", format_args!("recording for {span}; Ctrl-C ends it sooner"));
    }
    let recording = control.record(limits, stop).await?;
    recording.write(&mut BufWriter::with_capacity(1 << 16, io::stdout())).map_err(write_error)?;
    // Standard output has only the traffic.
    if out.json {
        let _ = writeln!(io::stderr(), "{}", printable_json(&serde_json::to_string(&recording)?));
    } else {
        report(&recording, options);
    }
    ensure!(recording.live > 0, "there are no live instances to record");
    ensure!(recording.recorded > 0, "no instance could be recorded");
    Ok(())
}

fn report(
    Recording { requests, live, recorded, gaps, is_full, .. }: &Recording,
    options: &Options,
) {
    for (gap, instances) in gaps {
        output::remark("warning", format_args!("calls of {} are missing: {gap}", names(instances)));
    }
    if *is_full {
        output::remark(
            "warning",
            format_args!("it ended early, at {} MB; see --max-mb", options.max_mb),
        );
    }
    let (requests, live) = (counted(*requests, "request"), counted(*live, "instance"));
    output::remark("note", format_args!("{requests} from {recorded} of {live}"));
}
