use std::net::SocketAddr;
use std::sync::Arc;

use axum::extract::Request;
use parking_lot::Mutex;
use remote_llm_tests::{
    AWS_KEY_ID, AWS_SECRET, AWS_SESSION_TOKEN, Output, Project, Proxy, ProxyKind, SERVICE_ACCOUNT,
    Server, ServerBuilder, in_own_namespaces,
};
use serde_json::json;

use super::{builder, on_cloud, run_as_agent};

const CALL: &str = r#"curl -s "$URL/v1/messages" -H "x-api-key: $KEY" -H 'anthropic-version: 2023-06-01' -d '{"model": "claude-sonnet-5", "max_tokens": 9, "messages": [{"role": "user", "content": "hi"}]}'"#;
const EXPIRY: &str = "2099-01-01T00:00:00Z";

/// A service that hands out credentials. Gives its address, and the paths that it was asked for.
async fn service(answer: fn(&str) -> String) -> (SocketAddr, Arc<Mutex<Vec<String>>>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, paths) = (listener.local_addr().unwrap(), Arc::new(Mutex::new(Vec::new())));
    let asked = paths.clone();
    let headers = [("metadata-flavor", "Google"), ("x-aws-ec2-metadata-token-ttl-seconds", "600")];
    let respond = move |request: Request| {
        asked.lock().push(request.uri().path().to_owned());
        std::future::ready((headers, answer(request.uri().path())))
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(respond)).into_future());
    (address, paths)
}

/// Shows the sandbox the directory `shown`, for a test to put a credential's file there.
async fn behind_proxy(builder: ServerBuilder, cloud: &str) -> (Server, Project, Proxy) {
    let proxy = Proxy::start(ProxyKind::Http, "ops", "hunter2").await;
    let builder = builder
        .variable("OUTBOUND_PROXY", proxy.url())
        .file("shown/note", "A plain file")
        .variable("SANDBOX_MOUNTS", "{dir}/shown");
    let server = on_cloud(builder, "anthropic", cloud).await;
    let project = Project::new(&server, &server.add_user("ann").await);
    (server, project, proxy)
}

/// Makes two calls, and gives all that the sandbox could see.
async fn call_twice(server: &Server, project: &Project) -> String {
    let shown = server.directory().join("shown");
    let command = format!("{CALL}; {CALL}; env; cat {}/*", shown.display());
    let seen = run_as_agent(project, &command).await.success().stdout;
    assert!(
        seen.matches(r#""text":"done""#).count() == 2 && seen.contains("A plain file"),
        "{seen}"
    );
    seen
}

#[tokio::test]
async fn a_web_identity_is_exchanged_once_and_through_the_proxy() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let (sts, asked) = service(|_| {
        format!(
            "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
             <AccessKeyId>{AWS_KEY_ID}</AccessKeyId><SecretAccessKey>{AWS_SECRET}</SecretAccessKey>\
             <SessionToken>{AWS_SESSION_TOKEN}</SessionToken><Expiration>{EXPIRY}</Expiration>\
             </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
        )
    })
    .await;
    let sts = format!("sts.test:{}", sts.port());
    let builder = builder("anthropic")
        .variable("AWS_EC2_METADATA_DISABLED", "true")
        .variable("AWS_ENDPOINT_URL_STS", format!("http://{sts}"))
        .variable("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/remote-llm")
        .file("shown/identity", "mock-aws-identity")
        .variable("AWS_WEB_IDENTITY_TOKEN_FILE", "{dir}/shown/identity");
    let (server, project, proxy) = behind_proxy(builder, "bedrock").await;

    let seen = call_twice(&server, &project).await;

    assert!(!seen.contains("mock-aws") && !server.log().contains("mock-aws"), "{seen}");
    assert_eq!((asked.lock().len(), &proxy.targets()[0]), (1, &sts));
}

#[tokio::test]
async fn an_instances_role_signs_each_call() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let (metadata, _) = service(|path| match path.rsplit('/').next() {
        Some("role") => json!({
            "Code": "Success", "AccessKeyId": AWS_KEY_ID, "SecretAccessKey": AWS_SECRET,
            "Token": AWS_SESSION_TOKEN, "Expiration": EXPIRY,
        })
        .to_string(),
        _ => "role".to_owned(),
    })
    .await;
    let builder = builder("anthropic")
        .variable("AWS_EC2_METADATA_SERVICE_ENDPOINT", format!("http://{metadata}"));
    let (server, project, _proxy) = behind_proxy(builder, "bedrock").await;

    assert!(!call_twice(&server, &project).await.contains("mock-aws"));
}

#[tokio::test]
async fn aws_credentials_that_are_wrong_or_unreadable_end_the_turn_and_show_no_token() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    for (secret, cause) in [("wrong", "signature does not match"), ("", "external process exited")]
    {
        let builder = builder("openai")
            .variable("AWS_EC2_METADATA_DISABLED", "true")
            .file("home/.aws/config", "[default]\ncredential_process = echo mock-aws >&2 && false")
            .variable("AWS_ACCESS_KEY_ID", AWS_KEY_ID)
            .variable("AWS_SECRET_ACCESS_KEY", secret)
            .variable("AWS_SESSION_TOKEN", AWS_SESSION_TOKEN);
        let server = on_cloud(builder, "openai", "bedrock").await;
        let project = Project::new(&server, &server.add_user("ann").await);

        let said = project.run(&["--model", "gpt", "-p", "Hello."]).await.stderr;

        assert!(said.contains(cause) && said.contains("AWS credentials"), "{said}");
        assert!(!said.contains("mock-aws") && !server.log().contains("mock-aws"), "{said}");
    }
}

#[tokio::test]
async fn a_service_accounts_key_signs_its_token_here_and_stays_out_of_the_sandbox() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let mut openssl = tokio::process::Command::new("openssl");
    openssl.args(["genpkey", "-algorithm", "RSA"]);
    let pem = String::from_utf8(openssl.output().await.unwrap().stdout).unwrap();
    let key = json!({
        "type": "service_account", "client_email": SERVICE_ACCOUNT, "project_id": "p",
        "private_key_id": "1", "private_key": pem,
    });
    let builder = builder("anthropic")
        .file("shown/key.json", &format!("\u{feff}{key}\r\n"))
        .variable("GOOGLE_APPLICATION_CREDENTIALS", "{dir}/shown/key.json");
    let (server, project, _proxy) = behind_proxy(builder, "vertex").await;

    let seen = call_twice(&server, &project).await;

    assert!(!seen.contains("PRIVATE KEY") && !seen.contains("eyJ"), "{seen}");
    let other = json!({"type": "authorized_user", "refresh_token": "hunter2"});
    std::fs::write(server.directory().join("shown/key.json"), other.to_string()).unwrap();
    let report = Output::of(server.command(&["doctor"])).await.exits(1).stdout;
    assert!(report.contains("not a service account's") && !report.contains("hunter2"), "{report}");
}

#[tokio::test]
async fn a_machines_own_service_account_needs_no_setting() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    let (metadata, _) = service(|_| {
        json!({"access_token": "ya29.mock", "expires_in": 3000, "token_type": "Bearer"}).to_string()
    })
    .await;
    let builder = builder("anthropic").variable("GCE_METADATA_HOST", metadata);
    let (server, project, _proxy) = behind_proxy(builder, "vertex").await;
    server.provider.set_token("ya29.mock");

    assert!(!call_twice(&server, &project).await.contains("ya29"));
}
