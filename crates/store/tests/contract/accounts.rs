use futures_util::future::join_all;
use remote_llm_protocol::jobs::NewInstructions;
use remote_llm_protocol::{FailureKind, ProjectKey, Secret};
use remote_llm_store::{NewUser, ProjectSettings, TokenRequest};

use crate::fixture::Fixture;

crate::on_every_backend!(
    one_of_many_gets_a_name,
    new_users_take_the_defaults,
    tokens_are_revoked_singly_or_all_at_once,
    a_tokens_use_is_recorded_once_a_minute,
    parallel_changes_are_all_kept,
    instructions_keep_their_last_versions,
    deleting_a_user_removes_what_was_theirs,
    the_admin_token_is_made_once_and_weak_ones_are_refused,
    a_sign_in_ends_with_time_sign_out_or_a_new_token,
    one_of_many_gets_a_form_and_it_is_forgotten_with_its_sign_in,
);

fn named(name: &str) -> NewUser {
    NewUser { name: name.into(), ..NewUser::default() }
}

fn text(text: impl ToString, replaces: Option<u64>) -> NewInstructions {
    NewInstructions { text: text.to_string(), replaces }
}

async fn one_of_many_gets_a_name(fixture: Fixture) {
    let stores = [&fixture.store, &fixture.other].repeat(2).into_iter();
    let attempts = stores.zip(["Ünï 名", "ünï 名", " ÜNÏ 名 ", "Ünï 名"]);
    let results = join_all(attempts.map(|(store, name)| store.create_user(named(name)))).await;
    let refusals: Vec<_> =
        results.into_iter().filter_map(|result| Some(result.err()?.kind)).collect();
    assert_eq!(refusals, [FailureKind::Conflict; 3]);
    for bad in ["", " ", "a\nb", "a\u{202e}b", &"x".repeat(65)] {
        assert_eq!(
            fixture.store.create_user(named(bad)).await.unwrap_err().kind,
            FailureKind::Invalid
        );
    }
}

async fn new_users_take_the_defaults(fixture: Fixture) {
    let (before, _) = fixture.other.create_user(named("before")).await.unwrap();
    fixture
        .store
        .change_settings(|settings| settings.new_users.token_limit = Some(5))
        .await
        .unwrap();
    let (after, _) = fixture.other.create_user(named("after")).await.unwrap();
    assert_eq!((before.allowance.token_limit, after.allowance.token_limit), (None, Some(5)));
}

async fn tokens_are_revoked_singly_or_all_at_once(fixture: Fixture) {
    let Fixture { store, other, .. } = &fixture;
    let (user, first) = store.create_user(named("ci")).await.unwrap();
    let (laptop, second) = store.add_token(&user.id, TokenRequest::FIRST).await.unwrap();
    let identify = async |token: &Secret| other.authenticate(token.expose()).await.unwrap();
    let identities = [identify(&first).await.unwrap(), identify(&second).await.unwrap()];

    store.revoke_token(&user.id, &laptop.id).await.unwrap();
    assert_eq!(other.still_valid(&identities).await.unwrap(), [true, false]);

    let (_, third) = store.rotate_tokens(&user.id).await.unwrap();
    assert_eq!(other.still_valid(&identities).await.unwrap(), [false, false]);
    assert_eq!((identify(&first).await, identify(&second).await), (None, None));
    assert_eq!(identify(&third).await.unwrap().user, user.id);

    let request = TokenRequest { sponsor: Some(&identities[0].token), ..TokenRequest::FIRST };
    let late = other.add_token(&user.id, request).await;
    assert_eq!(late.unwrap_err().kind, FailureKind::Unauthorized);
}

async fn a_tokens_use_is_recorded_once_a_minute(fixture: Fixture) {
    let (user, token) = fixture.store.create_user(named("ci")).await.unwrap();
    for (time, recorded) in [("00:00", "00:00"), ("00:59", "00:00"), ("01:00", "01:00")] {
        fixture.set_time(&format!("2027-03-10T12:{time}Z"));
        fixture.store.authenticate(token.expose()).await.unwrap();
        let uses = fixture.other.token_uses(Some(&user.id)).await.unwrap();
        assert_eq!(uses[&user.tokens[0].id].to_string(), format!("2027-03-10T12:{recorded}Z"));
    }
}

async fn parallel_changes_are_all_kept(fixture: Fixture) {
    let (user, project) = (fixture.user("ci", None).await, ProjectKey::random());
    let stores = [&fixture.store, &fixture.other].repeat(5).into_iter().enumerate();
    join_all(stores.map(async |(number, store)| {
        let name = format!("host-{number}");
        store.add_token(&user, TokenRequest { name: &name, ..TokenRequest::FIRST }).await.unwrap();
        let allow = |settings: &mut ProjectSettings| settings.hosts.extend([(name.clone(), true)]);
        store.change_project(&user, &project, allow).await.unwrap();
    }))
    .await;
    assert_eq!(fixture.store.user(&user).await.unwrap().unwrap().tokens.len(), 11);
    assert_eq!(fixture.store.project(&user, &project).await.unwrap().hosts.len(), 10);
}

