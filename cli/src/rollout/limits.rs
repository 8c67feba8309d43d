//! The options that set what a guard takes for harm.

use clap::Args;
use rulecast::control::Limits;

#[derive(Args)]
#[command(next_help_heading = "What counts as harm")]
pub struct LimitOptions {
    /// By how many percentage points a changed rule may block more; RULE=POINTS is for that rule alone [default: 5]
    #[arg(long, value_name = "[RULE=]POINTS", value_parser = points_of_rule)]
    max_block_increase: Vec<(Option<String>, f64)>,
    /// By how many percentage points more calls may fail, of any resource
    #[arg(long, value_name = "POINTS", default_value_t = Limits::default().errors, value_parser = points)]
    max_error_increase: f64,
    /// By what factor the median latency of any resource, and its p95 and p99, may grow
    #[arg(long, value_name = "FACTOR", default_value_t = Limits::default().latency, value_parser = factor)]
    max_latency_factor: f64,
    /// The calls of each changed rule that are enough for a step [default: as many as rule out harm]
    #[arg(long, value_name = "N")]
    min_calls: Option<u64>,
    /// A changed rule that may pass with too few calls, by the name that the guard gives it
    #[arg(long, value_name = "RULE")]
    accept: Vec<String>,
}

impl From<LimitOptions> for Limits {
    fn from(options: LimitOptions) -> Self {
        let mut limits = Self {
            errors: options.max_error_increase,
            latency: options.max_latency_factor,
            min_calls: options.min_calls,
            accepted: options.accept.into_iter().collect(),
            ..Self::default()
        };
        for (rule, points) in options.max_block_increase {
            match rule {
                Some(rule) => _ = limits.blocks_by_rule.insert(rule, points),
                None => limits.blocks = points,
            }
        }
        limits
    }
}

fn points(text: &str) -> Result<f64, &'static str> {
    let points = text.trim_end_matches('%').parse().ok();
    points
        .filter(|points| (0.0..=100.0).contains(points))
        .ok_or("it must be one number of points, from 0 to 100")
}

fn points_of_rule(text: &str) -> Result<(Option<String>, f64), &'static str> {
    let (rule, number) =
        text.rsplit_once('=').map_or((None, text), |(rule, number)| (Some(rule), number));
    let points =
        points(number).or(Err("it must be points from 0 to 100, as in 10 or createOrder=100"))?;
    Ok((rule.map(Into::into), points))
}

fn factor(text: &str) -> Result<f64, &'static str> {
    let factor = text.trim_end_matches('x').parse().ok();
    factor
        .filter(|factor| (1.0..=1e6).contains(factor))
        .ok_or("it must be a factor from 1, such as 2")
}
