//! The commands that only read rules: `check`, `get` and `diff`.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, bail, ensure};
use clap::{Args, error::ErrorKind};
use rulecast::{
    control::{Control, Document},
    diff::Printable,
    read::{Diagnostic, MAX_DOCUMENT_BYTES, Parsed},
    rule::{Kind, Rules},
};

use crate::{
    change,
    options::RuleFile,
    output::{self, Output, counted, printable_json},
    progress,
};

#[derive(Args)]
#[command(
    override_usage = "rulecast check <KIND> <FILE> [OPTIONS]\n       rulecast check <DIR> [OPTIONS]"
)]
pub struct CheckOptions {
    /// The kind of rule, such as flow; or a tree of APP/ENV/KIND.yaml
    #[arg(value_name = "KIND|DIR")]
    pub subject: PathBuf,
    /// A JSON or YAML file, or - for standard input
    file: Option<PathBuf>,
    /// Exit with 1 on a warning too
    #[arg(long)]
    pub strict: bool,
}

impl CheckOptions {
    /// The one file to check, or none for a tree.
    pub fn rule_file(&self) -> Result<Option<RuleFile>, clap::Error> {
        match (self.subject.to_string_lossy().parse::<Kind>(), self.file.clone()) {
            (Ok(kind), Some(file)) => Ok(Some(RuleFile { kind, file })),
            (Err(error), Some(_)) => Err(clap::Error::raw(ErrorKind::InvalidValue, error)),
            (Ok(kind), None) if !self.subject.is_dir() => Err(clap::Error::raw(
                ErrorKind::MissingRequiredArgument,
                format!("name the file of {kind} rules to check"),
            )),
            (_, None) => Ok(None),
        }
    }
}

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| anyhow!("{}: {error}", path.display()))?))
}

/// Reads a rule file that is to be written, and prints its warnings.
pub fn read_rules(kind: Kind, path: &Path) -> Result<Rules> {
    Ok(read_with(Rules::read_for_writing, kind, path)?.value)
}

/// [`read_rules`], taking all that an instance takes.
pub fn read_as_instance(kind: Kind, path: &Path) -> Result<Rules> {
    Ok(read_with(Rules::read, kind, path)?.value)
}

type Reader = fn(Kind, &[u8]) -> Result<Parsed<Rules>, Diagnostic>;

fn read_with(reader: Reader, kind: Kind, path: &Path) -> Result<Parsed<Rules>> {
    let name = path.display();
    let mut bytes = Vec::new();
    // One byte over the limit is enough to be refused.
    let mut bounded = open(path)?.take(MAX_DOCUMENT_BYTES as u64 + 1);
    bounded.read_to_end(&mut bytes).map_err(|error| anyhow!("{name}: {error}"))?;
    let shown = progress::show("reading the rules");
    let parsed = reader(kind, &bytes).map_err(|error| anyhow!("{name}: {error}"))?;
    drop(shown);
    warn(name, &parsed.warnings);
    Ok(parsed)
}

pub fn warn(document: impl Display, warnings: &[Diagnostic]) {
    for warning in warnings {
        output::remark("warning", format_args!("{document}: {warning}"));
    }
}

pub fn require_no_warnings(strict: bool, warnings: usize) -> Result<()> {
    ensure!(!strict || warnings == 0, "{}, and --strict allows none", counted(warnings, "warning"));
    Ok(())
}

pub fn check(RuleFile { kind, file }: &RuleFile, strict: bool, out: Output) -> Result<()> {
    let Parsed { value: rules, warnings } = read_with(Rules::read_for_writing, *kind, file)?;
    require_no_warnings(strict, warnings.len())?;
    if out.json {
        return output::print(&*printable_json(&rules.to_json()));
    }
    let (name, found) = (file.to_string_lossy(), counted(rules.len(), &format!("{kind} rule")));
    output::print(&format!("{}: ok, {found}\n", Printable(&name)))
}

pub async fn get(control: &Control, kind: Kind, raw: bool) -> Result<()> {
    let Some(document) = control.get(kind).await? else {
        let key = control.layout().key(kind);
        let why: String =
            control.explain_missing(kind).await.iter().map(|why| format!("; {why}")).collect();
        bail!("{key} does not exist{why}");
    };
    let key = document.key.clone();
    if raw {
        return print_raw(&document);
    }
    let parsed =
        (document.rules).map_err(|error| anyhow!("{key}: {error} (--raw shows the text)"))?;
    warn(key, &parsed.warnings);
    output::print(&*printable_json(&parsed.value.to_json()))
}

/// The exact bytes for a file or a pipe, and text that cannot drive it for a terminal.
fn print_raw(document: &Document) -> Result<()> {
    if !io::IsTerminal::is_terminal(&io::stdout()) {
        return output::print(&*document.bytes);
    }
    let line = |line: &str| format!("{}\n", Printable(&line.replace('\t', "    ")));
    output::print(&document.text.lines().map(line).collect::<String>())
}

pub async fn diff(control: &Control, file: &RuleFile, exit_code: bool, out: Output) -> Result<()> {
    let rules = read_rules(file.kind, &file.file)?;
    let plan = progress::during(change::COMPARING, control.compare(&rules)).await?;
    let printed = out.result(&plan.changes, || change::describe(&plan, out));
    ensure!(!exit_code || !plan.differs(), "{} differs from {}", file.file.display(), plan.key);
    printed
}
