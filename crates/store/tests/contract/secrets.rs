use std::fs;

use remote_llm_protocol::{Failure, ProjectKey, Secret};
use remote_llm_store::{GivenKeys, Link, Store, UserId, Vouched};

use crate::fixture::Fixture;

crate::on_every_backend!(
    a_wrong_key_is_refused_and_a_new_one_takes_over,
    secrets_whose_key_is_gone_can_be_forgotten_alone,
);

const SECRET: &str = "hunter2";

fn keys(current: &str, previous: Option<&Secret>) -> GivenKeys {
    GivenKeys { current: Some(Secret::new(current.repeat(16))), previous: previous.cloned() }
}

fn project() -> ProjectKey {
    "shop".parse().unwrap()
}

async fn keep_secrets(store: &Store) -> UserId {
    let (link, refresh_token) = (Link::new("https://id.test", "1"), Some(SECRET.into()));
    let vouched = Vouched { link, name: "ann".into(), email: None, refresh_token };
    let user = store.sign_in_vouched(&vouched).await.unwrap().0.id;
    let change = store.change_settings(|settings| {
        settings.proxy = format!("http://ops:{SECRET}@proxy.test").parse().ok();
        settings.webhook = format!("https://hooks.test/{SECRET}").parse().ok();
        settings.provider_tools = true;
    });
    change.await.unwrap();
    let set = |it: &mut remote_llm_store::ProjectSettings| {
        it.variables.insert("KEY".into(), SECRET.into());
        it.hosts.insert("a.test".into(), true);
    };
    store.change_project(&user, &project(), set).await.unwrap();
    user
}

async fn variable(store: &Store, user: &UserId) -> Result<Option<String>, Failure> {
    Ok(store.project(user, &project()).await?.variables.remove("KEY"))
}

fn assert_no_file_shows_it(fixture: &Fixture) {
    let search = std::process::Command::new("grep")
        .args(["-rl", SECRET])
        .arg(fixture.directory.path())
        .output();
    assert_eq!(String::from_utf8_lossy(&search.unwrap().stdout), "");
}

async fn a_wrong_key_is_refused_and_a_new_one_takes_over(fixture: Fixture) {
    let (user, made) = (keep_secrets(&fixture.store).await, fixture.store.secret_key());
    let path = fixture.directory.path().join("backup");
    fixture.store.export(fs::File::create(&path).unwrap()).await.unwrap();
    assert_no_file_shows_it(&fixture);
    assert!(!fs::read_to_string(&path).unwrap().contains(made.expose()));

    let open = async |keys| Store::open_with(&fixture.location, &keys).await;
    assert!(open(keys("b", None)).await.err().unwrap().message.contains("SECRET_KEY"));
    assert_eq!(variable(&fixture.other, &user).await, Ok(Some(SECRET.into())));

    assert_eq!(open(keys("b", Some(made))).await.unwrap().rotate_secrets().await, Ok(3));
    assert_eq!(
        variable(&open(keys("b", None)).await.unwrap(), &user).await,
        Ok(Some(SECRET.into()))
    );
    assert!(open(GivenKeys::default()).await.is_err());

    let target = Fixture::sqlite().await;
    assert!(target.store.import(&path).await.unwrap_err().message.contains("SECRET_KEY"));
    assert_eq!(target.store.users().await.unwrap(), []);
    let restored = Store::open_with(&target.location, &keys("c", Some(made))).await.unwrap();
    restored.import(&path).await.unwrap();
    let restored = Store::open_with(&target.location, &keys("c", None)).await.unwrap();
    assert_eq!(variable(&restored, &user).await, Ok(Some(SECRET.into())));
}

async fn secrets_whose_key_is_gone_can_be_forgotten_alone(fixture: Fixture) {
    let user = keep_secrets(&fixture.store).await;
    assert_eq!(Store::forget_lost_secrets(&fixture.location, &keys("b", None)).await, Ok(3));
    let store = Store::open_with(&fixture.location, &keys("b", None)).await.unwrap();
    let (settings, project) =
        (store.settings().await.unwrap(), store.project(&user, &project()).await.unwrap());
    assert!(settings.proxy.is_none() && settings.provider_tools);
    assert_eq!((project.variables.len(), project.hosts.len()), (0, 1));
}

#[tokio::test]
async fn the_secrets_of_format_1_leave_no_trace_in_clear() {
    let fixture = Fixture::sqlite().await;
    let user = fixture.user("ann", None).await;
    let long = SECRET.repeat(3000);
    let file = rusqlite::Connection::open(fixture.directory.path().join("data/store.db")).unwrap();
    let document = format!(r#"{{"variables":{{"KEY":"{long}"}},"hosts":{{}}}}"#);
    file.execute(
        "INSERT INTO documents VALUES ('projects', ?, ?)",
        [format!("{user}/shop"), document],
    )
    .unwrap();
    file.execute_batch("DELETE FROM documents WHERE key = 'key-check'").unwrap();

    let store = Store::open(&fixture.location).await.unwrap();
    assert_eq!(variable(&store, &user).await, Ok(Some(long)));
    assert_no_file_shows_it(&fixture);
}
