//! What a store supplies to get Sentinel's constructor for one key.

use std::{convert::Infallible, marker::PhantomData};

use super::{ReadStore, url::UrlError};

/// A store in which Sentinel names a document by an address and a key.
pub trait Locate: ReadStore + Sized {
    /// The store at `address`, and what `key`, as Java's source takes it, is called there.
    fn locate<'k>(address: &str, key: &'k str) -> Result<(Self, &'k str), UrlError>;
}

/// Sentinel's data source for one key of the store `S`. It only has constructors.
#[derive(Debug)]
pub struct OneKey<S>(PhantomData<S>, Infallible);
