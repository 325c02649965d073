use jiff::tz::TimeZone;
use remote_llm_store::{
    Actor, AuditEntry, AuditFilter, AuditKind, Period, Scope, Series, Store, Tally,
};

use crate::fixture::{Fixture, output, row};

crate::on_every_backend!(old_rows_go_and_every_total_stays_also_in_an_export);

/// Of five days, in a zone whose days start at a quarter past an hour of UTC.
async fn totals(store: &Store, scopes: &[Scope]) -> Vec<Tally> {
    let zone = TimeZone::get("Asia/Kathmandu").unwrap();
    let days = Period::Day.back_from("2027-03-10T12:00Z".parse().unwrap(), &zone).take(5);
    let mut series = Vec::from_iter(scopes.iter().cloned().map(Series::whole));
    series.extend(store.series_by_model(&Scope::Account).await.unwrap());
    let questions = days.flat_map(|day| series.iter().map(move |series| (series.clone(), day)));
    store.usage(&Vec::from_iter(questions)).await.unwrap()
}

async fn old_rows_go_and_every_total_stays_also_in_an_export(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    let group = fixture.group("web", std::slice::from_ref(&user), |_| {}).await;
    let rows = (0..2000).rev().map(|number| {
        let mut row = row(store, &user, output(number as u64));
        row.at -= jiff::SignedDuration::from_mins(2 * number);
        (row.charged_to.groups, row.charged_to.project) =
            (vec![group.clone()], Some("shop".into()));
        row
    });
    store.record(rows.collect()).await.unwrap();
    for (time, subject) in [("2027-03-01T12:00Z", "old"), ("2027-03-10T12:00Z", "new")] {
        fixture.set_time(time);
        let (who, kind) = (Actor::Admin, AuditKind::TopUp);
        store
            .audit(AuditEntry { who, kind, subject: subject.into(), outcome: String::new() })
            .await
            .unwrap();
    }
    let scopes = [
        Scope::Account,
        Scope::User(user.clone()),
        Scope::Group(group),
        Scope::Project("shop".into()),
    ];
    let before = totals(store, &scopes).await;
    assert_eq!(before.iter().map(|tally| tally.calls).sum::<u64>(), 5 * 2000);

    let keep_a_day = store.change_settings(|it| {
        (it.ledger_retention_days, it.audit_retention_days) = (Some(1), Some(1))
    });
    keep_a_day.await.unwrap();
    let (one, other) = tokio::join!(store.remove_old_rows(), fixture.other.remove_old_rows());
    one.and(other).unwrap();

    for of in [None, Some(&user)] {
        let kept = store.ledger(of, None, 1000).await.unwrap().items;
        assert_eq!(
            Vec::from_iter(kept.iter().map(|row| row.usage.output)),
            Vec::from_iter(0..=720)
        );
    }
    for part in [None, Some(&AuditFilter::Changes)] {
        let kept = store.audit_log(part, None, 10).await.unwrap().items;
        assert_eq!(Vec::from_iter(kept.iter().map(|it| &it.entry.subject)), ["new"]);
    }
    assert_eq!(totals(store, &scopes).await, before);

    let (path, restored) = (fixture.directory.path().join("backup"), Fixture::sqlite().await);
    store.export(std::fs::File::create(&path).unwrap()).await.unwrap();
    restored.store.import(&path).await.unwrap();
    assert_eq!(totals(&restored.store, &scopes).await, before);

    fixture.spend(&user, output(5000)).await;
    assert_eq!(store.ledger(Some(&user), None, 1).await.unwrap().items[0].usage.output, 5000);
}
