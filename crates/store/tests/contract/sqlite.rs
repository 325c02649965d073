use std::fs;
use std::os::unix::fs::PermissionsExt;

use futures_util::future::join_all;
use remote_llm_store::{NewUser, Store, StoreLocation};
use rusqlite::Connection;

use crate::fixture::Fixture;

#[tokio::test]
async fn the_files_are_private_and_hold_no_token() {
    let fixture = Fixture::sqlite().await;
    let (_, token) =
        fixture.store.create_user(NewUser { name: "ci".into(), allowance: None }).await.unwrap();
    let files: Vec<_> =
        fs::read_dir(fixture.directory.path().join("data")).unwrap().flatten().collect();
    assert_eq!(files.len(), 4, "the file, its log, its index and the key");
    for file in files {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert!(!String::from_utf8_lossy(&fs::read(file.path()).unwrap()).contains(token.expose()));
    }
}

#[tokio::test]
async fn many_can_make_the_file_at_once() {
    let directory = tempfile::tempdir().unwrap();
    let location = StoreLocation::File(directory.path().join("store.db"));
    for opened in join_all((0..6).map(|_| Store::open(&location))).await {
        assert_eq!(opened.unwrap().users().await.unwrap(), []);
    }
}

#[tokio::test]
async fn a_file_that_is_not_ours_to_use_is_left_alone() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name);
    fs::write(path("text"), "notes ".repeat(100)).unwrap();
    Connection::open(path("foreign")).unwrap().execute_batch("CREATE TABLE a (b)").unwrap();
    Connection::open(path("newer")).unwrap().execute_batch("PRAGMA user_version = 99").unwrap();
    for (name, cause) in
        [("text", "not a database"), ("foreign", "another program"), ("newer", "has format 99")]
    {
        let before = fs::read(path(name)).unwrap();
        let failure = Store::open(&StoreLocation::File(path(name))).await.err().unwrap();
        assert!(failure.message.contains(cause), "{failure}");
        assert_eq!(fs::read(path(name)).unwrap(), before);
    }
}

#[tokio::test]
async fn a_write_waits_for_another_process_and_holds_up_nothing_else() {
    let fixture = Fixture::sqlite().await;
    let user = fixture.user("ann", None).await;
    let other = Connection::open(fixture.directory.path().join("data/store.db")).unwrap();
    other.execute_batch("BEGIN IMMEDIATE").unwrap();
    let model = "gpt".parse().unwrap();
    let mut write = std::pin::pin!(fixture.store.remember_model(&user, &model));
    assert!(futures_util::poll!(&mut write).is_pending());
    assert!(fixture.store.user(&user).await.unwrap().is_some());
    other.execute_batch("COMMIT").unwrap();
    write.await.unwrap();
    assert_eq!(fixture.other.user(&user).await.unwrap().unwrap().last_model, Some(model.clone()));
}
