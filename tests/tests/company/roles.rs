//! Every route and page, as each role.

use remote_llm_tests::{ADMIN_TOKEN, Server};
use reqwest::{Client, Method};
use serde_json::{Value, json};

use super::admin;

const PAGES: &str = include_str!("../../../admin/src/pages/mod.rs");

const FOR_VIEWERS: [&str; 12] = [
    "GET /admin/v1/ledger",
    "GET /admin/v1/usage",
    "GET /admin/v1/usage.csv",
    "GET /admin/v1/usage/groups",
    "GET /admin/v1/usage/projects",
    "GET /admin/v1/usage/users",
    "GET /admin/v1/users/{id}/usage",
    "GET /admin/v1/users/{id}/usage.csv",
    "GET /usage",
    "GET /usage.csv",
    "GET /users/{id}/usage.csv",
    "POST /sign-out",
];

struct Visitor<'a> {
    server: &'a Server,
    http: Client,
    token: &'a str,
    cookie: String,
    proof: String,
}

#[tokio::test]
async fn an_admin_can_do_all_a_viewer_sees_only_usage_and_a_user_nothing() {
    let server = Server::start().await;
    let routes = routes(&server).await;
    assert!(routes.len() > 60, "{routes:?}");
    let (_, named) = server.create_user(json!({"name": "ann", "role": "admin"})).await;
    let (_, viewer) = server.create_user(json!({"name": "bob", "role": "viewer"})).await;
    let (id, user) = server.create_user(json!({"name": "cy", "role": "admin"})).await;

    for token in [ADMIN_TOKEN, &named] {
        assert_eq!(Visitor::signed_in(&server, token).await.let_in(&routes).await, routes);
    }
    assert_eq!(Visitor::signed_in(&server, &viewer).await.let_in(&routes).await, FOR_VIEWERS);
    let demoted = Visitor::signed_in(&server, &user).await;
    server.change_user(&id, json!({"role": "user"})).await;
    assert_eq!(demoted.let_in(&routes).await, [""; 0]);
}

#[tokio::test]
async fn the_audit_log_and_its_export_name_the_admin() {
    let server = Server::start().await;
    let (id, token) = server.create_user(json!({"name": "=ann", "role": "admin"})).await;
    server.call(server.admin, &token, "POST", "/admin/v1/groups", json!({"name": "web"})).await;
    let log = admin(&server, "GET", "audit", Value::Null).await;
    let who = |index: usize| json!([log["items"][index]["who"], log["items"][index]["user"]]);
    assert_eq!([who(0), who(1)], [json!(["=ann", id]), json!(["admin", null])]);
    let csv = admin(&server, "GET", "audit.csv", Value::Null).await;
    let lines = Vec::from_iter(csv.as_str().unwrap().lines());
    assert!(
        lines.len() == 3 && lines[2].contains(&format!(",'=ann,{id},createGroup,web,")),
        "{csv}"
    );
}

/// Those of the API's own description, and the pages that are behind the sign-in.
async fn routes(server: &Server) -> Vec<String> {
    let document = server.admin_call("GET", "/openapi.json", Value::Null).await.1;
    let mut routes = Vec::new();
    for (path, methods) in document["paths"].as_object().unwrap() {
        routes.extend(
            methods.as_object().unwrap().keys().map(|it| format!("{} {path}", it.to_uppercase())),
        );
    }
    for route in PAGES.split_once(".route_layer").unwrap().0.split(".route(\"").skip(1) {
        let (path, handlers) = route.split_once('"').unwrap();
        let methods = ["get", "post"].into_iter().filter(|it| handlers.contains(&format!("{it}(")));
        routes.extend(methods.map(|method| format!("{} {path}", method.to_uppercase())));
    }
    routes.sort_by_key(|route| (route == "POST /sign-out", route.clone()));
    routes
}

impl<'a> Visitor<'a> {
    async fn signed_in(server: &'a Server, token: &'a str) -> Self {
        let http = Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let (http, url) = (http.build().unwrap(), server.url_of(server.admin));
        let answer =
            http.post(format!("{url}/sign-in")).form(&[("token", token)]).send().await.unwrap();
        let cookie =
            answer.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        let page = http.get(format!("{url}/usage")).header("cookie", &cookie).send().await.unwrap();
        let page = page.text().await.unwrap();
        let proof =
            page.split_once("name=\"proof\" value=\"").unwrap().1.split('"').next().unwrap();
        Self { server, http, token, cookie, proof: proof.to_owned() }
    }

    /// The routes that get as far as their own answer. Their ids name nothing, so nothing changes.
    async fn let_in<'r>(&self, routes: &'r [String]) -> Vec<&'r str> {
        let mut reached = Vec::new();
        for route in routes {
            let (method, path) = route.split_once(' ').unwrap();
            let parts = path
                .split('/')
                .map(|part| if part.starts_with('{') { "0123456789abcdef" } else { part });
            let url = self.server.url_of(self.server.admin) + &Vec::from_iter(parts).join("/");
            let request = self.http.request(method.parse::<Method>().unwrap(), url);
            let request = match path.starts_with("/admin/") {
                true => request.bearer_auth(self.token),
                false => request.header("cookie", &self.cookie).form(&[("proof", &self.proof)]),
            };
            let answer = request.send().await.unwrap();
            let is_sent_away = answer.headers().contains_key("location")
                && !answer.headers().contains_key("set-cookie");
            if !is_sent_away && ![401, 403, 429].contains(&answer.status().as_u16()) {
                reached.push(route.as_str());
            }
        }
        reached
    }
}
