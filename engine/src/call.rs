use crate::{arg::Arg, http::HttpRequest};

/// Java's name for the context of a call that names none.
const DEFAULT_CONTEXT: &str = "sentinel_default_context";

/// What a call says about itself. A plain `&str` converts into one.
///
/// ```
/// # use rulecast_engine::{Call, Engine};
/// # let engine = Engine::new();
/// let entry = engine.entry(Call::new("getItem").origin("billing").args(&[42.into()]).inbound());
/// # assert!(entry.is_ok());
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
#[non_exhaustive]
pub struct Call<'a> {
    /// The resource's name.
    pub resource: &'a str,
    /// The caller; empty if unknown.
    pub origin: &'a str,
    /// The entrance of the call chain; empty for the default one.
    pub context: &'a str,
    /// The arguments, for hot-parameter rules.
    pub args: &'a [Arg<'a>],
    /// How many tokens it takes.
    pub count: u32,
    /// Whether system rules cover it.
    pub inbound: bool,
    /// Whether it may wait for a token of the next half-second; see [`prioritized`](Self::prioritized).
    pub prioritized: bool,
    pub(crate) request: Option<&'a dyn HttpRequest>,
    pub(crate) resource_hash: Option<u64>,
    /// Whether the name may be junk, which is not to be listed unless a rule covers it.
    pub(crate) is_doubtful: bool,
}

impl<'a> Call<'a> {
    /// One outbound call of `resource`.
    #[inline]
    pub fn new(resource: &'a str) -> Self {
        Self {
            resource,
            origin: "",
            context: "",
            args: &[],
            count: 1,
            inbound: false,
            prioritized: false,
            request: None,
            resource_hash: None,
            is_doubtful: false,
        }
    }

    /// Names the caller, for `limitApp` and authority rules.
    #[inline]
    pub fn origin(self, origin: &'a str) -> Self {
        Self { origin, ..self }
    }

    /// Names the entrance of the call chain, for chain rules.
    #[inline]
    pub fn context(self, context: &'a str) -> Self {
        Self { context, ..self }
    }

    /// Gives the arguments.
    #[inline]
    pub fn args(self, args: &'a [Arg<'a>]) -> Self {
        Self { args, ..self }
    }

    /// Takes `count` tokens at once.
    #[inline]
    pub fn count(self, count: u32) -> Self {
        Self { count, ..self }
    }

    /// Marks the call as one that this service received, which system rules cover.
    #[inline]
    pub fn inbound(self) -> Self {
        Self { inbound: true, ..self }
    }

    /// Where a QPS flow rule would reject the call, lets it take a token of the next half-second and
    /// wait for that, ahead of ordinary calls. Java's `entryWithPriority`.
    #[inline]
    pub fn prioritized(self) -> Self {
        Self { prioritized: true, ..self }
    }

    /// Gives the request whose values gateway rules limit.
    #[inline]
    pub(crate) fn request(self, request: &'a dyn HttpRequest) -> Self {
        Self { request: Some(request), ..self }
    }

    /// The argument at a rule's `paramIdx`, which counts from the end when it is negative.
    #[inline]
    pub(crate) fn arg(&self, index: i32) -> Option<&'a Arg<'a>> {
        let start = if index < 0 { self.args.len() } else { 0 };
        self.args.get(start.checked_add_signed(index as isize)?)
    }

    /// The context as rules name it.
    pub(crate) fn context_or_default(&self) -> &'a str {
        if self.context.is_empty() { DEFAULT_CONTEXT } else { self.context }
    }
}

impl<'a, T: AsRef<str> + ?Sized> From<&'a T> for Call<'a> {
    #[inline]
    fn from(resource: &'a T) -> Self {
        Self::new(resource.as_ref())
    }
}
