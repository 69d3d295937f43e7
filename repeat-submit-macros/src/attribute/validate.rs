//! The mistakes that show only when the options and the function are read together.

use syn::ext::IdentExt;
use syn::{BinOp, Error, Expr, ExprLit, Ident, Lit, Result};

use super::function::Function;
use super::options::Options;
use super::values::{Flag, Ignored, ungrouped};

const HOUR_MS: u128 = 3_600_000;

pub fn check(options: &Options, function: &Function) -> Result<()> {
    check_combinations(options, function)?;
    super::transaction::check(options, function)?;
    options.key_id.iter().try_for_each(|id| check_key_id(id, options, function))?;
    options.ignore.iter().flatten().try_for_each(|ignored| check_ignored(ignored, options, function))?;
    if options.detach == Some(Flag::On) && function.arguments.iter().any(|argument| argument.is_borrowed) {
        let message = "a function that borrows cannot outlive its caller; take owned arguments, such as \
                       `self: Arc<Self>`, or let `RepeatSubmitLayer` finish the whole request";
        return Err(options.error_at("detach", message));
    }
    Ok(())
}

fn check_combinations(options: &Options, function: &Function) -> Result<()> {
    let reject =
        |wrong: bool, option, message: &str| if wrong { Err(options.error_at(option, message)) } else { Ok(()) };
    let (has_key, has_token) = (options.idempotency_key.is_some(), options.token.is_some());
    let interval_ms = options.interval_ms.as_ref().and_then(literal);

    reject(
        options.key.is_some() && options.ignore.as_ref().is_some_and(|names| !names.is_empty()),
        "ignore",
        "`key` already lists every part of the key; remove `ignore`",
    )?;
    for (option, is_given) in [("idempotency_key", has_key), ("token", has_token)] {
        let message = format!(
            "`subject` and `{option}` both identify the call; keep one: with `{option}` alone, on, off, on all run too"
        );
        reject(is_given && options.subject.is_some(), "subject", &message)?;
    }
    reject(has_key && has_token, "token", "`token` and `idempotency_key` both identify the call; keep one")?;
    reject(
        options.replays() && interval_ms == Some(0),
        "replay",
        "with `interval_ms = 0` no result is kept to replay; set a window, or use `wait_ms` alone",
    )?;
    for (option, is_given) in [("replay", options.replays()), ("idempotency_key", has_key), ("token", has_token)] {
        let message = format!(
            "`{option}` needs a `scope`, or one user could reach another's submission; \
             add `scope = user_id`, or `scope = ()` to share it with everyone"
        );
        reject(is_given && options.scope.is_none(), option, &message)?;
    }
    reject(options.on_replay.is_some() && !options.replays(), "on_replay", "`on_replay` needs `replay`; add it")?;
    let is_long = interval_ms.is_some_and(|ms| ms > HOUR_MS);
    let of_instances = if function.signature.generics.type_params().next().is_some() {
        "; all instances of a generic function share one name, so if they must not refuse each other, use `name = T::NAME`"
    } else {
        ""
    };
    for (option, is_given) in [("idempotency_key", has_key), ("interval_ms", is_long)] {
        let message = format!(
            "with this `{option}`, keys outlive a deploy, so the function needs a `name`: without one its path is in \
             the key, and moving it would let a retry run again; add `name = \"pay\"`, or, to keep the keys that it has \
             stored, its present path: `name = \"my_crate::payments::pay\"`{of_instances}"
        );
        reject(is_given && options.name.is_none(), option, &message)?;
    }
    reject(
        options.replays() && cfg!(not(any(feature = "replay", test))),
        "replay",
        "enable the `replay` feature of `repeat-submit`",
    )?;
    reject(
        options.detach == Some(Flag::On) && cfg!(not(any(feature = "tokio", test))),
        "detach",
        "enable the `tokio` feature of `repeat-submit`",
    )
}

fn check_key_id(id: &Ident, options: &Options, function: &Function) -> Result<()> {
    if options.idempotency_key.is_none() && options.token.is_none() {
        let message = "`key_id` needs an `idempotency_key` or a `token`: only they tell a retry from a second \
                       submission with the same arguments";
        return Err(options.error_at("key_id", message));
    }
    if function.arguments.iter().flat_map(|argument| &argument.names).any(|name| name.unraw() == id.unraw()) {
        let message =
            format!("`key_id` makes a new variable, which would hide the argument `{id}`; choose another name");
        return Err(Error::new(id.span(), message));
    }
    Ok(())
}

/// The value of a number, or of arithmetic on numbers such as `24 * 60 * 60 * 1000`.
fn literal(expression: &Expr) -> Option<u128> {
    match ungrouped(expression) {
        Expr::Lit(ExprLit { lit: Lit::Int(number), .. }) => number.base10_parse().ok(),
        Expr::Paren(inner) => literal(&inner.expr),
        Expr::Binary(binary) => match binary.op {
            BinOp::Add(_) => literal(&binary.left)?.checked_add(literal(&binary.right)?),
            BinOp::Mul(_) => literal(&binary.left)?.checked_mul(literal(&binary.right)?),
            _ => None,
        },
        _ => None,
    }
}

fn check_ignored(ignored: &Ignored, options: &Options, function: &Function) -> Result<()> {
    let Ignored { name, span } = ignored;
    let binder = function.arguments.iter().find(|argument| argument.names.iter().any(|bound| bound.unraw() == name));
    let Some(argument) = binder else {
        let names = function.arguments.iter().flat_map(|argument| &argument.names);
        let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
        let known = if names.is_empty() { "there are none".into() } else { format!("they are {}", names.join(", ")) };
        return Err(Error::new(*span, format!("`{name}` is not one of this function's arguments; {known}")));
    };
    if argument.discards() && !argument.names.iter().all(|name| options.ignores(name)) {
        let message = format!(
            "`{name}` belongs to a pattern with `_` or `..`, which puts its whole argument in the key; \
             mark the field `#[key_part(ignore)]`, or list what counts in `key = [..]`"
        );
        return Err(Error::new(*span, message));
    }
    Ok(())
}
