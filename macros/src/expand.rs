//! Wrapping a function's body in an entry.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{
    Block, Error, Expr, Ident, ItemFn, ReturnType, Type, ext::IdentExt, parse_quote,
    spanned::Spanned,
};

use crate::{
    options::Options,
    shape::{async_tail, future_output, nameable},
};

pub fn guard(options: &Options, mut function: ItemFn) -> syn::Result<ItemFn> {
    if let Some(constness) = function.sig.constness {
        return Err(Error::new(constness.span, "a `const fn` cannot be a resource"));
    }
    let name = (options.name.as_ref())
        .map_or_else(|| function.sig.ident.unraw().to_string(), syn::LitStr::value);
    let (is_async, output) = (function.sig.asyncness.is_some(), &function.sig.output);
    match future_output(output).filter(|_| !is_async) {
        // The call lasts as long as its future, not as long as making that takes.
        Some(output) => {
            let body = async_tail(&mut function.block).ok_or_else(|| {
                let message = "make this an `async fn`, or end it in an `async move` block";
                Error::new(function.sig.ident.span(), message)
            })?;
            *body = wrap(options, &name, true, &nameable(output), body)?;
        }
        None => {
            let output = match output {
                ReturnType::Type(_, output) => nameable((**output).clone()),
                ReturnType::Default => parse_quote!(()),
            };
            *function.block = wrap(options, &name, is_async, &output, &function.block)?;
        }
    }
    Ok(function)
}

fn wrap(
    options: &Options,
    name: &str,
    is_async: bool,
    output: &Type,
    body: &Block,
) -> syn::Result<Block> {
    // Names that the function's own code cannot see, or shadow.
    let [entry, result, cause] =
        ["entry", "result", "cause"].map(|name| Ident::new(name, Span::mixed_site()));
    let enter = enter(options, name, is_async);

    let watched = match options.on_drop {
        None => quote!(#entry),
        Some(_) if is_async => quote! {{
            let mut #entry = #entry;
            #entry.set_outcome(::rulecast::Outcome::Cancelled);
            #entry
        }},
        Some(word) => return Err(Error::new(word.span, "`on_drop` needs an `async fn`")),
    };
    // The entry of a plain function stays where it is, since moving it would take a tenth of a call.
    let (declared, bound) = match is_async {
        true => (quote!(#entry), quote!(#entry)),
        false => (quote!(mut #entry), quote!(ref mut #entry)),
    };
    let run = if is_async {
        quote! {
            let (#result, mut #entry): (#output, _) =
                ::rulecast::internal::macro_support::Watched::new(#watched, async {
                // An async block has no other way to state the type of its `return` and `?`.
                #[allow(unreachable_code, clippy::diverging_sub_expression, clippy::let_unit_value)]
                if false {
                    let #result: #output = ::core::unreachable!();
                    return #result;
                }
                #body
            })
            .await;
        }
    } else {
        quote!(let #result = ::rulecast::internal::macro_support::run::<#output>(|| #body);)
    };
    let on_block = match &options.block_handler {
        Some(handler) => {
            let handled = handle(handler, &cause, is_async)?;
            quote!(return #handled)
        }
        None => quote_spanned! {output.span()=>
            <#output as ::rulecast::internal::macro_support::FromBlocked>::from_blocked(#cause)
        },
    };
    let finish = match &options.fallback {
        Some(handler) => {
            let handled = handle(handler, &cause, is_async)?;
            quote_spanned! {handler.span()=>
                match #result {
                    ::core::result::Result::Err(#cause) => #handled,
                    #result => #result,
                }
            }
        }
        None => quote!(#result),
    };

    Ok(parse_quote! {{
        let #result: #output = {
            let #declared = #enter;
            match #entry {
                ::core::result::Result::Ok(#bound) => {
                    #run
                    #entry.set_outcome({
                        #[allow(unused_imports)]
                        use ::rulecast::internal::macro_support::{PlainOutcome as _, ResultOutcome as _};
                        (&::rulecast::internal::macro_support::Returned(&#result)).outcome()
                    });
                    #result
                }
                ::core::result::Result::Err(#cause) => #on_block,
            }
        };
        #finish
    }})
}

/// An expression that gives the entry or the block, and leaves nothing borrowed.
fn enter(options: &Options, name: &str, is_async: bool) -> TokenStream {
    let args = options.args.iter();
    let args = args.map(|arg| quote_spanned!(arg.span()=> ::rulecast::ToArg::to_arg(&#arg)));
    let (origin, context, count) =
        (options.origin.iter(), options.context.iter(), options.count.iter());
    let inbound = options.inbound.then(|| quote!(.inbound()));
    let call = quote! {
        ::rulecast::Call::new(#name)
            .args(&[#(#args),*])
            #(.origin(&#origin))* #(.context(&#context))* #(.count(#count))* #inbound
    };
    let engine = &options.engine;
    match is_async {
        true => quote!(::rulecast::Engine::entry_async(&#engine, #call).await),
        false => quote!(::rulecast::Engine::entry(&#engine, #call)),
    }
}

fn handle(handler: &Expr, cause: &Ident, in_async_fn: bool) -> syn::Result<TokenStream> {
    let span = handler.span();
    match handler {
        Expr::Closure(closure) if closure.asyncness.is_some() && !in_async_fn => {
            Err(Error::new(span, "an async handler needs an `async fn`"))
        }
        Expr::Closure(closure) if closure.asyncness.is_some() => Ok(
            quote_spanned!(span=> ::rulecast::internal::macro_support::handle_async(#cause, #handler).await),
        ),
        _ => {
            Ok(quote_spanned!(span=> ::rulecast::internal::macro_support::handle(#cause, #handler)))
        }
    }
}
