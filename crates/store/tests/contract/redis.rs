use remote_llm_protocol::{FailureKind, Secret};
use remote_llm_store::{Store, StoreLocation};
use remote_llm_testkit::eventually;

use crate::fixture::{Fixture, PASSWORD, call, output, reserve, verdict};

#[tokio::test]
async fn an_outage_refuses_new_calls_and_loses_no_usage() {
    let mut fixture = Fixture::redis().await;
    let user = fixture.user("ci", Some(1000)).await;
    let mut running = call(&user, 5000);
    assert_eq!(verdict(&fixture.store, &mut running).await, "granted");

    fixture.kill_redis().await;
    let refusal = reserve(&fixture.store, &mut call(&user, 5000)).await.unwrap_err();
    assert_eq!(refusal.kind, FailureKind::Unavailable);
    assert!(fixture.store.settle(&running, Some(output(123))).await.is_err());

    fixture.restart_redis();
    let used = async || fixture.other.me(&user).await.ok().filter(|me| me.tokens_used == 123);
    eventually("the call to be settled", used).await;
    assert_eq!(fixture.probe(&user).await, "granted");
}

#[tokio::test]
async fn a_wrong_url_or_a_newer_format_is_named_without_the_password() {
    let fixture = Fixture::redis().await;
    let StoreLocation::Redis(url) = &fixture.location else { unreachable!() };
    let mut connection = redis::Client::open(url.expose()).unwrap().get_connection().unwrap();
    redis::cmd("SET").arg("remote-llm:format").arg(99).exec(&mut connection).unwrap();
    for (url, cause) in [
        (url.expose().to_owned(), "has format 99"),
        (format!("{}-wrong", url.expose()), "WRONGPASS"),
        (format!("http://:{PASSWORD}@127.0.0.1"), "REDIS_URL is not valid"),
    ] {
        let failure = Store::open(&StoreLocation::Redis(Secret::new(url))).await.err().unwrap();
        assert!(
            failure.message.contains(cause) && !failure.message.contains(PASSWORD),
            "{failure}"
        );
    }
}
