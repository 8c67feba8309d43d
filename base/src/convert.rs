//! Turning text into values, and back.

use crate::Diagnostic;

/// Any error.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Turns an `S` into a `T`: text into a value for reading, and a value into text for writing.
///
/// A closure `|text: &str| -> Result<T, E>` is one.
pub trait Converter<S: ?Sized, T>: Send + Sync + 'static {
    /// Converts, or says why not. A source keeps its last good value when this fails.
    fn convert(&self, source: &S) -> Result<T, BoxError>;

    /// Converts, and also says what looked wrong.
    fn convert_with_warnings(&self, source: &S) -> Result<Parsed<T>, BoxError> {
        Ok(Parsed { value: self.convert(source)?, warnings: Vec::new() })
    }

    /// Whether `source`, which gave `new`, may be only the first part of what is being written,
    /// so that something in `old` would be lost by applying it at once.
    fn may_be_unfinished(&self, _source: &S, _new: &T, _old: &T) -> bool {
        false
    }
}

impl<S: ?Sized, T, E, F> Converter<S, T> for F
where
    F: Fn(&S) -> Result<T, E> + Send + Sync + 'static,
    E: Into<BoxError>,
{
    fn convert(&self, source: &S) -> Result<T, BoxError> {
        self(source).map_err(Into::into)
    }
}

/// A value that was read, and what looked wrong about it.
#[derive(Clone, Debug, PartialEq)]
pub struct Parsed<T> {
    /// The value.
    pub value: T,
    /// Fields that are unknown or have no effect.
    pub warnings: Vec<Diagnostic>,
}

impl<T> Parsed<T> {
    /// Converts the value, keeping the warnings.
    pub fn map<U>(self, convert: impl FnOnce(T) -> U) -> Parsed<U> {
        Parsed { value: convert(self.value), warnings: self.warnings }
    }
}
