//! The `resource` attribute. Use it through the `rulecast` crate.

mod expand;
mod options;
mod shape;
#[cfg(test)]
mod tests;

use proc_macro::TokenStream;
use quote::ToTokens;

/// Puts each call of a function through the rules. The counterpart of Java's `@SentinelResource`.
///
/// ```text
/// #[resource("getItem", engine = self.rulecast, args(id), block_handler = |_| Ok(Item::cached(id)))]
/// async fn get_item(&self, id: u64) -> Result<Item, Error> { ... }
/// ```
///
/// | Option | Meaning |
/// |---|---|
/// | `"name"`, first | The resource. It is the function's name unless given. |
/// | `engine = EXPR` | Required: a `Rulecast` or an `Engine`, or anything that dereferences to one. |
/// | `args(EXPR, ...)` | The arguments, for hot-parameter rules. Each is `ToArg`. |
/// | `origin = EXPR`, `context = EXPR` | The caller, and the entrance of the call chain. |
/// | `count = EXPR` | The tokens that a call takes. |
/// | `inbound` | System rules cover it. |
/// | `on_drop = cancelled` | Dropping the future unfinished is no error, as for the loser of a `select!`. Nor is a timeout around it. |
/// | `block_handler = HANDLER` | Is given the `Blocked`, and returns in the function's place. |
/// | `fallback = HANDLER` | Is given the function's error, once that is counted, and returns in its place. |
///
/// An `Err` or a panic counts as an error for circuit breakers. So does a future that is dropped
/// unfinished, as by a timeout, unless the call is `inbound`, has `on_drop = cancelled`, or is
/// dropped as part of such a call.
/// Without a `block_handler`, a blocked call gives `Err(blocked.into())`, which a `fallback` sees
/// too.
///
/// Expressions can use the function's parameters. A handler is a function or a closure; in an
/// `async fn` it may be an `async` closure. It also works under `#[async_trait]`.
#[proc_macro_attribute]
pub fn resource(options: TokenStream, item: TokenStream) -> TokenStream {
    match expand(options.into(), item.clone().into()) {
        Ok(function) => function.into_token_stream().into(),
        // The item stays, so that its callers add no errors of their own.
        Err(error) => [error.into_compile_error().into(), item].into_iter().collect(),
    }
}

fn expand(
    options: proc_macro2::TokenStream,
    item: proc_macro2::TokenStream,
) -> syn::Result<syn::ItemFn> {
    let misplaced = |error: syn::Error| {
        syn::Error::new(error.span(), "`resource` goes on a function that has a body")
    };
    expand::guard(&syn::parse2(options)?, syn::parse2(item).map_err(misplaced)?)
}
