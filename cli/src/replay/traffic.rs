//! Reading a file of recorded traffic, one request at a time.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    path::Path,
};

use anyhow::{Result, anyhow};
use encoding_rs_io::DecodeReaderBytesBuilder;
use foldhash::HashMap;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::request::{Reader, Request};
use crate::{documents, output};

const MAX_LINE_BYTES: u64 = 1 << 20;
const MAX_INSTANCES: usize = 10_000;

/// Gives `each` every request, with the number of its instance: from 0, in order of appearance.
///
/// An error names the line, unless it is one of the output.
pub fn read(
    path: &Path,
    shows_progress: bool,
    mut each: impl FnMut(&Request<'_>, u32) -> Result<()>,
) -> Result<()> {
    let progress = if shows_progress { progress_bar(path) } else { ProgressBar::hidden() };
    let bytes = progress.wrap_read(documents::open(path)?);
    let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
    let mut traffic = BufReader::with_capacity(1 << 16, text);
    let (mut reader, mut line) = (Reader::default(), String::new());
    let mut instances = Names::new("instances", MAX_INSTANCES);

    for number in 1_u64.. {
        let located = |error| anyhow!("{}: line {number}: {error}", path.display());
        line.clear();
        match (&mut traffic).take(MAX_LINE_BYTES).read_line(&mut line) {
            Ok(0) => break,
            Ok(length) if length as u64 == MAX_LINE_BYTES => {
                return Err(located("it is longer than 1 MiB; write one request a line".into()));
            }
            Ok(_) => {}
            Err(error) => return Err(located(error.to_string())),
        }
        let Some(request) = reader.read(&line).map_err(located)? else { continue };
        let taken = instances.number(request.instance()).and_then(|own| each(&request, own));
        taken.map_err(|error| match error.is::<output::ReaderLeft>() {
            true => error,
            false => located(error.to_string()),
        })?;
    }
    progress.finish_and_clear();
    for field in reader.unknown_fields {
        output::remark(
            "warning",
            format_args!("the field {field:?} of the traffic means nothing here"),
        );
    }
    Ok(())
}

/// It draws only on a terminal.
fn progress_bar(path: &Path) -> ProgressBar {
    let size = fs::metadata(path).map_or(0, |file| file.len());
    if size == 0 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::new(size).with_finish(ProgressFinish::AndClear);
    bar.with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
}

/// Numbers names from 0, in order of appearance, up to a limit.
pub struct Names {
    numbers: HashMap<Box<str>, u32>,
    bytes: usize,
    what: &'static str,
    most: usize,
}

impl Names {
    const MAX_BYTES: usize = 4 << 20;

    pub fn new(what: &'static str, most: usize) -> Self {
        Self { numbers: HashMap::default(), bytes: 0, what, most }
    }

    pub fn number(&mut self, name: &str) -> Result<u32> {
        if let Some(&number) = self.numbers.get(name) {
            return Ok(number);
        }
        let (Self { what, most, .. }, number) = (&*self, self.numbers.len());
        if number == *most || self.bytes + name.len() > Self::MAX_BYTES {
            return Err(anyhow!("there are more than {most} {what}, or 4 MiB of their names"));
        }
        self.bytes += name.len();
        self.numbers.insert(name.into(), number as u32);
        Ok(number as u32)
    }

    /// Each name at the index of its number.
    pub fn into_list(self) -> Vec<Box<str>> {
        let mut names = Vec::from_iter(self.numbers);
        names.sort_unstable_by_key(|(_, number)| *number);
        names.into_iter().map(|(name, _)| name).collect()
    }
}
