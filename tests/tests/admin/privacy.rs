//! Every route in the two OpenAPI documents, so that a new route is covered without being listed.

use std::net::SocketAddr;

use remote_llm_tests::{ADMIN_TOKEN, Server};
use serde_json::{Value, json};

use super::owner::{MARK, Owner};

#[tokio::test]
async fn no_user_reads_or_changes_what_is_anothers() {
    let server = Server::builder().scripted_agent().start().await;
    let owner = Owner::create(&server).await;
    let (_, stranger) = server.create_user(json!({"name": "stranger"})).await;
    let routes = routes(&server, server.api).await;
    let before = reads_everything(&owner, &server, &routes).await;

    for (method, route) in &routes {
        let (path, body) = (owner.fill(route), body_for(&owner, method, route));
        for service in [server.api, server.gateway] {
            let (status, answer) =
                server.call(service, &stranger, method, &path, body.clone()).await;
            let answer = answer.to_string();
            if route.contains('{') || body["from"].is_string() {
                assert_eq!(status, 404, "{method} {route}: {answer}");
            } else {
                assert!(status < 300 || service == server.gateway, "{method} {route}: {answer}");
                assert!(
                    owner.ids.iter().all(|(_, id)| !answer.contains(id)),
                    "{method} {route}: {answer}"
                );
            }
            assert!(!answer.contains(MARK), "{method} {route}: {answer}");
        }
        for token in ["", ADMIN_TOKEN] {
            assert_eq!(
                server.call(server.api, token, method, &path, body.clone()).await.0,
                401,
                "{route}"
            );
        }
    }
    assert_eq!(reads_everything(&owner, &server, &routes).await, before);
}

#[tokio::test]
async fn the_admin_api_takes_no_user_token_and_shows_no_prompt_or_secret() {
    let mut server = Server::builder().scripted_agent().start().await;
    let owner = Owner::create(&server).await;
    server
        .admin_call(
            "PUT",
            "/admin/v1/proxy",
            json!({"url": format!("http://ops:{MARK}@127.0.0.1:9")}),
        )
        .await;
    for (number, (method, route)) in routes(&server, server.admin).await.into_iter().enumerate() {
        // A restart forgets the wrong tokens, which would soon be throttled.
        if number % 9 == 8 {
            server.restart().await;
        }
        let path = owner.fill(&route);
        assert_eq!(
            server.call(server.admin, &owner.token, &method, &path, json!({})).await.0,
            401,
            "{route}"
        );
        if method == "GET" {
            let (status, answer) = server.admin_call("GET", &path, Value::Null).await;
            let leaks =
                [MARK, &owner.token].iter().any(|secret| answer.to_string().contains(secret));
            assert!(status == 200 && !leaks, "{route}: {answer}");
        }
    }
}

/// Leaves out the fields that change by themselves.
async fn reads_everything(
    owner: &Owner,
    server: &Server,
    routes: &[(String, String)],
) -> Vec<Value> {
    let mut answers = Vec::new();
    for (_, route) in routes.iter().filter(|(method, _)| method == "GET") {
        let (status, mut answer) =
            server.call(server.api, &owner.token, "GET", &owner.fill(route), Value::Null).await;
        assert!(status == 200 && answer["items"] != json!([]), "{route}: {answer}");
        if matches!(route.as_str(), "/v1/sessions" | "/v1/tokens") {
            answer = answer["items"].as_array().unwrap().len().into();
        }
        answers.push(answer);
    }
    answers
}

async fn routes(server: &Server, service: SocketAddr) -> Vec<(String, String)> {
    let (_, document) = server.call(service, "", "GET", "/openapi.json", Value::Null).await;
    let routes = document["paths"].as_object().unwrap().iter().flat_map(|(path, methods)| {
        methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone()))
    });
    routes.collect()
}

fn body_for(owner: &Owner, method: &str, route: &str) -> Value {
    match (method, route) {
        ("POST", "/v1/jobs") => {
            json!({"prompt": "hi", "from": owner.fill("{session}"), "model": "scripted"})
        }
        ("POST", "/v1/jobs/{job}/resume") => json!({"prompt": "hi"}),
        ("POST", "/v1/tokens") => json!({"name": "mine"}),
        ("PUT", "/v1/instructions") => json!({"text": "mine"}),
        _ => Value::Null,
    }
}
