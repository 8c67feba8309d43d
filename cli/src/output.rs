//! Results go to stdout, as text or JSON, and everything else to stderr.

use std::{
    borrow::Cow,
    fmt::Display,
    io::{self, BufWriter, Write},
};

use anyhow::Result;
use rulecast::diff::Printable;
pub use rulecast::internal::time;
use serde::Serialize;

/// How many names a sentence lists before it counts the rest.
const LISTED: usize = 12;

/// Whatever read the output has closed it, as `head` does.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ReaderLeft;

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    /// Whether a long diff is listed whole.
    pub full_diff: bool,
}

impl Output {
    /// Prints one result, in whichever form was asked for.
    pub fn result(self, json: &impl Serialize, text: impl FnOnce() -> String) -> Result<()> {
        if !self.json {
            return print(&format!("{}\n", text().trim_end_matches('\n')));
        }
        let mut stdout = BufWriter::with_capacity(1 << 16, PrintableJson(io::stdout().lock()));
        serde_json::to_writer(&mut stdout, json).map_err(|error| write_error(error.into()))?;
        stdout.write_all(b"\n").and_then(|()| stdout.flush()).map_err(write_error)
    }

    /// Prints text for people on the way to a result. A write goes on even if nobody reads it.
    pub fn narrate(self, text: impl Display) {
        let _ = if self.json {
            writeln!(io::stderr(), "{text}")
        } else {
            writeln!(io::stdout(), "{text}")
        };
    }
}

/// Passes JSON on as [`printable_json`]. Each write is to be of whole characters.
struct PrintableJson<W>(W);

impl<W: Write> Write for PrintableJson<W> {
    fn write(&mut self, json: &[u8]) -> io::Result<usize> {
        let printable = printable_json(str::from_utf8(json).map_err(io::Error::other)?);
        self.0.write_all(printable.as_bytes()).map(|()| json.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The same JSON, with the characters escaped that JSON allows and a terminal would obey.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    // JSON itself escapes those that come before DEL.
    if json.bytes().fold(0, u8::max) < 0x7f {
        return json.into();
    }
    let mut printable = String::with_capacity(json.len());
    for c in json.chars() {
        if c != '\n' && Printable::escapes(c) {
            printable += &format!("\\u{:04x}", u32::from(c));
        } else {
            printable.push(c);
        }
    }
    printable.into()
}

pub fn print(text: &(impl AsRef<[u8]> + ?Sized)) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()).map_err(write_error)
}

pub fn write_error(error: io::Error) -> anyhow::Error {
    if error.kind() == io::ErrorKind::BrokenPipe { ReaderLeft.into() } else { error.into() }
}

/// Prints `label: message` on stderr.
pub fn remark(label: &str, message: impl Display) {
    let line = format!("{label}: {}\n", Printable(&message.to_string()));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Rows with their columns lined up. No cell can drive the terminal.
pub fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut aligned = tabwriter::TabWriter::new(Vec::new());
    for row in std::iter::once(header.map(String::from)).chain(rows) {
        let _ = writeln!(aligned, "{}", row.map(|cell| Printable(&cell).to_string()).join("\t"));
    }
    let aligned = aligned.into_inner().unwrap_or_default();
    String::from_utf8_lossy(&aligned).lines().flat_map(|line| [line.trim_end(), "\n"]).collect()
}

/// `a, b and 3 more`.
pub fn names(names: &[String]) -> String {
    let listed = Printable(&names[..names.len().min(LISTED)].join(", ")).to_string();
    match names.len().saturating_sub(LISTED) {
        0 => listed,
        more => format!("{listed} and {more} more"),
    }
}

/// `1 rule`, `2 rules`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
