//! Which function is this?

use std::marker::PhantomData;

use repeat_submit::repeat_submit;

use crate::{Result, assert_refused};

struct User;
struct Post;

impl User {
    #[repeat_submit]
    async fn create(_id: u8) -> Result<()> {
        Ok(())
    }
}

impl Post {
    #[repeat_submit]
    async fn create(_id: u8) -> Result<()> {
        Ok(())
    }
}

trait Entity {
    async fn publish() -> Result<()>;

    #[repeat_submit]
    async fn archive() -> Result<()> {
        Ok(())
    }
}

impl Entity for User {
    #[repeat_submit]
    async fn publish() -> Result<()> {
        Ok(())
    }
}

impl Entity for Post {
    #[repeat_submit]
    async fn publish() -> Result<()> {
        Ok(())
    }
}

struct Table<T>(PhantomData<T>);

impl<T> Table<T> {
    #[repeat_submit]
    async fn clear<const SHARD: u8>() -> Result<()> {
        Ok(())
    }
}

#[repeat_submit]
async fn delete<T>(_id: u8) -> Result<PhantomData<T>> {
    Ok(PhantomData)
}

#[tokio::test]
async fn no_two_functions_share_a_key() {
    for runs in [true, false] {
        let results = [
            User::create(1).await.is_ok(),
            Post::create(1).await.is_ok(),
            User::publish().await.is_ok(),
            Post::publish().await.is_ok(),
            User::archive().await.is_ok(),
            Post::archive().await.is_ok(),
            Table::<User>::clear::<0>().await.is_ok(),
            Table::<User>::clear::<1>().await.is_ok(),
            Table::<Post>::clear::<0>().await.is_ok(),
            delete::<User>(1).await.is_ok(),
            delete::<Post>(1).await.is_ok(),
        ];
        assert_eq!(results, [runs; 11]);
    }
}

#[repeat_submit]
async fn old_name(_id: u8) -> Result<()> {
    Ok(())
}

#[repeat_submit(name = "functions::identity::old_name")]
async fn new_name(_id: u64) -> Result<()> {
    Ok(())
}

#[tokio::test]
async fn a_name_keeps_the_keys_of_a_renamed_function() {
    assert!(old_name(1).await.is_ok());
    assert_refused(new_name(1).await);
}
