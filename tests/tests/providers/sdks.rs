//! For each route, the official client calls the mock directly. Then the maker's plain client calls
//! it through the broker, and the mock must get the same.

use remote_llm_tests::{
    AWS_KEY_ID, AWS_SECRET, AWS_SESSION_TOKEN, Output, PROVIDER_KEY, Project, Reply, Request,
    in_own_namespaces, node_script,
};

use super::{SDKS, builder, on_cloud, run_as_agent};

/// The provider, its cloud and the kind of credential.
const ROUTES: [(&str, &str, &str); 14] = [
    ("anthropic", "direct", "key"),
    ("anthropic", "direct", "token"),
    ("anthropic", "bedrock", "key"),
    ("anthropic", "bedrock", "role"),
    ("anthropic", "foundry", "key"),
    ("anthropic", "foundry", "token"),
    ("anthropic", "vertex", "token"),
    ("openai", "direct", "key"),
    ("openai", "azure", "key"),
    ("openai", "azure", "token"),
    ("openai", "bedrock", "key"),
    ("openai", "bedrock", "role"),
    ("google", "direct", "key"),
    ("google", "vertex", "token"),
];
const ROLE: [(&str, &str); 4] = [
    ("AWS_ACCESS_KEY_ID", AWS_KEY_ID),
    ("AWS_SECRET_ACCESS_KEY", AWS_SECRET),
    ("AWS_SESSION_TOKEN", AWS_SESSION_TOKEN),
    ("AWS_EC2_METADATA_DISABLED", "true"),
];
const ACCOUNT: [(&str, &str); 3] = [
    ("ANTHROPIC_WORKSPACE_ID", "wrkspc_1"),
    ("OPENAI_ORG_ID", "org-1"),
    ("OPENAI_PROJECT_ID", "proj_1"),
];
const HEADERS: [&str; 11] = [
    "anthropic-beta",
    "anthropic-version",
    "anthropic-workspace-id",
    "api-key",
    "authorization",
    "content-type",
    "openai-organization",
    "openai-project",
    "x-amz-security-token",
    "x-api-key",
    "x-goog-api-key",
];

/// The mock has checked a signature, which differs from call to call.
fn essentials(request: &Request) -> Vec<String> {
    let headers = HEADERS.iter().filter_map(|name| {
        let value = request.headers.get(*name)?.to_str().unwrap();
        let value = if value.starts_with("AWS4") { value.split('/').next()? } else { value };
        Some(format!("{name}: {value}"))
    });
    [request.path.clone()].into_iter().chain(headers).collect()
}

#[tokio::test]
#[ignore = "needs the SDKs that scripts/test --all installs"]
async fn the_broker_sends_what_each_routes_official_client_sends() {
    if !in_own_namespaces(&[]).await {
        return;
    }
    for route @ (provider, cloud, kind) in ROUTES {
        let key = format!("{}_API_KEY", provider.to_uppercase());
        let shared = match (cloud, kind) {
            ("direct", _) => &ACCOUNT[..],
            (_, "role") => &ROLE,
            _ => &[],
        };
        let builder = match (cloud, kind) {
            ("bedrock", "key") => {
                builder(provider).variable("AWS_BEARER_TOKEN_BEDROCK", PROVIDER_KEY)
            }
            (_, "key") => builder(provider).variable(&key, PROVIDER_KEY),
            (_, "token") => builder(provider)
                .variable(&format!("{key}_COMMAND"), format!("echo {PROVIDER_KEY}")),
            _ => builder(provider),
        };
        let builder = shared.iter().fold(builder, |it, (name, value)| it.variable(name, value));
        let server = match cloud {
            "direct" => builder.start().await,
            _ => on_cloud(builder, provider, cloud).await,
        };
        let mock = &server.provider;
        mock.respond_with(|_| Some(Reply::new().text("done")));
        if kind == "token" {
            mock.set_token(PROVIDER_KEY);
        }
        let settings = if cloud == "direct" {
            mock.variables()
        } else {
            mock.cloud_variables(provider, cloud)
        };
        let url = settings.iter().find(|it| it.0 == key.replace("API_KEY", "BASE_URL")).unwrap();
        let mut official = node_script("provider-sdks/call.js");
        official.args([provider, cloud, kind, &url.1, PROVIDER_KEY]).envs(shared.iter().copied());
        Output::of(official).await.success();

        let token = server.add_user("ann").await;
        let plain = format!("node {SDKS}/call.js {provider} direct key $URL $KEY");
        let reported = run_as_agent(&Project::new(&server, &token), &plain).await.success().stdout;

        assert_eq!(reported.trim(), server.tokens_used(&token).await.to_string(), "{route:?}");
        let [official, mut ours] = mock.requests().try_into().unwrap();
        // For gateways that read only this one, the broker sends an Anthropic key here too.
        if route == ("anthropic", "direct", "key") {
            assert_eq!(ours.headers.remove("x-api-key").unwrap(), PROVIDER_KEY);
        }
        assert_eq!(essentials(&ours), essentials(&official), "{route:?}");
        assert_eq!(ours.body, official.body, "{route:?}");
    }
}
