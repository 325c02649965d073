//! Tokens that expire, invitations, and users whom an identity provider vouches for.

use futures_util::future::join_all;
use jiff::SignedDuration;
use remote_llm_protocol::Secret;
use remote_llm_store::{Link, Role, TokenKind, TokenRequest, UserId, Vouched};

use crate::fixture::Fixture;

crate::on_every_backend!(
    a_token_that_expires_makes_none_that_outlasts_it,
    an_invitation_works_once_and_only_within_its_week,
    people_are_known_by_issuer_and_subject_and_never_by_name,
    access_lasts_only_while_the_provider_vouches,
    use_renews_a_sign_in_and_an_mcp_host_gets_no_more_than_it_has,
);

fn ann() -> Vouched {
    let link = Link::new("https://id.test", "1");
    Vouched { link, name: "ann".into(), email: None, refresh_token: Some("refresh".into()) }
}

async fn add(fixture: &Fixture, user: &UserId, kind: TokenKind) -> Secret {
    fixture.store.add_token(user, TokenRequest { kind, ..TokenRequest::FIRST }).await.unwrap().1
}

async fn works(fixture: &Fixture, token: &Secret) -> bool {
    fixture.other.authenticate(token.expose()).await.unwrap().is_some()
}

async fn a_token_that_expires_makes_none_that_outlasts_it(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.user("ci", None).await);
    let expires_at = "2027-03-11T00:00Z".parse().ok();
    let (first, secret) =
        store.add_token(&user, TokenRequest { expires_at, ..TokenRequest::FIRST }).await.unwrap();
    let request = TokenRequest { sponsor: Some(&first.id), ..TokenRequest::FIRST };
    assert_eq!(store.add_token(&user, request).await.unwrap().0.expires_at, expires_at);
    let identity = store.authenticate(secret.expose()).await.unwrap().unwrap();
    fixture.set_time("2027-03-11T00:00Z");
    assert_eq!(
        (works(&fixture, &secret).await, store.still_valid(&[identity]).await),
        (false, Ok(vec![false]))
    );
}

async fn an_invitation_works_once_and_only_within_its_week(fixture: Fixture) {
    let user = fixture.user("ann", None).await;
    let invite = async || add(&fixture, &user, TokenKind::Invitation).await;
    let (replaced, invitation) = (invite().await, invite().await);
    assert!(!works(&fixture, &invitation).await);
    let accept =
        async |code: &Secret| fixture.other.accept_invitation(code.expose(), "laptop").await;
    assert!(accept(&replaced).await.is_err());
    let accepted = Vec::from_iter(
        join_all([accept(&invitation), accept(&invitation)]).await.into_iter().flatten(),
    );
    let [(_, token)] = &accepted[..] else { panic!("it was accepted {} times", accepted.len()) };
    assert!(accept(token).await.is_err(), "a token is no invitation");

    let late = invite().await;
    fixture.set_time("2027-03-17T12:00Z");
    assert!(accept(&late).await.is_err() && works(&fixture, token).await);
}

async fn people_are_known_by_issuer_and_subject_and_never_by_name(fixture: Fixture) {
    let (store, namesake) = (&fixture.store, fixture.user("Ann", None).await);
    fixture.change(&namesake, |user| user.email = Some("ann@example.com".into())).await;
    let first = ann();
    let (one, other) =
        tokio::join!(store.sign_in_vouched(&first), fixture.other.sign_in_vouched(&first));
    let ((one, is_new), (other, is_also_new)) = (one.unwrap(), other.unwrap());
    assert!(
        one.id == other.id
            && one.id != namesake
            && one.name.starts_with("ann-")
            && is_new != is_also_new
    );

    let sign_in = async |issuer, subject, email: &str| {
        let vouched =
            Vouched { link: Link::new(issuer, subject), email: Some(email.into()), ..ann() };
        store.sign_in_vouched(&vouched).await.unwrap().0.id
    };
    assert_eq!(sign_in("https://id.test", "1", "new@example.com").await, one.id);
    assert_ne!(sign_in("https://other.test", "1", "new@example.com").await, one.id);
    assert_eq!(sign_in("https://id.test", "2", "ANN@example.com").await, namesake);
    assert_ne!(sign_in("https://id.test", "3", "ann@example.com").await, namesake);
}

async fn access_lasts_only_while_the_provider_vouches(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.store.sign_in_vouched(&ann()).await.unwrap().0.id);
    let tokens = [
        add(&fixture, &user, TokenKind::SignIn).await,
        add(&fixture, &user, TokenKind::Plain).await,
    ];
    let working = async || join_all(tokens.iter().map(|token| works(&fixture, token))).await;
    assert_eq!(working().await, [true, true]);
    fixture.set_time("2027-03-10T13:00Z");
    assert_eq!(working().await, [false, false], "the provider has been silent for an hour");

    let interval = SignedDuration::from_mins(15);
    let claims =
        join_all([store, &fixture.other].map(|store| store.claim_check(&user, interval))).await;
    assert_eq!(claims.into_iter().filter_map(Result::unwrap).count(), 1);
    store.confirm(&user, &ann()).await.unwrap();
    assert_eq!(working().await, [true, true]);

    store.refuse_link(&user).await.unwrap();
    assert_eq!(working().await, [false, false]);
    store.sign_in_vouched(&ann()).await.unwrap();
    assert_eq!(working().await, [false, true]);
}

async fn use_renews_a_sign_in_and_an_mcp_host_gets_no_more_than_it_has(fixture: Fixture) {
    let (store, user) = (&fixture.store, fixture.user("ann", None).await);
    fixture.change(&user, |user| user.role = Role::Admin).await;
    let (used, host) =
        (add(&fixture, &user, TokenKind::SignIn).await, add(&fixture, &user, TokenKind::Mcp).await);
    for (token, may) in [(&used, true), (&host, false)] {
        let proof = store.proof_of(token.expose()).await.unwrap();
        assert_eq!(store.authority(&proof).await.unwrap().is_some(), may);
        let identity = store.authenticate(token.expose()).await.unwrap().unwrap();
        let request = TokenRequest { sponsor: Some(&identity.token), ..TokenRequest::FIRST };
        assert_eq!(store.add_token(&user, request).await.is_ok(), may);
    }
    for time in ["2027-04-01T12:00Z", "2027-04-25T12:00Z"] {
        fixture.set_time(time);
        assert!(works(&fixture, &used).await);
    }
    assert!(!works(&fixture, &host).await);
}
