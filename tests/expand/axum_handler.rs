#[repeat_submit(ignore = [shop])]
async fn place(State(shop): State<Shop>, Json(Order { sku, .. }): Json<Order>) -> impl IntoResponse {
    shop.place(sku).await
}
