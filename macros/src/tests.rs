//! The messages for an attribute that is used wrongly.

use quote::quote;

fn error(options: proc_macro2::TokenStream, function: proc_macro2::TokenStream) -> String {
    crate::expand(options, function).map(drop).unwrap_err().to_string()
}

#[test]
fn each_mistake_is_named() {
    for (options, expected) in [
        (quote!("a"), "say which engine"),
        (quote!(" ", engine = e), "must not be blank"),
        (quote!(engine = e, blockHandler = h), "unknown option `blockHandler`; there are engine,"),
        (quote!(engine = e, inbound, inbound), "`inbound` is given twice"),
        (quote!(engine = e, on_drop = error), "expected `cancelled`"),
        (quote!(engine = e, on_drop = cancelled), "`on_drop` needs an `async fn`"),
        (quote!(engine = e, fallback = async |_| 1), "needs an `async fn`"),
    ] {
        assert!(
            error(
                options,
                quote!(
                    fn f() {}
                )
            )
            .contains(expected),
            "{expected}"
        );
    }
    assert!(
        error(
            quote!(engine = e),
            quote!(
                struct S;
            )
        )
        .contains("goes on a function")
    );
    assert!(
        error(
            quote!(engine = e),
            quote!(
                const fn f() {}
            )
        )
        .contains("`const fn`")
    );
}
