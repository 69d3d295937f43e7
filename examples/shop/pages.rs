//! The HTML. Nothing that a visitor typed is ever written into it.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use axum::extract::RawQuery;
use axum::http::StatusCode;
use axum::http::header::SET_COOKIE;
use axum::response::{Html, IntoResponse, Redirect, Response};
use repeat_submit::{Caller, Guard};

use crate::shop::Order;

const FORMS: [[&str; 4]; 4] = [
    ["unguarded", "Unguarded", "async fn order(..)", "Every request that arrives places an order."],
    ["guarded", "Guarded", "#[repeat_submit]", "The same order within 15 seconds is refused."],
    ["replay", "With replay", "#[repeat_submit(replay, ..)]", "A duplicate is sent to the first one's receipt."],
    ["token", "With a token", "#[repeat_submit(token = ..)]", "Each copy of this page orders once, however late."],
];

pub async fn front(caller: Option<Caller>, RawQuery(query): RawQuery) -> Response {
    let Some(caller) = caller else {
        if query.is_some() {
            return (StatusCode::BAD_REQUEST, "This shop needs a cookie to tell its visitors apart.").into_response();
        }
        // Stands in for signing in.
        let cookie = format!("visitor={:x}; HttpOnly; SameSite=Lax", RandomState::new().hash_one(()));
        return ([(SET_COOKIE, cookie)], Redirect::to("/?welcome")).into_response();
    };
    let Ok(token) = Guard::current().issue_token(&caller, Duration::from_hours(1)) else {
        return StatusCode::INTERNAL_SERVER_ERROR.into_response();
    };
    let forms = FORMS.map(|[route, title, code, effect]| {
        let hidden = if route == "token" {
            format!(r#"<input type="hidden" name="token" value="{token}">"#)
        } else {
            String::new()
        };
        format!(include_str!("form.html"), route = route, title = title, code = code, effect = effect, hidden = hidden)
    });
    page(&include_str!("front.html").replace("<!-- forms -->", &forms.concat())).into_response()
}

pub fn receipt(number: usize, Order { item, quantity }: Order) -> Html<String> {
    page(&format!(
        r#"<section class="card receipt"><h1>Receipt for order {number}</h1>
           <p>{quantity} × {item:?}. Thank you!</p><a href="/">Back to the shop</a></section>"#
    ))
}

fn page(content: &str) -> Html<String> {
    Html(include_str!("page.html").replace("<!-- content -->", content))
}
