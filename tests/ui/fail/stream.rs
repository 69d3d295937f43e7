use axum::extract::Multipart;
use axum::http::StatusCode;
use repeat_submit::repeat_submit;

#[repeat_submit]
async fn upload(mut form: Multipart) -> StatusCode {
    while let Ok(Some(_field)) = form.next_field().await {}
    StatusCode::CREATED
}

fn main() {}
