//! The commands that only read rules: `check`, `get` and `diff`.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Result, anyhow, bail};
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
};

/// A file, or standard input for `-`.
pub fn open(path: &Path) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(|error| anyhow!("{}: {error}", path.display()))?))
}

/// Reads a rule file that is to be written, and prints its warnings.
pub fn read_rules(kind: Kind, path: &Path) -> Result<Rules> {
    read_with(Rules::read_for_writing, kind, path)
}

/// [`read_rules`], taking all that an instance takes.
pub fn read_as_instance(kind: Kind, path: &Path) -> Result<Rules> {
    read_with(Rules::read, kind, path)
}

type Reader = fn(Kind, &[u8]) -> Result<Parsed<Rules>, Diagnostic>;

fn read_with(reader: Reader, kind: Kind, path: &Path) -> Result<Rules> {
    let name = path.display();
    let mut bytes = Vec::new();
    // One byte over the limit is enough to be refused.
    let mut bounded = open(path)?.take(MAX_DOCUMENT_BYTES as u64 + 1);
    bounded.read_to_end(&mut bytes).map_err(|error| anyhow!("{name}: {error}"))?;
    let parsed = reader(kind, &bytes).map_err(|error| anyhow!("{name}: {error}"))?;
    parsed
        .warnings
        .iter()
        .for_each(|warning| output::remark("warning", format_args!("{name}: {warning}")));
    Ok(parsed.value)
}

pub fn check(RuleFile { kind, file }: &RuleFile, out: Output) -> Result<()> {
    let rules = read_rules(*kind, file)?;
    if out.json {
        return output::print(&printable_json(&rules.to_json()));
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
    parsed
        .warnings
        .iter()
        .for_each(|warning| output::remark("warning", format_args!("{key}: {warning}")));
    output::print(&printable_json(&parsed.value.to_json()))
}

/// The exact bytes for a file or a pipe, and text that cannot drive it for a terminal.
fn print_raw(document: &Document) -> Result<()> {
    if !io::IsTerminal::is_terminal(&io::stdout()) {
        return output::print(&*document.bytes);
    }
    let line = |line: &str| format!("{}\n", Printable(&line.replace('\t', "    ")));
    output::print(&document.text.lines().map(line).collect::<String>())
}

pub async fn diff(control: &Control, file: &RuleFile, out: Output) -> Result<()> {
    let plan = control.compare(&read_rules(file.kind, &file.file)?).await?;
    out.result(&plan.changes, || change::describe(&plan))
}
