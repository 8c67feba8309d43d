//! What a function returns, and where its work is.

use syn::{
    AssocType, Block, Expr, ReturnType, Stmt, Type, parse_quote,
    visit_mut::{self, VisitMut},
};

/// A type in a form that a `let` may have: each `impl Trait` is left to inference.
pub fn nameable(mut output: Type) -> Type {
    struct EraseImpl;

    impl VisitMut for EraseImpl {
        fn visit_type_mut(&mut self, found: &mut Type) {
            match found {
                Type::ImplTrait(_) => *found = parse_quote!(_),
                _ => visit_mut::visit_type_mut(self, found),
            }
        }
    }

    EraseImpl.visit_type_mut(&mut output);
    output
}

/// The `T` of `impl Future<Output = T>`, or of the `Pin<Box<dyn Future<Output = T>>>` that
/// `#[async_trait]` turns an `async fn` into.
pub fn future_output(output: &ReturnType) -> Option<Type> {
    struct FindOutput(Option<Type>);

    impl VisitMut for FindOutput {
        fn visit_assoc_type_mut(&mut self, binding: &mut AssocType) {
            if binding.ident == "Output" {
                self.0.get_or_insert_with(|| binding.ty.clone());
            }
        }
    }

    let ReturnType::Type(_, output) = output else { return None };
    let may_be_future = match &**output {
        Type::Path(named) => named.path.segments.last().is_some_and(|last| last.ident == "Pin"),
        other => matches!(other, Type::ImplTrait(_)),
    };
    let mut found = FindOutput(None);
    found.visit_type_mut(&mut output.clone());
    found.0.filter(|_| may_be_future)
}

/// The body of the `async` block that a function ends in, as it is or inside `Box::pin`.
pub fn async_tail(body: &mut Block) -> Option<&mut Block> {
    let Stmt::Expr(tail, None) = body.stmts.last_mut()? else { return None };
    let tail = match tail {
        Expr::Call(call) => call.args.first_mut()?,
        other => other,
    };
    if let Expr::Async(future) = tail { Some(&mut future.block) } else { None }
}
