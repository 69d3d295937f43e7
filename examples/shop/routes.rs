//! The same order, taken five ways.

use std::time::Duration;

use axum::extract::{Path, RawQuery, Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, SET_COOKIE};
use axum::middleware::{map_request_with_state, map_response};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{MethodRouter, any, get, post};
use axum::{Form, Json, Router};
use repeat_submit::{Caller, Guard, KeyPart, RepeatSubmitLayer, repeat_submit};
use serde::Deserialize;

use crate::shop::{Item, Order, Quantity, Shop};
use crate::{pages, visitors};

type Result<T> = std::result::Result<T, Response>;

pub fn app(guard: Guard, payment_takes: Duration) -> Router {
    let shop = Shop::new(payment_takes);
    let counted = |name: &'static str, route: MethodRouter<Shop>| {
        route.route_layer(map_request_with_state(
            shop.clone(),
            move |State(shop): State<Shop>, request: Request| async move {
                shop.books().tallies.entry(name).or_default().requests += 1;
                request
            },
        ))
    };
    // A form's answer appears under the form's address, so people will open that address too.
    let form = |name, route| counted(name, route).get(async || Redirect::to("/receipts"));
    let for_people = Router::new()
        .route("/", get(front))
        .route("/unguarded", form("unguarded", post(unguarded)))
        .route("/guarded", form("guarded", post(guarded)))
        .route("/replay", form("replay", post(with_replay)))
        .route("/token", form("token", post(with_token)))
        .route("/receipts", get(receipts))
        .route("/receipts/{number}", get(receipt))
        .fallback(StatusCode::NOT_FOUND)
        .layer(map_response(pages::explain_error));
    for_people
        .route("/api/orders", counted("api", post(api)))
        .route("/api/restock", post(async |State(shop): State<Shop>| shop.books().has_kettles = true))
        .route("/api/tallies", any(async |State(shop): State<Shop>| Json(shop.books().tallies.clone())))
        .layer(RepeatSubmitLayer::new(guard).credentials(visitors::credentials()))
        .with_state(shop)
}

#[repeat_submit(ignore = [shop])]
async fn api(State(shop): State<Shop>, caller: Caller, Json(order): Json<Order>) -> Result<impl IntoResponse> {
    let number = shop.place("api", caller, order).await.ok_or_else(sold_out)?;
    Ok((StatusCode::CREATED, Json(serde_json::json!({ "order": number }))))
}

async fn unguarded(State(shop): State<Shop>, caller: Caller, Form(order): Form<Order>) -> Result<Html<String>> {
    let number = shop.place("unguarded", caller, order).await.ok_or_else(sold_out)?;
    Ok(pages::receipt(number, order))
}

#[repeat_submit(interval_ms = 15_000, ignore = [shop], message = "You have already sent this order.")]
async fn guarded(State(shop): State<Shop>, caller: Caller, Form(order): Form<Order>) -> Result<Html<String>> {
    let number = shop.place("guarded", caller, order).await.ok_or_else(sold_out)?;
    Ok(pages::receipt(number, order))
}

#[repeat_submit(interval_ms = 15_000, ignore = [shop], scope = caller, replay)]
async fn with_replay(State(shop): State<Shop>, caller: Caller, Form(order): Form<Order>) -> Result<Redirect> {
    let number = shop.place("replay", caller, order).await.ok_or_else(sold_out)?;
    Ok(Redirect::to(&format!("/receipts/{number}")))
}

#[derive(Deserialize, KeyPart)]
struct TokenForm {
    token: String,
    item: Item,
    quantity: Quantity,
}

#[repeat_submit(ignore = [shop], scope = caller, token = form.token, message = "This form was already sent.")]
async fn with_token(State(shop): State<Shop>, caller: Caller, Form(form): Form<TokenForm>) -> Result<Html<String>> {
    let order = Order { item: form.item, quantity: form.quantity };
    let number = shop.place("token", caller, order).await.ok_or_else(sold_out)?;
    Ok(pages::receipt(number, order))
}

async fn front(caller: Option<Caller>, RawQuery(query): RawQuery) -> Result<Response> {
    // The Back button takes a page from the browser's cache, which holds one for each address. So each copy of the
    // page gets an address of its own, or a second tab would overwrite the first one's token.
    if !query.is_some_and(|query| query.starts_with("copy=")) {
        return Ok(Redirect::to(&format!("/?copy={:x}", visitors::random())).into_response());
    }
    let (caller, cookie) = match caller {
        Some(caller) => (caller, None),
        None => visitors::sign_in().map(|(caller, cookie)| (caller, Some([(SET_COOKIE, cookie)]))).map_err(fault)?,
    };
    let token = Guard::current().issue_token(&caller, Duration::from_secs(3600)).map_err(fault)?;
    // Back may use the cached page, but a link or a reload must get a new token.
    Ok((cookie, [(CACHE_CONTROL, "private, max-age=0")], pages::front(&token)).into_response())
}

async fn receipts(State(shop): State<Shop>, caller: Option<Caller>) -> Html<String> {
    pages::receipts(&caller.map(|caller| shop.orders_of(caller)).unwrap_or_default())
}

async fn receipt(State(shop): State<Shop>, caller: Caller, Path(wanted): Path<String>) -> Result<Html<String>> {
    match shop.orders_of(caller).into_iter().find(|(number, _)| number.to_string() == wanted) {
        Some((number, order)) => Ok(pages::receipt(number, order)),
        None => Err(StatusCode::NOT_FOUND.into_response()),
    }
}

fn sold_out() -> Response {
    (StatusCode::GONE, "Sold out.").into_response()
}

fn fault(error: impl std::error::Error) -> Response {
    eprintln!("{error}");
    StatusCode::INTERNAL_SERVER_ERROR.into_response()
}
