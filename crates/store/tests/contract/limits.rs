use futures_util::future::join_all;
use jiff::tz::TimeZone;
use remote_llm_protocol::Usage;
use remote_llm_store::{Admission, Period, Scope, Series, Settings, TopUp, User};

use crate::fixture::{Fixture, call, output, reserve, verdict};

crate::on_every_backend!(
    parallel_calls_overshoot_by_one_at_most,
    a_call_larger_than_what_is_left_still_starts,
    reserving_and_settling_can_be_repeated,
    abandoned_calls_are_charged_their_estimates,
    a_month_ends_at_midnight_in_the_teams_zone,
    usage_follows_a_new_period_zone_or_weight,
    the_tighter_of_the_two_limits_applies,
    a_top_up_ends_with_its_period,
    another_process_changes_the_very_next_call,
    a_clock_that_runs_back_loses_no_usage,
    wild_figures_overflow_nothing,
    the_ledger_is_paged_and_split_by_model,
);

const SPENT: &str = "spent until 2027-04-01T00:00:00Z";

async fn parallel_calls_overshoot_by_one_at_most(fixture: Fixture) {
    let user = fixture.user("ci", Some(1000)).await;
    let attempts = [&fixture.store, &fixture.other].repeat(10).into_iter().map(async |store| {
        let mut call = call(&user, 400);
        loop {
            match verdict(store, &mut call).await.as_str() {
                "wait" => {}
                SPENT => return false,
                _ => return store.settle(&call, Some(output(400))).await.is_ok(),
            }
        }
    });
    assert_eq!(join_all(attempts).await.into_iter().filter(|ran| *ran).count(), 3);
    assert_eq!(fixture.used(&user).await, 1200);
}

async fn a_call_larger_than_what_is_left_still_starts(fixture: Fixture) {
    let user = fixture.user("ci", Some(1000)).await;
    let mut large = call(&user, u64::MAX);
    assert_eq!(verdict(&fixture.store, &mut large).await, "granted");
    assert_eq!(fixture.probe(&user).await, "wait");
    assert_eq!(fixture.probe(&fixture.user("docs", Some(1000)).await).await, "granted");
    fixture.store.settle(&large, Some(output(800))).await.unwrap();
    assert_eq!(fixture.probe(&user).await, "near");
}

async fn reserving_and_settling_can_be_repeated(fixture: Fixture) {
    let user = fixture.user("ci", Some(1000)).await;
    let mut call = call(&user, 5000);
    for store in [&fixture.store, &fixture.other] {
        assert_eq!(verdict(store, &mut call).await, "granted");
    }
    for store in [&fixture.store, &fixture.other] {
        store.settle(&call, Some(output(100))).await.unwrap();
    }
    assert_eq!((fixture.used(&user).await, fixture.probe(&user).await.as_str()), (100, "granted"));
}

async fn abandoned_calls_are_charged_their_estimates(fixture: Fixture) {
    let user = fixture.user("ci", Some(1000)).await;
    let (mut lost, mut alive) = (call(&user, 600), call(&user, 400));
    alive.node = "two".into();
    for call in [&mut lost, &mut alive] {
        assert_eq!(verdict(&fixture.store, call).await, "granted");
    }
    assert_eq!(fixture.other.settle_abandoned("one").await, Ok(1));
    assert_eq!(fixture.other.settle_abandoned("one").await, Ok(0));
    let rows = fixture.store.ledger(None, None, 10).await.unwrap().items;
    let charged: Vec<_> = rows.iter().map(|row| Usage { cost: None, ..row.usage }).collect();
    assert_eq!(charged, [Usage { estimated: true, ..output(300) }]);
    assert_eq!(fixture.probe(&user).await, "granted");
}

async fn a_month_ends_at_midnight_in_the_teams_zone(fixture: Fixture) {
    let tokyo = TimeZone::get("Asia/Tokyo").unwrap();
    fixture.store.change_settings(|settings| settings.time_zone = tokyo.clone()).await.unwrap();
    let user = fixture.user("ci", Some(1000)).await;
    fixture.set_time("2027-07-31T14:59:59.999Z");
    fixture.spend(&user, output(1000)).await;
    assert_eq!(fixture.probe(&user).await, "spent until 2027-07-31T15:00:00Z");
    fixture.set_time("2027-07-31T15:00:00Z");
    fixture.spend(&user, output(1000)).await;
    assert_eq!(fixture.probe(&user).await, "spent until 2027-08-31T15:00:00Z");

    // Nothing runs at the boundaries between.
    fixture.set_time("2028-02-29T00:00Z");
    fixture.spend(&user, output(1000)).await;
    assert_eq!(fixture.probe(&user).await, "spent until 2028-02-29T15:00:00Z");
    assert_eq!(fixture.store.ledger(Some(&user), None, 10).await.unwrap().items.len(), 3);
}

async fn usage_follows_a_new_period_zone_or_weight(fixture: Fixture) {
    let user = fixture.user("ci", Some(1500)).await;
    for (time, usage) in [
        ("2027-03-02T12:00Z", output(1)),
        ("2027-03-09T20:00Z", output(10)),
        ("2027-03-10T12:00Z", Usage { input: 100, cache_read: 2005, ..Usage::default() }),
    ] {
        fixture.set_time(time);
        fixture.spend(&user, usage).await;
    }
    assert_eq!((fixture.used(&user).await, fixture.probe(&user).await.as_str()), (2116, SPENT));

    fixture.store.change_settings(|settings| settings.cache_read_weight = 0.1).await.unwrap();
    assert_eq!((fixture.used(&user).await, fixture.probe(&user).await.as_str()), (311, "granted"));

    fixture.change(&user, |user| user.allowance.reset_every = Period::Day).await;
    assert_eq!(fixture.used(&user).await, 300);

    let zone = TimeZone::get("Asia/Kathmandu").unwrap();
    fixture.store.change_settings(|settings| settings.time_zone = zone.clone()).await.unwrap();
    assert_eq!(fixture.used(&user).await, 310);
}

