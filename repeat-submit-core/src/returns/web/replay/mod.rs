//! How the frameworks' results are kept for duplicates. These are stored formats: `docs/web.md` describes them.

#[cfg(feature = "actix-web")]
mod actix;
#[cfg(feature = "axum")]
mod axum;
#[cfg(feature = "tonic")]
mod tonic;

pub struct ViaWeb;

/// For a wrapper that is stored as what it holds.
#[cfg(any(feature = "axum", feature = "actix-web"))]
macro_rules! as_content {
    ($($Wrapper:ident),*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T: serde::Serialize + serde::de::DeserializeOwned> Replay<ViaWeb> for $Wrapper<T> {
            fn save(&mut self) -> Option<Vec<u8>> {
                encoding::encode(&self.0)
            }

            fn restore(bytes: &[u8]) -> Option<Self> {
                encoding::decode(bytes).map(Self)
            }
        }
    )*};
}
#[cfg(any(feature = "axum", feature = "actix-web"))]
use as_content;

/// A status beside any result that can be replayed.
#[cfg(any(feature = "axum", feature = "actix-web"))]
mod with_status {
    use bytes::Bytes;

    use crate::returns::replay::{Replay, encoding};

    pub(super) fn save<Via>(status: u16, content: &mut impl Replay<Via>) -> Option<Vec<u8>> {
        encoding::encode(&(status, Bytes::from(content.save()?)))
    }

    pub(super) fn restore<Status: TryFrom<u16>, T: Replay<Via>, Via>(bytes: &[u8]) -> Option<(Status, T)> {
        let (status, content): (u16, Bytes) = encoding::decode(bytes)?;
        Some((status.try_into().ok()?, T::restore(&content)?))
    }
}
