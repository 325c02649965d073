//! What every backend must do, run against SQLite and against a real `redis-server`.

mod access;
mod accounts;
mod backup;
mod fixture;
mod gateways;
mod groups;
mod limits;
mod prices;
mod redis;
mod retention;
mod secrets;
mod sqlite;

/// Makes a test for each backend from each `async fn(Fixture)`.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {
        mod on_sqlite {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::fixture::Fixture::sqlite().await).await;
            })*
        }

        mod on_redis {
            $(#[tokio::test]
            async fn $test() {
                super::$test(crate::fixture::Fixture::redis().await).await;
            })*
        }
    };
}

use on_every_backend;
