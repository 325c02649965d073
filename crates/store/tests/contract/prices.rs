use remote_llm_protocol::{SessionId, Usage};
use remote_llm_store::{LedgerRow, LongContext, Period, Price, Store, UserId};

use crate::fixture::Fixture;

crate::on_every_backend!(each_call_is_priced_by_its_own_size);

const PRICE: Price = Price {
    input: 1.0,
    cache_read: 0.5,
    cache_write: 2.0,
    cache_write_hour: Some(4.0),
    output: 10.0,
    search: Some(10.0),
    long_context: Some(LongContext {
        above: 200_000,
        input: 2.0,
        cache_read: 1.0,
        cache_write: 4.0,
        cache_write_hour: Some(8.0),
        output: 15.0,
    }),
};

fn row(store: &Store, user: &UserId, usage: Usage) -> LedgerRow {
    let (at, session) = (store.now(), SessionId::random());
    LedgerRow { at, user: user.clone(), session, model: "tiered".into(), usage }
}

/// In millionths of a dollar.
async fn cost(store: &Store, user: Option<&UserId>, time: jiff::Timestamp, price: Price) -> u64 {
    let day = Period::Day.around(time, &jiff::tz::TimeZone::UTC);
    let bills = store.bills(user, &[day]).await.unwrap().remove(0);
    (bills.iter().map(|bill| price.of(bill)).sum::<f64>() * 1e6).round() as u64
}

async fn each_call_is_priced_by_its_own_size(fixture: Fixture) {
    let (store, none, mut total) = (&fixture.store, Usage::default(), 0);
    let cached = Usage { cache_write: 1000, cache_write_hour: 400, ..none };
    for (number, (usage, expected)) in [
        (Usage { input: 200_000, output: 1000, ..none }, 200_000 + 10_000),
        (Usage { input: 1, cache_read: 200_000, output: 1000, ..none }, 2 + 200_000 + 15_000),
        (cached, 600 * 2 + 400 * 4),
        (Usage { input: 600_000, ..cached }, 1_200_000 + 600 * 4 + 400 * 8),
        (Usage { input: 10, searches: 3, ..none }, 10 + 30_000),
    ]
    .into_iter()
    .enumerate()
    {
        let user = fixture.user(&number.to_string(), None).await;
        store.record(&[row(store, &user, usage), row(store, &user, usage)]).await.unwrap();
        assert_eq!(cost(&fixture.other, Some(&user), store.now(), PRICE).await, 2 * expected);
        total += 2 * expected;
    }
    assert_eq!(cost(store, None, store.now(), PRICE).await, total);

    let earlier = PRICE.long_context.map(|tier| LongContext { above: 128_000, ..tier });
    let later_price = Price { long_context: earlier, ..PRICE };
    assert_eq!(cost(store, None, store.now(), later_price).await, total + 2 * 205_000);
}

#[tokio::test]
async fn long_calls_of_the_first_release_get_their_tier_once() {
    let fixture = Fixture::sqlite().await;
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    let call = row(store, &user, Usage { input: 300_000, ..Usage::default() });
    store.record(&vec![call; 2001]).await.unwrap();
    let file = rusqlite::Connection::open(fixture.directory.path().join("data/store.db")).unwrap();
    let back_to_the_first_release = "DELETE FROM totals WHERE series LIKE '%+%';
        DELETE FROM documents WHERE kind = 'upgrades' OR (kind = 'models' AND key LIKE '%+%')";
    file.execute_batch(back_to_the_first_release).unwrap();
    assert_eq!(cost(store, None, store.now(), PRICE).await, 2001 * 300_000);

    let (one, other) = tokio::join!(Store::open(&fixture.location), Store::open(&fixture.location));
    for opened in [one, other, Store::open(&fixture.location).await] {
        assert_eq!(cost(&opened.unwrap(), None, store.now(), PRICE).await, 2001 * 600_000);
    }
}