async fn instructions_keep_their_last_versions(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    for version in 1..=52 {
        store.set_instructions(&user, text(version, Some(version - 1))).await.unwrap();
    }
    assert_eq!(store.set_instructions(&user, text(52, Some(51))).await.unwrap().version, 52);
    let stale = store.set_instructions(&user, text("other", Some(51))).await.unwrap_err();
    let long =
        store.set_instructions(&user, text("x".repeat(32 * 1024 + 1), None)).await.unwrap_err();
    assert_eq!((stale.kind, long.kind), (FailureKind::Conflict, FailureKind::Invalid));
    let history = store.instructions_history(&user).await.unwrap();
    assert!(history.iter().map(|saved| saved.version).eq((3..=52).rev()));
    assert_eq!(store.instructions(&user).await.unwrap(), history[0]);
}

async fn deleting_a_user_removes_what_was_theirs(fixture: Fixture) {
    let (store, project) = (&fixture.store, ProjectKey::random());
    let (user, token) = store.create_user(named("leaver")).await.unwrap();
    store.authenticate(token.expose()).await.unwrap();
    store.set_instructions(&user.id, text("private", None)).await.unwrap();
    let set = |settings: &mut ProjectSettings| {
        settings.variables.extend([("A".into(), "private".into())])
    };
    store.change_project(&user.id, &project, set).await.unwrap();

    fixture.other.delete_user(&user.id).await.unwrap();
    assert_eq!(store.authenticate(token.expose()).await, Ok(None));
    let mut everything = Vec::new();
    store.export(&mut everything).await.unwrap();
    let everything = String::from_utf8(everything).unwrap();
    let mentions: Vec<_> =
        everything.lines().filter(|line| line.contains(user.id.as_str())).collect();
    assert_eq!(mentions, [format!(r#"{{"document":["former-users","{}","leaver"]}}"#, user.id)]);
    assert_ne!(store.create_user(named("leaver")).await.unwrap().0.id, user.id);
}

async fn the_admin_token_is_made_once_and_weak_ones_are_refused(fixture: Fixture) {
    let made =
        join_all([&fixture.store, &fixture.other].map(|store| store.admin_token(None))).await;
    let made: Vec<_> = made.into_iter().filter_map(Result::unwrap).collect();
    assert_eq!(made.len(), 1);
    for weak in
        ["", "short", "CHANGE_ME_before_production", "your-admin-token-here", "two words of it 123"]
    {
        assert!(fixture.store.admin_token(Some(Secret::new(weak))).await.is_err(), "{weak}");
    }
    for (token, opens) in [(made[0].expose(), true), ("", false)] {
        let proof = fixture.other.proof_of(token).await.unwrap();
        assert_eq!(fixture.other.authority(&proof).await.unwrap().is_some(), opens);
    }
}

async fn a_sign_in_ends_with_time_sign_out_or_a_new_token(fixture: Fixture) {
    let store = &fixture.store;
    let token = store.admin_token(None).await.unwrap().unwrap();
    let with = async |token| store.sign_in(store.proof_of(token).await.unwrap()).await.unwrap();
    let sign_in = async || with(token.expose()).await;
    let holds =
        async |cookie: &Secret| fixture.other.signed_in(cookie.expose()).await.unwrap().is_some();

    let (left, kept) = (sign_in().await, sign_in().await);
    store.sign_out(left.expose()).await.unwrap();
    assert_eq!((holds(&left).await, holds(&kept).await), (false, true));
    fixture.set_time("2027-03-11T00:00Z");
    assert!(!holds(&kept).await);

    let cookie = sign_in().await;
    store.admin_token(Some(Secret::generate(""))).await.unwrap();
    assert!(!holds(&cookie).await);
    assert!(!holds(&with("wrong").await).await);
}

async fn one_of_many_gets_a_form_and_it_is_forgotten_with_its_sign_in(fixture: Fixture) {
    let stores = [&fixture.store, &fixture.other].repeat(3);
    let claims = join_all(stores.iter().map(|store| store.claim_form("a"))).await;
    assert_eq!(claims.iter().filter(|claim| **claim == Ok(true)).count(), 1);
    let secrets = Vec::from_iter(stores.iter().map(|store| store.key_for("forms")));
    assert!(secrets.iter().all(|secret| secret.matches(secrets[0].expose())));

    fixture.store.keep_form("a", "answer".into()).await.unwrap();
    assert_eq!(fixture.other.form("a").await.unwrap().unwrap().sealed.unwrap(), "answer");
    fixture.set_time("2027-03-11T00:00Z");
    assert!(fixture.other.claim_form("b").await.unwrap());
    assert!(fixture.store.form("a").await.unwrap().is_none());
}
