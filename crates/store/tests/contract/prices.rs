use jiff::tz::TimeZone;
use remote_llm_protocol::{Dollars, Usage};
use remote_llm_store::{LongContext, Period, Price, Series, Store};

use crate::fixture::{Fixture, call, output, reserve, row};

crate::on_every_backend!(
    each_call_is_priced_by_its_own_size,
    a_new_price_changes_neither_the_past_nor_a_call_in_flight,
    sums_stay_exact_beyond_what_a_float_holds,
);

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

async fn cost(store: &Store, series: Series) -> Dollars {
    let day = Period::Day.around(store.now(), &TimeZone::UTC);
    store.usage(&[(series, day)]).await.unwrap()[0].cost
}

async fn each_call_is_priced_by_its_own_size(fixture: Fixture) {
    fixture.set_price(PRICE).await;
    let (store, none, mut total) = (&fixture.store, Usage::default(), 0);
    let cached = Usage { cache_write: 1000, cache_write_hour: 400, ..none };
    for (number, (usage, millionths)) in [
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
        store.record(vec![row(store, &user, usage); 2]).await.unwrap();
        assert_eq!(cost(&fixture.other, Series::of(&user)).await.nanos(), 2000 * millionths);
        total += 2000 * millionths;
    }
    assert_eq!(cost(store, Series::ACCOUNT).await.nanos(), total);
}

async fn a_new_price_changes_neither_the_past_nor_a_call_in_flight(fixture: Fixture) {
    let user = fixture.user("ci", None).await;
    fixture.set_output_price(1.0).await;
    fixture.spend(&user, output(1_000_000)).await;
    let mut running = call(&user, 1);
    reserve(&fixture.store, &mut running).await.unwrap();
    fixture.set_output_price(100.0).await;
    fixture.store.settle(&running, Some(output(1_000_000))).await.unwrap();
    fixture.spend(&user, output(1_000_000)).await;

    assert_eq!(fixture.other.me(&user).await.unwrap().cost_used, Dollars::whole(102));
    let rows = fixture.other.ledger(None, None, 3).await.unwrap().items;
    let costs = rows.iter().map(|row| row.usage.cost.unwrap());
    assert_eq!(Vec::from_iter(costs), [100, 1, 1].map(Dollars::whole));
}

async fn sums_stay_exact_beyond_what_a_float_holds(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    fixture.set_output_price(1_000_000.0).await;
    store.record(vec![row(store, &user, output(4_000_000)); 5]).await.unwrap();
    fixture.set_output_price(0.999).await;
    store.record(vec![row(store, &user, output(999_999)); 1001]).await.unwrap();
    assert_eq!(cost(&fixture.other, Series::ACCOUNT).await.exact(), "20000999.998000001");
}

#[tokio::test]
async fn the_calls_of_format_1_get_their_cost_once() {
    let fixture = Fixture::sqlite().await;
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    store
        .record(vec![row(store, &user, Usage { input: 300_000, ..Usage::default() }); 2001])
        .await
        .unwrap();
    fixture.set_price(PRICE).await;
    let file = rusqlite::Connection::open(fixture.directory.path().join("data/store.db")).unwrap();
    file.execute_batch(
        "UPDATE ledger SET value = json_remove(value, '$.usage.cost');
         DELETE FROM documents WHERE kind = 'upgrades';
         PRAGMA user_version = 1",
    )
    .unwrap();

    let (one, other) = tokio::join!(Store::open(&fixture.location), Store::open(&fixture.location));
    fixture.set_output_price(0.0).await;
    for opened in [one, other, Store::open(&fixture.location).await] {
        let (now, opened) = (store.now(), opened.unwrap());
        let newest = opened.ledger(None, None, 1).await.unwrap().items.remove(0);
        assert_eq!(newest.usage.cost.unwrap().exact(), "0.6");
        assert_eq!(cost(&opened.with_clock(move || now), Series::ACCOUNT).await.exact(), "1200.6");
    }
}
