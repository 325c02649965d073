//! What guards the pages, seen without a browser.

use remote_llm_tests::{ADMIN_TOKEN, Project, Reply, Server};
use reqwest::{RequestBuilder, Response};
use serde_json::{Value, json};

const PAGES: [&str; 11] = [
    "/",
    "/users",
    "/users/new",
    "/users/{id}",
    "/users/{id}/usage.csv",
    "/usage",
    "/usage.csv",
    "/sessions",
    "/network",
    "/settings",
    "/audit",
];
const FORMS: [&str; 6] =
    ["/users/new", "/users/{id}", "/users/{id}/sessions/a", "/network", "/settings", "/sign-out"];

/// It follows no redirect and keeps no cookie.
fn request(server: &Server, path: &str, cookie: &str, form: Option<&str>) -> RequestBuilder {
    let client = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
    let (client, url) =
        (client.tls_certs_only([]).build().unwrap(), server.url_of(server.admin) + path);
    let request = form.map_or_else(
        || client.get(&url),
        |form| {
            client
                .post(&url)
                .header("content-type", "application/x-www-form-urlencoded")
                .body(form.to_owned())
        },
    );
    request.header("cookie", format!("other=é; {cookie}").as_bytes())
}

async fn send(server: &Server, path: &str, cookie: &str, form: Option<&str>) -> Response {
    request(server, path, cookie, form).send().await.unwrap()
}

fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers()[name].to_str().unwrap()
}

/// Gives the cookie, and the proof that its forms carry.
async fn sign_in(server: &Server) -> (String, String) {
    let response = send(server, "/sign-in", "", Some(&format!("token={ADMIN_TOKEN}"))).await;
    let cookie = header(&response, "set-cookie").split(';').next().unwrap().to_owned();
    let page = send(server, "/", &cookie, None).await.text().await.unwrap();
    (cookie, page.split(r#"name="proof" value=""#).nth(1).unwrap()[..64].to_owned())
}

#[tokio::test]
async fn every_page_needs_a_sign_in_that_has_not_ended() {
    let server = Server::start().await;
    let (id, token) = server.create_user(json!({"name": "ci"})).await;
    let (cookie, proof) = sign_in(&server).await;
    for page in PAGES {
        let response = send(&server, &page.replace("{id}", &id), &cookie, None).await;
        assert_eq!(response.status(), 200, "{page}");
        assert!(header(&response, "content-security-policy").starts_with("default-src 'none'"));
        assert_eq!(header(&response, "cache-control"), "no-store");
    }
    assert_eq!(send(&server, "/admin/v1/users", &cookie, None).await.status(), 401);

    send(&server, "/sign-out", &cookie, Some(&format!("proof={proof}"))).await;
    let form = format!("proof={proof}&action=delete");
    for cookie in ["", &cookie, &format!("remote-llm-admin={token}")] {
        for (path, form) in
            PAGES.map(|page| (page, None)).into_iter().chain(FORMS.map(|path| (path, Some(&*form))))
        {
            let response = send(&server, &path.replace("{id}", &id), cookie, form).await;
            assert!(header(&response, "location").starts_with("/sign-in"), "{path}");
        }
    }
}

#[tokio::test]
async fn a_form_needs_the_proof_of_its_own_sign_in_and_our_own_origin() {
    let server = Server::start().await;
    let (id, token) = server.create_user(json!({"name": "ci"})).await;
    let ((cookie, proof), (_, other_proof)) = (sign_in(&server).await, sign_in(&server).await);
    for path in FORMS.map(|path| path.replace("{id}", &id)) {
        for (proof, site) in
            [("", "same-origin"), (&other_proof, "same-origin"), (&proof, "same-site")]
        {
            let request =
                request(&server, &path, &cookie, Some(&format!("proof={proof}&action=delete")));
            assert_eq!(
                request.header("sec-fetch-site", site).send().await.unwrap().status(),
                403,
                "{path}"
            );
        }
    }
    assert_eq!(server.get(&token, "/v1/me").await.0, 200);
}

#[tokio::test]
async fn the_cookie_expires_and_is_kept_from_scripts_and_clear_text() {
    let server = Server::start().await;
    let request =
        request(&server, "/sign-in?next=%2Faudit", "", Some(&format!("token={ADMIN_TOKEN}")));
    let response = request.header("origin", "https://admin.test").send().await.unwrap();
    let (_, attributes) = header(&response, "set-cookie").split_once("; ").unwrap();
    assert_eq!(attributes, "Max-Age=43200; Path=/; HttpOnly; SameSite=Strict; Secure");
    assert_eq!(header(&response, "location"), "/audit");
}

#[tokio::test]
async fn wrong_tokens_are_logged_and_throttled_at_both_doors() {
    let server = Server::start().await;
    let (cookie, _) = sign_in(&server).await;
    for _ in 0..5 {
        assert_eq!(send(&server, "/sign-in", "", Some("token=wrong-guess")).await.status(), 401);
        let refusal =
            server.call(server.admin, "wrong-guess", "GET", "/admin/v1/users", Value::Null);
        assert_eq!(refusal.await.0, 401);
    }
    assert_eq!(
        send(&server, "/sign-in", "", Some(&format!("token={ADMIN_TOKEN}"))).await.status(),
        429
    );
    assert_eq!(server.admin_call("GET", "/admin/v1/users", Value::Null).await.0, 429);

    let log = send(&server, "/audit?only=signIns", &cookie, None).await.text().await.unwrap();
    assert_eq!((log.matches(">denied<").count(), log.matches("127.0.0.1").count()), (10, 11));
    assert!(!log.contains("wrong-guess"));
}

#[tokio::test]
async fn a_deleted_users_usage_is_shown_without_a_link() {
    let server = Server::start().await;
    let (id, token) = server.create_user(json!({"name": "ci"})).await;
    server.provider.push(Reply::new().text("Done"));
    Project::new(&server, &token).run(&["--model", "gpt", "-p", "hi"]).await.success();
    let (cookie, _) = sign_in(&server).await;
    let page =
        async || send(&server, "/usage?from=2020-01-01", &cookie, None).await.text().await.unwrap();
    assert!(page().await.contains(&format!("/users/{id}")));

    server.admin_call("DELETE", &format!("/admin/v1/users/{id}"), Value::Null).await;

    let page = page().await;
    assert!(page.contains("ci (deleted)") && !page.contains(&id), "{page}");
}
