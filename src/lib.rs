//! One attribute that makes an async function safe from double clicks, retries and races.

#![cfg_attr(docsrs, feature(doc_cfg))]

pub use repeat_submit_core::*;
#[doc = include_str!("../docs/keys.md")]
pub use repeat_submit_macros::KeyPart;
#[doc = include_str!("../docs/attribute.md")]
pub use repeat_submit_macros::repeat_submit;

/// Runs the examples in the README and the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($(#[$gate:meta])* $name:ident: $path:literal,)*) => {$(
            $(#[$gate])*
            #[doc = include_str!($path)]
            mod $name {}
        )*};
    }

    pages! {
        readme: "../README.md",
        #[cfg(all(feature = "postgres", feature = "sqlite"))] sql: "../docs/sql.md",
        #[cfg(feature = "sqlite")] database_recipes: "../docs/database-recipes.md",
        techniques: "../docs/techniques.md",
        #[cfg(feature = "redis")]
        redis: "../docs/redis.md",
    }
}
