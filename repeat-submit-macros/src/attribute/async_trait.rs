//! `#[async_trait]` expands before the attributes on its methods. It hands us
//!
//! ```text
//! fn pay(&self, __arg1: Path<u64>) -> Pin<Box<dyn Future<Output = R> + Send>> {
//!     Box::pin(async move { let __self = self; let Path(id) = { let __arg1 = __arg1; __arg1 }; ... })
//! }
//! ```
//!
//! All of that `async` block becomes the guarded body, so it keeps its own rebindings.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::visit_mut::{self, VisitMut};
use syn::{AssocType, Block, Expr, FnArg, Ident, Local, Pat, Signature, Stmt, Type, parse_quote};

use super::argument::Argument;

/// Returns the arguments, the future's output and the block's statements, if the function has this shape.
pub fn unbox(signature: &mut Signature, body: TokenStream) -> Option<(Vec<Argument>, Type, TokenStream)> {
    let Ok(Expr::Call(mut call)) = syn::parse2(body) else { return None };
    let (Expr::Path(callee), Some(Expr::Async(future))) = (&*call.func, call.args.first_mut()) else { return None };
    if callee.path.segments.last()?.ident != "pin" {
        return None;
    }
    let mut output = FutureOutput(None);
    output.visit_return_type_mut(&mut signature.output);

    let inputs = signature.inputs.iter_mut().enumerate();
    let arguments = inputs.map(|(index, input)| argument(index, input, &signature.ident, &mut future.block)).collect();
    let statements = &future.block.stmts;
    Some((arguments, output.0?, quote!(#(#statements)*)))
}

fn argument(index: usize, input: &mut FnArg, function: &Ident, block: &mut Block) -> Argument {
    let written = input.clone();
    let mut argument = Argument::new(index, input, function);
    if argument.whole.is_none() {
        *input = written;
        argument.rebinding = TokenStream::new();
        if let [name] = &argument.names[..]
            && name.to_string().starts_with("__arg")
        {
            let mut original = OriginalPattern { name: name.to_string(), found: None };
            original.visit_block_mut(block);
            if let Some(pattern) = original.found {
                argument.matched_against(pattern);
            }
        }
    }
    argument
}

/// Follows each `let name = name;` with a use of the name, if the options use it: they see only the outer one.
pub fn mark_used(statements: &TokenStream, is_used: impl Fn(&Ident) -> bool) -> TokenStream {
    let mut block: Block = parse_quote!({ #statements });
    MarkUsed(is_used).visit_block_mut(&mut block);
    block.stmts.iter().map(ToTokens::to_token_stream).collect()
}

struct MarkUsed<F>(F);

impl<F: Fn(&Ident) -> bool> VisitMut for MarkUsed<F> {
    fn visit_block_mut(&mut self, block: &mut Block) {
        visit_mut::visit_block_mut(self, block);
        for index in (0..block.stmts.len()).rev() {
            if let Stmt::Local(Local { attrs, pat: Pat::Ident(binding), init: Some(init), .. }) = &block.stmts[index]
                && let name = &binding.ident
                && matches!(&*init.expr, Expr::Path(value) if value.path.is_ident(name))
                && self.0(name)
            {
                block.stmts.insert(index + 1, parse_quote!(#(#attrs)* let _ = &#name;));
            }
        }
    }
}

struct FutureOutput(Option<Type>);

impl VisitMut for FutureOutput {
    fn visit_assoc_type_mut(&mut self, binding: &mut AssocType) {
        if binding.ident == "Output" {
            self.0.get_or_insert_with(|| binding.ty.clone());
        }
    }
}

/// Finds `let PATTERN = { ..; name };`, at any depth, since other attributes may have wrapped the block.
struct OriginalPattern {
    name: String,
    found: Option<Pat>,
}

impl VisitMut for OriginalPattern {
    fn visit_local_mut(&mut self, local: &mut Local) {
        if let Some(Expr::Block(value)) = local.init.as_ref().map(|init| &*init.expr)
            && let Some(Stmt::Expr(Expr::Path(tail), None)) = value.block.stmts.last()
            && tail.path.is_ident(&self.name)
        {
            self.found.get_or_insert_with(|| local.pat.clone());
        }
        visit_mut::visit_local_mut(self, local);
    }
}
