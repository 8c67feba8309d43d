//! What stands between the attribute's brackets.

use proc_macro2::Span;
use syn::{
    Error, Expr, Ident, LitStr, Token, parenthesized,
    parse::{Parse, ParseStream},
};

const OPTIONS: &str =
    "engine, args, origin, context, count, inbound, on_drop, block_handler and fallback";

mod keyword {
    syn::custom_keyword!(cancelled);
}

pub struct Options {
    pub name: Option<LitStr>,
    pub engine: Expr,
    pub args: Vec<Expr>,
    pub origin: Option<Expr>,
    pub context: Option<Expr>,
    pub count: Option<Expr>,
    pub inbound: bool,
    /// The word `cancelled`, if `on_drop` is given.
    pub on_drop: Option<keyword::cancelled>,
    pub block_handler: Option<Expr>,
    pub fallback: Option<Expr>,
}

impl Parse for Options {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let name: Option<LitStr> = input.parse()?;
        if let Some(name) = &name {
            if name.value().trim().is_empty() {
                return Err(Error::new(name.span(), "the resource's name must not be blank"));
            }
            separator(input)?;
        }
        let (mut args, mut inbound, mut on_drop, mut seen) = (Vec::new(), false, None, Vec::new());
        let [mut engine, mut origin, mut context, mut count, mut block_handler, mut fallback] =
            Default::default();
        while !input.is_empty() {
            let option: Ident = input.parse()?;
            if seen.contains(&option) {
                return Err(Error::new(option.span(), format!("`{option}` is given twice")));
            }
            match option.to_string().as_str() {
                "engine" => engine = value(input)?,
                "origin" => origin = value(input)?,
                "context" => context = value(input)?,
                "count" => count = value(input)?,
                "block_handler" => block_handler = value(input)?,
                "fallback" => fallback = value(input)?,
                "on_drop" => on_drop = value(input)?,
                "inbound" => inbound = true,
                "args" => {
                    let list;
                    parenthesized!(list in input);
                    args.extend(list.parse_terminated(Expr::parse, Token![,])?);
                }
                _ => {
                    let message = format!("unknown option `{option}`; there are {OPTIONS}");
                    return Err(Error::new(option.span(), message));
                }
            }
            seen.push(option);
            separator(input)?;
        }
        let engine = engine.ok_or_else(|| {
            let message =
                "say which engine decides, as in `engine = self.rulecast`; none is global";
            Error::new(Span::call_site(), message)
        })?;
        Ok(Self {
            name,
            engine,
            args,
            origin,
            context,
            count,
            inbound,
            on_drop,
            block_handler,
            fallback,
        })
    }
}

fn value<T: Parse>(input: ParseStream<'_>) -> syn::Result<Option<T>> {
    input.parse::<Token![=]>()?;
    input.parse().map(Some)
}

fn separator(input: ParseStream<'_>) -> syn::Result<()> {
    if input.is_empty() { Ok(()) } else { input.parse::<Token![,]>().map(drop) }
}
