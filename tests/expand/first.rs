#[repeat_submit(interval_ms = 5000, ignore = [db])]
async fn place_order(db: &Db, user_id: u64, order: Order) -> Result<OrderId, AppError> {
    db.insert(user_id, order).await
}
