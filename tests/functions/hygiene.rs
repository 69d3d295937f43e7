//! The expansion uses none of the user's names, and takes fragments from `macro_rules!`.

use repeat_submit::repeat_submit;

use crate::{Result, assert_refused};

#[allow(dead_code, unused_imports)]
mod shadowed {
    use anyhow::Ok;

    mod core {}
    mod std {}
    mod repeat_submit {}
    struct Some;
    struct Err;
    struct Box;
    trait Future {}

    #[derive(::repeat_submit::KeyPart)]
    pub struct Named {
        pub key: u8,
        pub __key: u8,
    }

    #[::repeat_submit::repeat_submit(message = key)]
    pub async fn place(key: u8, guard: u8, permit: Named, __permit: u8, __body: u8, __ret: u8) -> anyhow::Result<u8> {
        Ok(key + guard + permit.key + __permit + __body + __ret)
    }
}

#[tokio::test]
async fn the_users_names_do_not_clash() {
    let call = || shadowed::place(1, 2, shadowed::Named { key: 3, __key: 0 }, 4, 5, 6);
    assert_eq!(call().await.unwrap(), 21);
    assert!(call().await.is_err());
}

mod facade {
    pub use repeat_submit as guards;
}

#[tokio::test]
async fn the_crate_may_have_another_path() {
    #[derive(facade::guards::KeyPart)]
    #[key_part(crate = facade::guards)]
    struct Id(u8);

    #[facade::guards::repeat_submit(crate = facade::guards, on_error = hold)]
    async fn place(id: Id) -> Result<u8> {
        Ok(id.0)
    }

    assert!(place(Id(1)).await.is_ok());
    assert_refused(place(Id(1)).await);
}

macro_rules! guarded {
    ($ms:literal, $skip:expr, $visibility:vis $name:ident($pattern:pat, $other:ident: $type:ty) -> $output:ty $body:block) => {
        #[repeat_submit($ms, ignore = [$skip], wait_ms = $ms - $ms, scope = own)]
        $visibility async fn $name($pattern: ($type, $type), $other: $type, own: u8) -> $output $body
    };
}

guarded!(5000, note, pub(crate) from_fragments((a, mut b), note: u8) -> Result<u8> {
    b += note;
    Ok(a + b)
});

#[tokio::test]
async fn fragments_arrive_in_invisible_groups() {
    assert_eq!(from_fragments((1, 2), 3, 0).await.unwrap(), 6);
    assert_refused(from_fragments((1, 2), 4, 0).await);
    assert!(from_fragments((1, 3), 3, 0).await.is_ok() && from_fragments((1, 2), 3, 1).await.is_ok());
}
