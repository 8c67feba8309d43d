//! Telling of a guarded rollout: on a terminal in one live line, elsewhere now and then.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use rulecast::{
    control::{Assessment, Failure, Measure, Progress, Verdict},
    diff::Printable,
};

use crate::output::{Output, names};

/// Without a terminal, a step's figures are printed this often.
const LOG_EVERY: Duration = Duration::from_secs(10);
const WAITING_ADVICE: &str =
    "  it aborts if they do not come within --max-wait; a run with --accept RULE does without them";

pub fn narrator(out: Output) -> impl FnMut(Progress) {
    let style = ProgressStyle::with_template("{wide_msg}")
        .unwrap_or_else(|_| ProgressStyle::default_spinner());
    let live = if out.json { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
    let live = live.with_style(style).with_finish(ProgressFinish::AndClear);
    let (mut logged_at, mut was_waiting) = (Instant::now(), false);
    move |progress| {
        let line = match &progress {
            Progress::Step { step, steps, share, adds, skipped } => {
                let what = match &adds[..] {
                    _ if *skipped => "adds nobody, so it is skipped".into(),
                    [] => "they are in already".into(),
                    adds => format!("adding {}", names(adds)),
                };
                was_waiting = false;
                format!("step {step} of {steps} ({share}): {what}")
            }
            Progress::Acknowledged { acks } => format!("  {acks}"),
            Progress::Replaced { adds } => format!("  canaries have left; adding {}", names(adds)),
            Progress::Blind { reason } => {
                format!("  not watching, so this time does not count: {}", Printable(reason))
            }
            Progress::Passed { health } => {
                let is_judged = health.rules.iter().all(|rule| rule.verdict != Verdict::NoShadow);
                format!("  {}: {health}", if is_judged { "healthy" } else { "going on" })
            }
            Progress::Reverted { acks } => format!("  back on the stable rules: {acks}"),
            Progress::Baking { seconds_left, health } => {
                let is_waiting = *seconds_left == 0 && health.concerns().next().is_some();
                let line = match is_waiting {
                    true => format!("  waiting for more calls: {health}"),
                    false => format!("  {seconds_left} s left: {health}"),
                };
                let begins_to_wait = is_waiting && !std::mem::replace(&mut was_waiting, true);
                if !begins_to_wait && (!live.is_hidden() || logged_at.elapsed() < LOG_EVERY) {
                    return live.set_message(line);
                }
                if begins_to_wait { format!("{line}\n{WAITING_ADVICE}") } else { line }
            }
            _ => return,
        };
        logged_at = Instant::now();
        live.set_message("");
        live.suspend(|| _ = out.result(&progress, || line));
    }
}

/// The options with which an operator can overrule a verdict.
pub fn advice(failure: &Failure) -> Option<String> {
    let quoted = |name: &str| format!("'{}'", Printable(&name.replace('\'', r"'\''")));
    match failure {
        Failure::Harm { finding } => match finding.verdict {
            Verdict::Harm(excess) if excess.measure == Measure::Blocks => Some(format!(
                "if this rule is meant to block more, say by how many points at most: --max-block-increase {}",
                quoted(&format!("{}=100", finding.name))
            )),
            _ => None,
        },
        Failure::Unproven { findings } => {
            let lacks_calls = |one: &&Assessment| {
                matches!(one.verdict, Verdict::TooFewCalls | Verdict::NoBaseline)
            };
            let options = findings
                .iter()
                .filter(lacks_calls)
                .map(|one| format!("--accept {}", quoted(&one.name)));
            let options = options.reduce(|all, one| format!("{all} {one}"))?;
            Some(format!(
                "give it a longer --max-wait or more canaries, or do without those calls: {options}"
            ))
        }
        _ => None,
    }
}
