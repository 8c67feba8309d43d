//! The names that Limitador's disk storage takes from `rocksdb`, with no database behind them.
//!
//! Limitador's Redis storage compiles only with the disk storage's feature, which would build all
//! of RocksDB. The benchmark never opens a disk storage.

use std::{io, iter::Empty};

pub use io::Error;

/// Limitador compares an error's kind with these.
#[expect(non_snake_case, non_upper_case_globals, reason = "it stands for an enum")]
pub mod ErrorKind {
    pub use std::io::ErrorKind::TimedOut;
    pub const TryAgain: std::io::ErrorKind = std::io::ErrorKind::WouldBlock;
}

pub enum CompactionDecision {
    Keep,
    Remove,
}

pub enum DBCompressionType {
    None,
    Bz2,
}

pub enum IteratorMode {
    Start,
}

#[derive(Default)]
pub struct Options;

type Merge = fn(&[u8], Option<&[u8]>, Vec<&[u8]>) -> Option<Vec<u8>>;

impl Options {
    pub fn create_if_missing(&mut self, _: bool) {}
    pub fn set_compression_type(&mut self, _: DBCompressionType) {}
    pub fn set_compaction_filter(&mut self, _: &str, _: fn(u32, &[u8], &[u8]) -> CompactionDecision) {}
    pub fn set_merge_operator_associative(&mut self, _: &str, _: Merge) {}
}

/// Has no value, so no database can exist.
pub enum MultiThreaded {}

pub struct DBWithThreadMode<Mode>(Mode);

pub type DB = DBWithThreadMode<MultiThreaded>;

type Entries = Empty<io::Result<(Box<[u8]>, Box<[u8]>)>>;

impl DB {
    pub fn open(_: &Options, _: impl Sized) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn get(&self, _: impl Sized) -> io::Result<Option<Vec<u8>>> {
        match self.0 {}
    }

    pub fn merge(&self, _: impl Sized, _: impl Sized) -> io::Result<()> {
        match self.0 {}
    }

    pub fn delete(&self, _: impl Sized) -> io::Result<()> {
        match self.0 {}
    }

    pub fn iterator(&self, _: IteratorMode) -> Entries {
        match self.0 {}
    }

    pub fn prefix_iterator(&self, _: impl Sized) -> Entries {
        match self.0 {}
    }
}
