use std::fs;

use remote_llm_store::{Actor, AuditEntry, AuditKind, BackupSummary, GivenKeys, NewUser, Store};
use remote_llm_testkit::eventually;

use crate::fixture::{Fixture, output, row};

crate::on_every_backend!(a_backup_moves_to_either_backend, a_bad_backup_writes_nothing);

async fn export(store: &Store) -> String {
    let mut copy = Vec::new();
    store.export(&mut copy).await.unwrap();
    String::from_utf8(copy).unwrap()
}

/// The revision is the one thing that a restored store has anew.
fn without_revision(copy: &str) -> Vec<&str> {
    copy.lines().filter(|line| !line.contains(r#""revision""#)).collect()
}

async fn a_backup_moves_to_either_backend(fixture: Fixture) {
    let store = &fixture.store;
    let (user, token) =
        store.create_user(NewUser { name: "Ünï 名".into(), allowance: None }).await.unwrap();
    store
        .change_settings(|settings| settings.proxy = "http://a:b@c.test".parse().ok())
        .await
        .unwrap();
    let (subject, outcome) = ("a \"name\"".into(), "done".into());
    store
        .audit(AuditEntry { who: Actor::Admin, kind: AuditKind::TopUp, subject, outcome })
        .await
        .unwrap();
    let rows = (1..=1001).map(|number| row(store, &user.id, output(number)));
    store.record(rows.collect()).await.unwrap();
    let (copy, path) = (export(store).await, fixture.directory.path().join("backup"));
    assert!(!copy.contains(token.expose()));
    fs::write(&path, format!("\u{feff}{}\r\n", copy.replace('\n', "\r\n"))).unwrap();

    let keys = GivenKeys { current: Some(store.secret_key().clone()), previous: None };
    for mut target in [Fixture::sqlite().await, Fixture::redis().await] {
        for store in [&mut target.store, &mut target.other] {
            let now = store.now();
            *store =
                Store::open_with(&target.location, &keys).await.unwrap().with_clock(move || now);
        }
        let summary = BackupSummary { users: 1, ledger_rows: 1001, audit_entries: 1 };
        let mut cut = Box::pin(target.other.import(&path));
        while target.store.ledger(None, None, 1).await.unwrap().items.is_empty() {
            assert!(futures_util::poll!(&mut cut).is_pending());
        }
        drop(cut);
        // A batch that was on its way may still arrive, and counts as another import.
        let finished = eventually("the import", async || target.store.import(&path).await.ok());
        assert_eq!(finished.await, summary);
        assert_eq!(without_revision(&export(&target.store).await), without_revision(&copy));
        assert_eq!(target.other.authenticate(token.expose()).await.unwrap().unwrap().user, user.id);
        assert_eq!(target.used(&user.id).await, 1001 * 1002 / 2);
        assert!(
            target.store.import(&path).await.unwrap_err().message.contains("already has users")
        );
    }
}

async fn a_bad_backup_writes_nothing(fixture: Fixture) {
    let source = Fixture::sqlite().await;
    source.user("ci", None).await;
    let (copy, path) = (export(&source.store).await, fixture.directory.path().join("backup"));
    for (content, cause) in [
        ("", "is not a backup"),
        (&copy[..copy.rfind("{\"end").unwrap()], "is not complete"),
        (&copy[..copy.len() - 5], "is damaged"),
        (&copy.replace("Store\":2", "Store\":3"), "has format 3"),
    ] {
        fs::write(&path, content).unwrap();
        let failure = fixture.store.import(&path).await.unwrap_err();
        assert!(failure.message.contains(cause), "{failure}");
        assert_eq!(fixture.store.users().await.unwrap(), []);
    }
}
