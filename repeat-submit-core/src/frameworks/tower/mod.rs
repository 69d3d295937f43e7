//! The layer for any tower HTTP service, and so for axum and tonic.

mod body;
mod layer;

use axum_core::response::IntoResponse;
pub use body::ResponseBody;
pub use layer::{RepeatSubmitService, ResponseFuture};

use crate::web::replay::stored;
use crate::web::submission::WholeResponse;
use crate::web::{CustomRefusal, StoredResponse};

/// Tells this impl of [`CustomRefusal`] from other frameworks'.
pub enum Tower {}

impl<R: IntoResponse> CustomRefusal<Tower> for R {
    fn render(self) -> Option<StoredResponse> {
        self.into_response()
            .map(ResponseBody::original)
            .with_whole(|whole| Some(stored::copy(whole, whole.body().clone())))
    }
}