async fn the_tighter_of_the_two_limits_applies(fixture: Fixture) {
    let (limited, free) = (fixture.user("ci", Some(300)).await, fixture.user("docs", None).await);
    let limit = |settings: &mut Settings| {
        (settings.account_limit, settings.account_period) = (Some(1000), Period::Day);
    };
    fixture.store.change_settings(limit).await.unwrap();
    fixture.spend(&limited, output(300)).await;
    assert_eq!(fixture.probe(&limited).await, SPENT);
    assert_eq!(fixture.other.me(&limited).await.unwrap().token_limit, Some(300));
    assert_eq!(fixture.other.me(&free).await.unwrap().token_limit, Some(700));

    fixture.spend(&free, output(700)).await;
    assert_eq!(fixture.probe(&free).await, "account spent until 2027-03-11T00:00:00Z");
    assert_eq!(fixture.probe(&limited).await, SPENT, "the later reset is the one that counts");

    fixture.store.delete_user(&limited).await.unwrap();
    assert_eq!(fixture.probe(&free).await, "account spent until 2027-03-11T00:00:00Z");
}

async fn a_top_up_ends_with_its_period(fixture: Fixture) {
    let user = fixture.user("ci", Some(100)).await;
    fixture.spend(&user, output(100)).await;
    for _ in 0..2 {
        let (more, now) = (TopUp { tokens: 50, ..TopUp::default() }, fixture.store.now());
        let month = Period::Month.around(now, &TimeZone::UTC);
        let top_up = |user: &mut User| user.add_top_up(more, &user.allowance.clone(), month, now);
        fixture.store.change_user(&user, top_up).await.unwrap();
    }
    assert_eq!(fixture.other.me(&user).await.unwrap().token_limit, Some(200));
    assert_eq!(fixture.probe(&user).await, "granted");
    fixture.set_time("2027-04-01T00:00Z");
    assert_eq!(fixture.other.me(&user).await.unwrap().token_limit, Some(100));
}

async fn another_process_changes_the_very_next_call(fixture: Fixture) {
    let user = fixture.user("ci", None).await;
    assert_eq!(fixture.probe(&user).await, "granted");

    fixture.change(&user, |user| user.allowance.pinned_model = "claude".parse().ok()).await;
    fixture.store.change_settings(|settings| settings.provider_tools = true).await.unwrap();
    let mut pinned = call(&user, 1);
    let admission = reserve(&fixture.other, &mut pinned).await.unwrap();
    assert!(matches!(admission, Admission::Granted(settings) if settings.provider_tools));
    assert_eq!(pinned.charged_to.model, "claude");

    fixture.change(&user, |user| user.disabled = true).await;
    assert_eq!(fixture.probe(&user).await, "this user is disabled or deleted");

    fixture
        .change(&user, |user| (user.disabled, user.allowance.token_limit) = (false, Some(0)))
        .await;
    assert_eq!(fixture.probe(&user).await, SPENT);
}

async fn a_clock_that_runs_back_loses_no_usage(fixture: Fixture) {
    let user = fixture.user("ci", None).await;
    for time in ["2027-03-10T12:00:05Z", "2027-03-10T12:00:01Z", "2027-03-10T12:00:09Z"] {
        fixture.set_time(time);
        fixture.spend(&user, output(10)).await;
    }
    assert_eq!(fixture.used(&user).await, 30);
}

async fn wild_figures_overflow_nothing(fixture: Fixture) {
    let user = fixture.user("ci", Some(1000)).await;
    fixture.spend(&user, Usage { input: u64::MAX, ..output(u64::MAX) }).await;
    assert_eq!(fixture.used(&user).await, 2 * u64::from(u32::MAX));
    assert_eq!(fixture.probe(&user).await, SPENT);
}

async fn the_ledger_is_paged_and_split_by_model(fixture: Fixture) {
    let (store, users) =
        (&fixture.store, [fixture.user("ci", None).await, fixture.user("docs", None).await]);
    for number in 1..=6 {
        let mut call = call(&users[number % 2], 1);
        call.charged_to.model = if number < 5 { "a/b:c" } else { "名*" }.into();
        reserve(store, &mut call).await.unwrap();
        store.settle(&call, Some(output(number as u64))).await.unwrap();
    }
    for (user, expected) in [(None, vec![6, 5, 4, 3, 2, 1]), (Some(&users[1]), vec![5, 3, 1])] {
        let (mut seen, mut before) = (Vec::new(), Some(u64::MAX));
        while before.is_some() {
            let page = store.ledger(user, before, 2).await.unwrap();
            seen.extend(page.items.iter().map(|row| row.usage.output));
            before = page.next.map(|next| next.parse().unwrap());
        }
        assert_eq!(seen, expected);
    }
    assert!(store.ledger(None, Some(0), 2).await.unwrap().items.is_empty());

    let day = Period::Day.around(store.now(), &TimeZone::UTC);
    let series = store.series_by_model(&Scope::User(users[0].clone())).await.unwrap().into_iter();
    let questions: Vec<_> = series.chain([Series::ACCOUNT]).map(|series| (series, day)).collect();
    let tallies = store.usage(&questions).await.unwrap();
    let sums: Vec<_> = tallies.iter().map(|tally| (tally.calls, tally.output)).collect();
    assert_eq!(sums, [(2, 6), (1, 6), (6, 21)]);
}
